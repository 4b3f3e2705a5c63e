"""Which other apps want an object. Asked before deleting one and before taking one over.

The answers come from the control cluster and Git, never from Redis: a wiped Redis must not cause a wrong prune.
"""

import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import orjson

from reconciler.engine.recent import Recent
from reconciler.engine.scope import Scope, Scopes
from reconciler.errors import InputError, ReconcilerError
from reconciler.model.application import Application
from reconciler.model.objects import ObjectKey
from reconciler.model.source import Source
from reconciler.model.spec import Destination
from reconciler.model.urls import repository_identity
from reconciler.sync.pruning import occupied_namespaces

SNAPSHOT_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class _Other:
    """The little that is kept of each Application, so that ten thousand fit in memory."""

    name: str
    destination: Destination
    repositories: frozenset[str]
    # The revisions at which its status lists `wanted`; empty if its spec has changed since.
    revisions: tuple[str, ...]
    wanted: tuple[ObjectKey, ...]
    packed: bytes


@dataclass
class _Snapshot:
    apps: list[_Other]
    # One for each cluster: rendering a neighbour may call its cluster, which may be frozen.
    locks: dict[str, threading.Lock] = field(default_factory=dict)
    indexes: dict[tuple[object, ...], dict[ObjectKey, list[str]]] = field(default_factory=dict)


class Claims:
    def __init__(self, scopes: Scopes) -> None:
        self._scopes = scopes
        self._snapshot = Recent(self._read_all, SNAPSHOT_SECONDS)

    def wanted_elsewhere(
        self, scope: Scope, keys: Collection[ObjectKey], sources: Sequence[Source], not_before: float
    ) -> dict[ObjectKey, str]:
        """For each key that another app wants, that app. A Namespace is wanted by whoever has objects in it.

        A commit that moves an object to a neighbour may not have reached the neighbour's status yet, so apps that share
        one of `sources`' repositories and are behind are rendered.
        """
        if not keys:
            return {}
        snapshot = self._snapshot.get(not_before)
        repositories = frozenset(repository_identity(source.repo_url) for source in sources)
        with snapshot.locks.setdefault(scope.cluster.server, threading.Lock()):
            if (slot := (scope.cluster.server, repositories)) not in snapshot.indexes:
                snapshot.indexes[slot] = self._index(snapshot.apps, scope.cluster.server, repositories, not_before)
            index = snapshot.indexes[slot]
        return {key: app for key in keys for app in index.get(key, ()) if app != scope.name}

    def still_wants(self, owner: str, scope: Scope, not_before: float) -> frozenset[ObjectKey]:
        """What the app that an object's mark names wants on this cluster. Nothing, if that app is gone."""
        app = None
        with suppress(InputError):  # The mark may hold anything.
            app = self._scopes.installation.application(owner)
        other = _summarize(app) if app else None
        return frozenset(other.wanted if other and self._is_on(other, scope.cluster.server, not_before) else ())

    def _read_all(self) -> _Snapshot:
        return _Snapshot([other for app in self._scopes.installation.applications() if (other := _summarize(app))])

    def _index(
        self, apps: list[_Other], server: str, repositories: frozenset[str], not_before: float
    ) -> dict[ObjectKey, list[str]]:
        index: dict[ObjectKey, list[str]] = {}
        for other in apps:
            if self._is_on(other, server, not_before):
                wanted = self._wanted_now(other, not_before) if other.repositories & repositories else other.wanted
                for key in {*wanted, *occupied_namespaces(wanted)}:
                    index.setdefault(key, []).append(other.name)
        return index

    def _is_on(self, other: _Other, server: str, not_before: float) -> bool:
        with suppress(InputError):
            return self._scopes.destinations.resolve(other.destination, not_before).server == server
        return False

    def _wanted_now(self, other: _Other, not_before: float) -> Collection[ObjectKey]:
        """A neighbour that cannot be rendered is taken at its status."""
        with suppress(InputError):
            scope = self._scopes.open(Application(orjson.loads(other.packed), self._namespace), not_before)
            revisions = tuple(resolved.revision for resolved in scope.resolve(scope.spec.all_sources, not_before))
            if revisions != other.revisions:
                return scope.render(scope.spec.all_sources, revisions).objects
        return other.wanted

    @property
    def _namespace(self) -> str:
        return self._scopes.installation.namespace


def _summarize(app: Application) -> _Other | None:
    if app.deleted_at:
        return None
    spec, status = app.raw.get("spec") or {}, app.raw.get("status") or {}
    sources: tuple[Source, ...] = ()
    revisions: tuple[str, ...] = ()
    with suppress(ReconcilerError):
        sources = app.spec.all_sources
        sync = app.status.sync
        compared = sync.compared_to if sync and sync.status != "Unknown" else None
        if sync and compared and (compared.all_sources, compared.destination) == (sources, app.spec.destination):
            revisions = sync.all_revisions
    wanted = tuple(
        ObjectKey(*(entry.get(part, "") for part in ObjectKey._fields))
        for entry in status.get("resources") or ()
        if not entry.get("requiresPruning") and not entry.get("hook")
    )
    metadata = {"name": app.key.name, "namespace": app.key.namespace, "labels": dict(app.labels)}
    return _Other(
        name=app.name,
        destination=Destination.model_validate(spec.get("destination") or {}),
        repositories=frozenset(repository_identity(source.repo_url) for source in sources),
        revisions=revisions,
        wanted=wanted,
        packed=orjson.dumps({"metadata": metadata, "spec": spec}),
    )
