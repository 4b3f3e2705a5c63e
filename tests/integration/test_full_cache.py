"""A cache with no room stops only what has to be fetched, and only until there is room."""

import resource
import shutil
from contextlib import contextmanager

import pytest

from reconciler.errors import RepositoryUnreachable
from tests.support.rendering import config_map


@contextmanager
def no_room():
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def test_a_commit_that_was_fetched_still_renders(repo, renderer):
    repo.commit({"a.yaml": config_map("a")})
    renderer.render(repo.url)
    with no_room():
        assert renderer.names(repo.url, fresh=True) == ["a"]


def test_a_new_commit_is_an_outage_until_there_is_room(repo, renderer):
    repo.commit({"a.yaml": config_map("a")})
    renderer.render(repo.url)
    repo.commit({"b.yaml": config_map("b")})
    with no_room(), pytest.raises(RepositoryUnreachable, match="cannot use the cache"):
        renderer.render(repo.url)
    assert renderer.names(repo.url) == ["a", "b"]


def test_a_repository_that_is_down_is_not_blamed_on_the_cache(repo, renderer):
    repo.commit({"a.yaml": config_map("a")})
    renderer.render(repo.url)
    shutil.rmtree(repo.path)
    with no_room(), pytest.raises(RepositoryUnreachable, match="cannot list refs"):
        renderer.render(repo.url)
