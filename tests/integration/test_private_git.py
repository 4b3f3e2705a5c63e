import base64
import json
import select
import socket
import socketserver
import ssl
import threading
from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from prometheus_client import REGISTRY

from reconciler.errors import RepositoryUnreachable, SourceError
from tests.support.rendering import CONTEXT
from tests.support.repository_secrets import repo_creds, repository_secret, worker_context
from tests.support.repository_servers import GitServer, HelmServer, WebServer, authorization

LOGIN = ("me", "hunter2 $'\"\\é")
KEYS = {"username": LOGIN[0], "password": LOGIN[1]}
WAYS = {
    "password": (LOGIN, KEYS),
    "forced-basic": (LOGIN, KEYS | {"forceHttpBasicAuth": "true"}),
    "token-alone": (("x-access-token", "hunter2"), {"password": "hunter2\n"}),
    "bearer": ("hunter2", {"bearerToken": "hunter2"}),
}


@pytest.fixture(autouse=True)
def commit(repo):
    return repo.commit({"a.txt": "private"})


@pytest.mark.parametrize("way", WAYS)
def test_credentials_work_and_are_left_nowhere(repo, git_server, read_git, git_trace, tmp_path, way):
    login, keys = WAYS[way]
    url = git_server.publish(repo, login)
    assert read_git(url, worker_context(repository_secret(url, **keys), git_server.trust)) == "private"
    assert "git fetch" in git_trace.read_text()
    for file in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert b"hunter2" not in file.read_bytes()
        assert authorization(login).encode() not in file.read_bytes()
    labels = {"repository": url, "operation": "fetch", "outcome": "ok"}
    assert REGISTRY.get_sample_value("reconciler_repository_requests_total", labels) == 1


def test_a_projects_mirror_serves_no_other_project_even_by_full_sha(repo, commit, git_server, read_git):
    url = git_server.publish(repo, LOGIN)
    manifests = (repository_secret(url, project="shop", **KEYS), git_server.trust)
    assert read_git(url, worker_context(*manifests, project="shop")) == "private"
    for revision in ("HEAD", commit, commit[:8]):
        with pytest.raises(RepositoryUnreachable, match="no repository or repo-creds Secret"):
            read_git(url, worker_context(*manifests, project="blog"), revision=revision)
    with pytest.raises(RepositoryUnreachable):
        read_git(url, worker_context(git_server.trust, project="shop"), revision=commit)


def test_projects_share_a_mirror_which_outlives_a_rotation(repo, commit, git_server, read_git, tmp_path):
    url = git_server.publish(repo, LOGIN, "app")
    read_git(url, worker_context(repo_creds(git_server.url, **KEYS), git_server.trust, project="shop"))
    git_server.publish(repo, ("you", "new"), "app")
    rotated = worker_context(repo_creds(git_server.url, username="you", password="new"), git_server.trust)
    git_server.requests.clear()
    assert read_git(url, rotated, revision=commit) == "private"
    assert git_server.requests == []
    repo.commit({"a.txt": "newer"})
    assert read_git(url, rotated) == "newer"
    assert len(list(tmp_path.glob("cache/repositories/*"))) == 1


def test_a_password_that_the_server_echoes_is_masked(serving, read_git):
    server = serving(WebServer(answer=lambda _: (403, {"Content-Type": "text/plain"}, b"no to hunter2  x")))
    with pytest.raises(RepositoryUnreachable, match=r"no to \*\*\*"):
        read_git(f"{server.url}/x", worker_context(repo_creds(server.url, username="me", password="hunter2  x")))


def test_an_unknown_authority_is_refused_unless_insecure(repo, git_server, read_git, monkeypatch):
    url = git_server.publish(repo)
    monkeypatch.setenv("GIT_SSL_NO_VERIFY", "1")
    with pytest.raises(RepositoryUnreachable, match="argocd-tls-certs-cm"):
        read_git(url, worker_context())
    assert read_git(url, worker_context(repository_secret(url, insecure="true"))) == "private"


def test_client_certificates(repo, serving, repository_authority, read_git):
    server = serving(GitServer(repository_authority, clients=ssl.CERT_REQUIRED))
    url, client = server.publish(repo), repository_authority.issue("deployer")
    keys = {"tlsClientCertData": client.cert_file.read_text(), "tlsClientCertKey": client.key_file.read_text()}
    assert read_git(url, worker_context(repository_secret(url, **keys), server.trust)) == "private"
    with pytest.raises(RepositoryUnreachable):
        read_git(url, worker_context(server.trust))


@pytest.mark.parametrize("way", ["password", "bearer"])
def test_credentials_follow_a_redirect_only_within_their_host(
    repo, git_server, serving, repository_authority, read_git, way
):
    login, keys = WAYS[way]
    other = serving(GitServer(repository_authority))
    client = repository_authority.issue("deployer")
    keys = keys | {"tlsClientCertData": client.cert_file.read_text(), "tlsClientCertKey": client.key_file.read_text()}
    context = worker_context(repo_creds(git_server.url, **keys), git_server.trust)
    renamed, public, private = (git_server.publish(repo, login) for _ in range(3))
    git_server.redirects = {
        renamed: git_server.publish(repo, login),
        public: other.publish(repo),
        private: other.publish(repo, login),
    }
    assert read_git(renamed, context) == read_git(public, context) == "private"
    with pytest.raises(RepositoryUnreachable):
        read_git(private, context)
    assert other.logins == set()
    assert not any(request.client for request in other.requests)


