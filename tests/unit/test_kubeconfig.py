import os

import pytest

from reconciler.cluster.connection import Connection
from reconciler.errors import InputError, Unreachable


def kubeconfig(name, user="{token: hunter2}"):
    return f"""\
current-context: {name}
contexts: [{{name: {name}, context: {{cluster: {name}, user: {name}}}}}]
clusters:
- name: {name}
  cluster: {{server: "https://{name}.example/k8s/", tls-server-name: api, proxy-url: "http://u:hunter2@proxy.example"}}
users: [{{name: {name}, user: {user}}}]
"""


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_kubeconfig_is_read_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "config").write_text(kubeconfig("prod"), encoding=encoding, newline=newline)
    connection = Connection.from_kubeconfig(tmp_path / "config")
    assert (connection.server, connection.tls_server_name) == ("https://prod.example/k8s", "api")
    assert connection.proxy_url == "http://u:hunter2@proxy.example"
    assert connection.credentials(1).authorization == "Bearer hunter2"
    assert "hunter2" not in repr(connection) + repr(connection.credentials(1))


def test_the_first_file_chooses_the_cluster_as_in_kubectl(tmp_path, monkeypatch):
    for name, text in {"empty": "", "dev": kubeconfig("dev"), "prod": kubeconfig("prod")}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(str(tmp_path / n) for n in ("absent", "empty", "dev", "prod")))
    assert Connection.control().server == "https://dev.example/k8s"
    assert Connection.from_kubeconfig(context="prod").server == "https://prod.example/k8s"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no current context"),
        ("a: 1\ntoken: hunter2: x", "not valid YAML at line 2"),
        ("hunter2", "not a valid kubeconfig"),
        ("current-context: a\ncontexts: [hunter2]", "not a valid kubeconfig"),
        (
            kubeconfig("a").replace("current-context: a", "current-context: b"),
            r"no context is named 'b' \(there are: a",
        ),
        (kubeconfig("a").replace("https://a", "ftp://a"), "needs a server"),
        (kubeconfig("a").replace("tls-server-name", "certificate-authority"), "cannot read .*api"),
        (kubeconfig("a", "{token: hunter2, as: viewer}"), "impersonation"),
        (kubeconfig("a", "{auth-provider: {name: gcp}}"), "auth-provider"),
    ],
)
def test_a_bad_kubeconfig_is_explained_without_quoting_it(tmp_path, text, message):
    (tmp_path / "config").write_text(text)
    with pytest.raises(InputError, match=message) as failure:
        Connection.from_kubeconfig(tmp_path / "config").credentials(1)
    assert str(tmp_path / "config") in str(failure.value)
    assert "hunter2" not in str(failure.value)


def test_a_missing_kubeconfig_says_what_to_set(tmp_path):
    with pytest.raises(Unreachable, match="set KUBECONFIG"):
        Connection.from_kubeconfig(tmp_path / "absent")
