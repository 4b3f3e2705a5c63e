import pytest

from reconciler.sources.git.remote import parse_remote


@pytest.mark.parametrize(
    ("url", "given_to_git"),
    [
        ("https://example.com/team/repo.git", None),
        ("https://example.com/My%20Project/_git/repo", None),
        ("http://[::1]:3000/repo", None),
        ("git@example.com:team/repo.git", None),
        ("example.com:/srv/repo.git", None),
        ("ssh://git@example.com:2222/~team/repo.git", None),
        ("ssh://me@example.com@example.com:2022/repo", None),
        (" HTTPS://token@example.com/repo\n", "https://example.com/repo"),
        ("https://me@example.com:p@ss@example.com/repo", "https://example.com/repo"),
        ("/srv/100% repo/", "file:///srv/100%25%20repo"),
    ],
)
def test_usual_urls_reach_git_without_credentials(url, given_to_git):
    assert parse_remote(url).url == (given_to_git or url)


def test_credentials_that_a_server_echoes_are_masked():
    remote = parse_remote("https://git:hunter2@example.com/repo")
    assert remote.without_secrets("remote: git refused hunter2") == "remote: git refused ***"
    assert "hunter2" not in repr(remote)
