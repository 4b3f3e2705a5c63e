"""Follows Applications: keeps their list, due times and pools in Redis, and queues those that are news."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from beat_schedule.sightings import news_in, sighting
from reconciler.config import Config
from reconciler.model import globs
from reconciler.model.application import Application
from reconciler.model.clusters import ClusterRegistry
from reconciler.model.objects import Manifest
from reconciler.model.polling import Polling
from reconciler.model.set_reports import QUEUE_PREFIX, owning_set
from reconciler.model.spec import Destination
from reconciler.store.broker import Lane
from reconciler.store.directory import SecretDirectory
from reconciler.store.pools import Pools
from reconciler.store.queueing import Trigger
from reconciler.store.schedule import Sighting
from reconciler.store.store import Store


class _Known(NamedTuple):
    """What beat keeps of an app in memory: enough to route it and to notice an edit."""

    project: str
    cluster_name: str
    server: str
    # The news last passed on.
    news: tuple[str, str]

    def pool(self, registry: ClusterRegistry) -> str:
        return registry.pool_of(Destination(name=self.cluster_name, server=self.server))


class Applications:
    """Receives the watch of Applications, and turns what it sees into changes to the schedule."""

    def __init__(self, config: Config, store: Store, polling: Callable[[], Polling]) -> None:
        self.other_namespaces: tuple[str, ...] = ()
        self._config = config
        self._store = store
        self._polling = polling
        self._directory = SecretDirectory(store.redis)
        self._pools = Pools(store.redis, store.queueing)
        self._apps: dict[str, _Known] = {}
        self._routed_by: ClusterRegistry | None = None

    def requeue(self, reason: str, project: str | None = None) -> None:
        """Every app, or those of one project."""
        apps = [name for name, known in list(self._apps.items()) if project in (None, known.project)]
        self._store.queueing.trigger(apps, Trigger(reason, Lane.POLLS))

    def names(self) -> list[str]:
        return list(self._apps)

    def pools(self, names: Iterable[str]) -> dict[str, str]:
        """Of those that exist."""
        registry = self._directory.registry()
        return {name: known.pool(registry) for name in names if (known := self._apps.get(name))}

    def keep_pools_filled(self) -> None:
        if (registry := self._directory.registry()) is not self._routed_by:
            assigned = self._pools.assigned()
            wanted = self.pools(self.names())
            self._pools.assign({name: pool for name, pool in wanted.items() if assigned.get(name, "") != pool})
            self._routed_by = registry

    def listed(self, manifests: Iterable[Manifest]) -> None:
        # Read first: an app that another beat adds during our list must not be taken for a deleted one.
        known, polling = self._store.schedule.known_apps(), self._polling()
        listed: set[str] = set()

        def sightings() -> Iterator[Sighting]:
            for manifest in filter(self._handles, manifests):
                app = Application(manifest, self._config.namespace)
                listed.add(app.name)
                self._apps[app.name] = _known(app)
                yield sighting(app, polling, listed=True)

        self._store.schedule.observe(sightings())
        self._forget({name for name in known | self._apps.keys() if not name.startswith(QUEUE_PREFIX)} - listed)
        self._routed_by = None

    def changed(self, change: str, manifest: Manifest) -> None:
        if not self._handles(manifest):
            return
        app = Application(manifest, self._config.namespace)
        if change == "DELETED":
            self._forget({app.name})
            self._wake_set(app)
        elif (known := _known(app)) != (before := self._apps.get(app.name)):
            self._apps[app.name] = known
            if before is None or (before.cluster_name, before.server) != (known.cluster_name, known.server):
                self._pools.assign({app.name: known.pool(self._directory.registry())})
            self._store.schedule.observe([sighting(app, self._polling(), listed=False, is_known=before is not None)])
            self._wake_set(app)
        else:
            self._store.schedule.note_version(app.name, app.version)

    def _wake_set(self, app: Application) -> None:
        if (owner := owning_set(app.raw)) and app.key.namespace == self._config.namespace:
            self._store.queueing.trigger([QUEUE_PREFIX + owner["name"]], Trigger("one of its Applications changed"))

    def _handles(self, manifest: Manifest) -> bool:
        namespace, patterns = manifest["metadata"]["namespace"], self.other_namespaces
        return namespace == self._config.namespace or any(globs.matches_name(each, namespace) for each in patterns)

    def _forget(self, apps: set[str]) -> None:
        self._store.schedule.forget(apps)
        for name in apps:
            self._apps.pop(name, None)


def _known(app: Application) -> _Known:
    spec = app.raw.get("spec") or {}
    place = spec.get("destination") or {}
    return _Known(spec.get("project") or "default", place.get("name") or "", place.get("server") or "", news_in(app))