@pytest.mark.parametrize("place", ["gitconfig", "netrc", "variables"])
def test_only_offline_commands_use_the_machines_logins(repo, git_server, read_git, tmp_path, monkeypatch, place):
    url = git_server.publish(repo, ("me", "mine"))
    helper = "!f() { echo username=me; echo password=mine; }; f"
    for name in ("GIT_CONFIG_GLOBAL", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_SSL_NO_VERIFY", "1")
    if place == "gitconfig":
        (tmp_path / ".gitconfig").write_text(f'[credential]\nhelper = "{helper}"\n')
    elif place == "netrc":
        (tmp_path / ".netrc").write_text("machine 127.0.0.1 login me password mine\n")
    else:
        for name, value in {"COUNT": "1", "KEY_0": "credential.helper", "VALUE_0": helper}.items():
            monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    assert read_git(url, CONTEXT) == "private"
    with pytest.raises(RepositoryUnreachable, match="could not read Username"):
        read_git(url, worker_context(git_server.trust), revision=repo.git("rev-parse", "HEAD"))


def test_a_github_app_token_is_kept_until_near_its_end(repo, git_server, serving, repository_authority, read_git):
    key = rsa.generate_private_key(65537, 2048)
    lifetimes = [timedelta(minutes=1), timedelta(hours=1), timedelta(hours=1)]

    def github(request):
        signed, _, signature = request.headers["Authorization"].removeprefix("Bearer ").rpartition(".")
        key.public_key().verify(
            base64.urlsafe_b64decode(signature + "=="), signed.encode(), padding.PKCS1v15(), hashes.SHA256()
        )
        claims = json.loads(base64.urlsafe_b64decode(signed.partition(".")[2] + "=="))
        if claims["iss"] != "7" or claims["exp"] - claims["iat"] > 600:
            return 401, {}, b""
        if request.path == "/api/v3/repos/team/app/installation":
            return 200, {}, b'{"id": 42}'
        assert (request.method, request.path) == ("POST", "/api/v3/app/installations/42/access_tokens")
        expires = (datetime.now(UTC) + lifetimes.pop(0)).strftime("%Y-%m-%dT%H:%M:%SZ")
        return 201, {}, json.dumps({"token": "ghs_token", "expires_at": expires}).encode()

    api = serving(WebServer(repository_authority, answer=github))
    url = git_server.publish(repo, ("x-access-token", "ghs_token"), "app")
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())

    def context(**keys):
        app = {
            "githubAppID": "7",
            "githubAppPrivateKey": pem.decode(),
            "githubAppEnterpriseBaseUrl": f"{api.url}/api/v3",
        }
        return worker_context(repo_creds(git_server.url, **app | keys), git_server.trust)

    for _ in range(3):
        assert read_git(url, context(githubAppInstallationID="42")) == "private"
    assert api.statuses == [201, 201]
    assert read_git(url, context()) == "private"
    assert api.statuses[2:] == [200, 201]
    with pytest.raises(RepositoryUnreachable, match="GitHub App 8: HTTP 401"):
        read_git(url, context(githubAppID="8"))
    with pytest.raises(SourceError, match="githubAppPrivateKey is not"):
        read_git(url, context(githubAppPrivateKey="nonsense"))


class Tunnel(socketserver.StreamRequestHandler):
    """A proxy that wants a login, and connects to loopback only."""

    def handle(self):
        head = b"".join(iter(lambda: self.rfile.readline() or b"\r\n", b"\r\n")).decode()
        if authorization(("proxy", "p@ss")) not in head:
            self.wfile.write(b"HTTP/1.1 407 No\r\nProxy-Authenticate: Basic\r\nConnection: close\r\n\r\n")
            return
        self.server.tunnels += 1
        with socket.create_connection(("127.0.0.1", int(head.split()[1].rpartition(":")[2]))) as onward:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            while data := (ready := select.select([onward, self.connection], [], [])[0][0]).recv(65536):
                (self.connection if ready is onward else onward).sendall(data)


def test_proxies(repo, git_server, serving, repository_authority, read_git, fetchers):
    charts = serving(HelmServer(repository_authority))
    charts.add("web", "1.0.0")
    url = git_server.publish(repo)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        proxy.daemon_threads, proxy.handle_error = True, lambda *args: None
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://proxy:p%40ss@127.0.0.1:{proxy.server_address[1]}"
        for bypass, used in (("", True), ("example.com, 127.0.0.0/8", False)):
            secrets = [repository_secret(each, proxy=address, noProxy=bypass) for each in (url, charts.url)]
            context = worker_context(*secrets, git_server.trust)
            proxy.tunnels = 0
            assert read_git(url, context) == "private"
            assert bool(proxy.tunnels) == used
            proxy.tunnels = 0
            assert fetchers.resolve_chart(charts.url, "web", "*", context, not_before=1e12).revision == "1.0.0"
            assert bool(proxy.tunnels) == used
        proxy.shutdown()
