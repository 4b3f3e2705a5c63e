import getpass
import json
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from reconciler.errors import RepositoryUnreachable, SourceError
from reconciler.sandbox.ports import free_port, is_listening
from tests.support.repository_secrets import repository_secret, trust_map, worker_context
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    home, port = tmp_path_factory.mktemp("sshd"), free_port()
    for name in ("host", "deploy", "stranger"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / name], check=True)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # sshd needs it, and only its service unit makes it
    (home / "config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {home}/host\nAuthorizedKeysFile {home}/deploy.pub\nPidFile none\n"
        f"StrictModes no\nPasswordAuthentication no\nSetEnv HOME={home} PATH={home}:{os.environ['PATH']}\n"
    )
    with subprocess.Popen(["/usr/sbin/sshd", "-D", "-f", home / "config", "-E", home / "log"]) as process:
        try:
            wait_until(lambda: is_listening(port), what="sshd")
            yield SimpleNamespace(home=home, port=port, url=f"ssh://{getpass.getuser()}@127.0.0.1:{port}")
        finally:
            process.terminate()


def context_for(sshd, url, *extra, key="deploy", host="host", **keys):
    hosts = f"# Ours\r\n[127.0.0.1]:{sshd.port} {(sshd.home / f'{host}.pub').read_text().strip()}" if host else ""
    # As it comes from a Windows editor, with no final line end.
    text = (sshd.home / key).read_text().strip().replace("\n", "\r\n")
    secret = repository_secret(url, sshPrivateKey=text, **keys)
    return worker_context(secret, trust_map("argocd-ssh-known-hosts-cm", {"ssh_known_hosts": hosts}), *extra)


def test_keys_and_known_hosts(sshd, repo, read_git, tmp_path):
    repo.commit({"a.txt": "private"})
    url = f"{sshd.url}{repo.path}"
    assert read_git(url, context_for(sshd, url)) == "private"
    assert read_git(url, context_for(sshd, url, host=None, insecureIgnoreHostKey="true")) == "private"
    for options, expected in [
        ({"host": None}, "is unknown; .* argocd-ssh-known-hosts-cm"),
        ({"host": "stranger"}, "has changed; .* argocd-ssh-known-hosts-cm"),
        ({"key": "stranger"}, "Permission denied"),
        ({"key": "deploy.pub"}, "not an unencrypted private key"),
    ]:
        with pytest.raises(RepositoryUnreachable, match=expected):
            read_git(url, context_for(sshd, url, **options))
    assert not any(b"PRIVATE KEY" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_a_worker_does_not_use_the_machines_key(sshd, repo, read_git, monkeypatch):
    from tests.support.rendering import CONTEXT

    repo.commit({"a.txt": "private"})
    url = f"{sshd.url}{repo.path}"
    unchecked = "-oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null"
    monkeypatch.setenv("GIT_SSH_COMMAND", f"ssh -F /dev/null -i {sshd.home}/deploy {unchecked}")
    assert read_git(url, CONTEXT) == "private"
    with pytest.raises(SourceError, match="gives an sshPrivateKey"):
        read_git(url, worker_context())
    with pytest.raises(RepositoryUnreachable, match="Permission denied"):
        read_git(url, context_for(sshd, url, key="stranger"))


def test_files_that_git_lfs_stored(sshd, repo, git_server, read_git):
    repo.git("lfs", "install", "--local")
    repo.git("lfs", "track", "*.txt")
    repo.commit({"a.txt": "large"})
    assert repo.git("show", "HEAD:a.txt").startswith("version https://git-lfs")
    grant = {"href": git_server.publish(repo, "granted") + "/info/lfs", "header": {"Authorization": "Bearer granted"}}
    program = sshd.home / "git-lfs-authenticate"
    program.write_text(f"#!/bin/sh\n[ \"$*\" = '{repo.path} download' ] && echo '{json.dumps(grant)}'\n")
    program.chmod(0o700)
    url = f"{sshd.url}{repo.path}"
    assert read_git(url, context_for(sshd, url, git_server.trust, enableLfs="true")) == "large"
