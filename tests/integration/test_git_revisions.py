import base64
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from reconciler.errors import RepositoryUnreachable, SourceError
from reconciler.sources.results import Commit
from tests.support.rendering import CONTEXT, config_map, source_of
from tests.support.repos import GitRepo


def test_every_form_of_revision_gives_a_full_commit(repo, renderer):
    old = repo.commit({"a.yaml": config_map("old")})
    for name in ("release/1", "1.x", "deadbeef"):
        repo.git("branch", name)
    repo.git("tag", "light")
    repo.git("tag", "-a", "v1.0", "-m", "annotated")
    repo.git("tag", "web/v2.0")
    proposed = repo.commit({"a.yaml": config_map("proposed")})
    repo.git("update-ref", "refs/pull/1/head", proposed)
    repo.git("reset", "--hard", old)
    new = repo.commit({"a.yaml": config_map("new")})
    names = {
        old: [
            "release/1",
            "1.x",
            "deadbeef",
            "light",
            "v1.0",
            "refs/tags/v1.0",
            old[:7],
            old[:12].upper(),
            old.upper(),
        ],
        new: ["", "HEAD", "main", " main\n", "refs/heads/main"],
        proposed: ["refs/pull/1/head"],
    }
    for commit, revisions in names.items():
        assert [renderer.resolve(repo.url, name, 0).revision for name in revisions] == [commit] * len(revisions)
    assert renderer.resolve(repo.url, "v2.0", tagPrefix="web/").revision == old
    assert renderer.names(repo.url, "refs/pull/1/head") == ["proposed"]
    assert renderer.names(str(repo.path), "v1.0") == ["old"]


def test_a_revision_that_names_nothing_says_why(repo, renderer):
    with pytest.raises(SourceError, match="the repository is empty"):
        renderer.resolve(repo.url)
    repo.commit({"a.yaml": config_map("a")})
    for revision, expected in [
        *((name, "not found") for name in ("master", "1.2.3", "main~1", "main:a.yaml", "abcdef0", "1" * 40)),
        (repo.git("rev-parse", "HEAD^{tree}"), "not found"),
        *((name, "no tag satisfies") for name in ("1.*", "v1.2.x", ">=1.0 <2", "~1", "^1", "*")),
        ("--upload-pack=x", "looks like a Git option"),
        ("main\nHEAD", "control characters"),
    ]:
        with pytest.raises(SourceError, match=expected) as caught:
            renderer.render(repo.url, revision)
        assert not isinstance(caught.value, RepositoryUnreachable)
    repo.git("symbolic-ref", "HEAD", "refs/heads/gone")
    with pytest.raises(SourceError, match="the default branch does not exist"):
        renderer.resolve(repo.url)


def test_a_shallow_clone_can_be_a_source(repo, renderer, tmp_path):
    repo.commit({})
    repo.commit({"a.yaml": config_map("a")})
    repo.git("clone", "--depth=1", repo.url, tmp_path / "shallow clone")
    assert renderer.names(f"file://{tmp_path}/shallow%20clone") == ["a"]


def test_history(repo, renderer):
    old = repo.commit({})
    repo.git("commit", "--allow-empty", "--date=2024-01-02T03:04:05+01:00", "-m", "Scale \x1b[2Jup", "-m", "Why.")
    new, source, sources = repo.git("rev-parse", "HEAD"), source_of(repo.url), renderer.sources
    assert sources.describe(source, new, CONTEXT) is None
    assert sources.is_ancestor(source, old, new, CONTEXT)
    assert sources.is_ancestor(source, new, new, CONTEXT)
    assert not sources.is_ancestor(source, new, old, CONTEXT)
    assert not sources.is_ancestor(source, "1" * 40, new, CONTEXT)
    expected = Commit("Scale ?[2Jup", "Test <test@example.com>", "2024-01-02T02:04:05Z")
    assert sources.describe(source, new, CONTEXT) == expected
    assert sources.describe(source_of("--option"), "--option", CONTEXT) is None


@pytest.mark.parametrize(
    "url",
    [
        "",
        "--upload-pack=true",
        "ext::true hunter2",
        "fd::0",
        "ftp://me:hunter2@127.0.0.1/x",
        "ssh://-oProxyCommand=true/x",
        "ssh://%2Dv@127.0.0.1/x",
        "ssh://me:hunter2@127.0.0.1/x",
        "git@-v:x",
        "me:hunter2@127.0.0.1/x",
        "https://me:hunter2/x@127.0.0.1/x",
        "https://me:hunter2%0Ahost=x@127.0.0.1/x",
        "https://127.0.0.1/x?token=hunter2",
        "file://relative/path",
    ],
)
def test_unsafe_urls_are_refused_before_git_runs(renderer, git_trace, url):
    with pytest.raises(SourceError, match=r"repoURL|transport") as caught:
        renderer.resolve(url)
    assert "hunter2" not in str(caught.value)
    assert git_trace.read_text() == ""


def test_local_repositories_can_be_forbidden(repo, new_renderer):
    commit = repo.commit({})
    for url in (repo.url, str(repo.path), repo.url.upper(), "./x"):
        with pytest.raises(SourceError, match="RECONCILER_ALLOW_FILE_REPOS"):
            new_renderer(allow_file_repos=False).render(url, commit)


def test_our_own_mirrors_cannot_be_a_source(repo, renderer, tmp_path):
    commit = repo.commit({"a.yaml": config_map("private")})
    renderer.render(repo.url)
    mirror = renderer.mirror
    (tmp_path / "link.git").symlink_to(mirror)
    (tmp_path / "pointer").mkdir()
    (tmp_path / "pointer/.git").write_text(f"gitdir: {mirror}\n")
    repo.git("clone", "--shared", mirror, tmp_path / "borrower")
    paths = [mirror, tmp_path / "link.git", tmp_path / "link", tmp_path / "pointer", tmp_path / "borrower"]
    encoded = str(mirror).replace("sources", "%73ources")
    for url in [str(mirror), f"file://localhost{mirror}", f"file://{encoded}", *(f"file://{path}" for path in paths)]:
        with pytest.raises(SourceError, match="own cache"):
            renderer.render(url, commit)
    neighbour = GitRepo(renderer.cache_dir / "sources-demo")
    neighbour.commit({"a.yaml": config_map("a")})
    assert renderer.names(neighbour.url) == ["a"]


class PrivateFiles(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] == "Basic " + base64.b64encode(b"me:hunter2 $'@\\n").decode():
            return super().do_GET()
        self.send_response(401)
        self.send_header("WWW-Authenticate", "Basic")
        return self.end_headers()


@pytest.fixture
def private_host(repo, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(PrivateFiles, directory=repo.path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_credentials_in_a_url_work_and_go_nowhere_else(repo, renderer, private_host, git_trace):
    commit = repo.commit({"a.yaml": config_map("a")})
    repo.git("update-server-info")
    assert renderer.names(f"http://me:hunter2%20$'%40%5Cn@{private_host}/.git") == ["a"]
    for userinfo in ("", "me:hunter2-wrong@"):
        for revision in ("HEAD", commit):
            with pytest.raises(RepositoryUnreachable, match=r"Authentication failed|could not read Username") as caught:
                renderer.render(f"http://{userinfo}{private_host}/.git", revision)
            assert "hunter2" not in str(caught.value)
    assert "git fetch" in git_trace.read_text()
    files = [git_trace, *filter(lambda path: path.is_file(), renderer.cache_dir.rglob("*"))]
    assert [file for file in files if b"hunter2" in file.read_bytes()] == []
