"""From an Application's sources to the objects that they describe."""

import os
import posixpath
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import orjson

from reconciler.errors import RepositoryUnreachable, SourceError
from reconciler.model.objects import digest
from reconciler.model.redact import safe_message
from reconciler.model.source import DirectoryOptions, Source
from reconciler.sources.context import RenderContext
from reconciler.sources.detection import detect_type, refuse_unsupported
from reconciler.sources.directory import render_files, select_files
from reconciler.sources.git.janitor import Janitor
from reconciler.sources.git.mirror import Mirror, Timeouts
from reconciler.sources.git.objects import ReaderPool
from reconciler.sources.git.remote import parse_remote, refuse_own_cache
from reconciler.sources.git.repository import Repository
from reconciler.sources.git.revisions import is_full_sha, wanted_revision
from reconciler.sources.git.snapshot import MAX_PATH_LENGTH, Kind, Snapshot, Tree
from reconciler.sources.render_cache import RenderCache
from reconciler.sources.results import Commit, Rendered, Resolved
from reconciler.sources.storage import Lru

__all__ = ["Commit", "Rendered", "Resolved", "Sources", "Timeouts"]

# Raise this whenever the same files come to give other objects: the cache on disk outlives an upgrade.
_RENDER_FORMAT = 1
_CACHED_TREE_ENTRIES = 200_000


class Sources:
    """One for each process, shared by its threads. Any number of processes may share `cache_dir`."""

    def __init__(self, cache_dir: Path, *, allow_file_repos: bool = True, timeouts: Timeouts | None = None) -> None:
        self._cache = cache_dir.absolute() / "sources"
        self._allow_file_repos = allow_file_repos
        self._timeouts = timeouts or Timeouts()
        self._renders = RenderCache(self._cache / "renders")
        self._readers = ReaderPool()
        self._trees: Lru[str, Tree] = Lru(_CACHED_TREE_ENTRIES)
        self._repositories: dict[str, tuple[str, Repository]] = {}
        self._lock = threading.Lock()
        self._janitor = Janitor(self._cache / "repositories")

    def resolve(self, source: Source, context: RenderContext, *, not_before: float) -> Resolved:
        """The commit that `targetRevision` names, by a lookup that began at `not_before` or later."""
        refuse_unsupported(source)
        with self._repository(source) as repository:
            return repository.resolve(wanted_revision(source.target_revision, source.tag_prefix), not_before)

    def render(
        self, sources: Sequence[Source], revisions: Sequence[str], context: RenderContext, *, fresh: bool = False
    ) -> Rendered:
        """All objects of all sources, in order, or an error. `revisions` holds a full commit for each source."""
        if len(sources) != len(revisions):
            raise SourceError(f"{len(sources)} sources need as many revisions, not {len(revisions)}")
        parts = [self._render(source, revision, fresh) for source, revision in zip(sources, revisions, strict=True)]
        return Rendered(
            objects=tuple(manifest for part in parts for manifest in part.objects),
            source_types=tuple(name for part in parts for name in part.source_types),
            notes=tuple(note for part in parts for note in part.notes),
            from_cache=all(part.from_cache for part in parts),
        )

    def describe(self, source: Source, revision: str, context: RenderContext) -> Commit | None:
        """Makes no request, so it is None for a commit that has not been fetched."""
        with suppress(SourceError), self._repository(source) as repository:
            return repository.describe(_commit(revision))
        return None

    def is_ancestor(self, source: Source, older: str, newer: str, context: RenderContext) -> bool:
        """Whether `newer` is `older` or descends from it. Both are full commits; `newer` is fetched if need be."""
        with self._repository(source) as repository:
            return repository.is_ancestor(_commit(older), _commit(newer))

    def close(self) -> None:
        """End the idle Git processes. They also end with this process."""
        self._readers.close()

    def _render(self, source: Source, revision: str, fresh: bool) -> Rendered:
        refuse_unsupported(source)
        if source.ref and not source.path:
            return Rendered((), ("Directory",), from_cache=True)
        with self._repository(source) as repository:
            path = _inside_repository(source.path)
            return repository.read(_commit(revision), lambda files: self._render_path(files, path, source, fresh))

    def _render_path(self, snapshot: Snapshot, path: str, source: Source, fresh: bool) -> Rendered:
        found = snapshot.find(path)
        if found is None:
            raise SourceError(f"path {path!r} does not exist at this revision")
        base, directory = found
        if directory.kind is not Kind.DIRECTORY:
            raise SourceError(f"path {path!r} is a file; name its directory, and the file in directory.include")
        source_type = detect_type(source, snapshot.entries(directory))
        selection = select_files(snapshot, base, directory, source.directory or DirectoryOptions())
        key = digest([_RENDER_FORMAT, [(name, entry.id) for name, entry in selection.files], selection.notes])
        if not fresh and (cached := self._renders.get(key)):
            objects, notes = orjson.loads(cached)
            return Rendered(tuple(objects), (source_type,), tuple(notes), from_cache=True)
        objects, notes = render_files(snapshot, selection)
        self._renders.put(key, orjson.dumps([objects, notes]))
        return Rendered(tuple(objects), (source_type,), tuple(notes))

    @contextmanager
    def _repository(self, source: Source) -> Iterator[Repository]:
        """Errors that pass through here come out naming the repository, and fit to be shown."""
        url, repository = self._repositories.get(source.repo_url) or self._open(source.repo_url)
        self._janitor.note_use(repository.directory, time.time())
        try:
            yield repository
        except SourceError as error:
            raise type(error)(self._presentable(f"{url}: {error}")) from None
        except OSError as error:
            raise RepositoryUnreachable(self._presentable(f"{url}: cannot use the cache: {error}")) from None

    def _open(self, repo_url: str) -> tuple[str, Repository]:
        remote = parse_remote(repo_url)
        if remote.local_path and not self._allow_file_repos:
            raise SourceError("repoURL is a local path, which RECONCILER_ALLOW_FILE_REPOS=false forbids")
        refuse_own_cache(remote, self._cache)
        repository = Repository(Mirror(remote, self._cache, self._timeouts), self._readers, self._trees)
        with self._lock:
            return self._repositories.setdefault(repo_url, (remote.url, repository))

    def _presentable(self, message: str) -> str:
        for root in (os.path.realpath(self._cache), str(self._cache)):
            message = re.sub(re.escape(root) + r"(/[\w./-]*)?(?![\w.-])", "<cache>", message)
        return safe_message(message)


def _commit(revision: str) -> str:
    commit = wanted_revision(revision)
    if not is_full_sha(commit):
        raise SourceError(f"revision {revision!r} is not a full commit SHA")
    return commit


def _inside_repository(path: str) -> str:
    if len(path) > MAX_PATH_LENGTH:
        raise SourceError(f"path is longer than {MAX_PATH_LENGTH} characters")
    if path.startswith("/"):
        raise SourceError(f"path {path!r} is absolute; give it relative to the root of the repository")
    clean = posixpath.normpath(path)
    if clean.partition("/")[0] == "..":
        raise SourceError(f"path {path!r} leaves the repository")
    return clean
