"""A short way to drive `Sources`."""

import time

from reconciler.model.settings import Settings
from reconciler.model.source import Source
from reconciler.sources.context import RenderContext
from reconciler.sources.sources import Sources

CONTEXT = RenderContext(app_name="app", project="default", namespace="default", settings=Settings())


def config_map(name):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n"


def source_of(url, revision="", **fields):
    return Source.model_validate({"repoURL": url, "targetRevision": revision, **fields})


class Renderer:
    """Stands for one worker process."""

    def __init__(self, cache_dir, **options):
        self.cache_dir = cache_dir
        self.sources = Sources(cache_dir, **options)

    def resolve(self, url, revision="", not_before=None, **fields):
        not_before = time.time() if not_before is None else not_before
        return self.sources.resolve(source_of(url, revision, **fields), CONTEXT, not_before=not_before)

    def render(self, url, revision="", fresh=False, **fields):
        commit = self.resolve(url, revision, **fields).revision
        return self.sources.render([source_of(url, **fields)], [commit], CONTEXT, fresh=fresh)

    def names(self, url, revision="", **fields):
        return [manifest["metadata"]["name"] for manifest in self.render(url, revision, **fields).objects]

    @property
    def mirror(self):
        [mirror] = self.cache_dir.glob("sources/repositories/*/mirror.git")
        return mirror
