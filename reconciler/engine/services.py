"""What a worker process shares between its reconciles: connections and caches, and no state that matters."""

import threading
import time
from collections.abc import Callable
from functools import partial

from reconciler.cluster.api import Cluster
from reconciler.cluster.connection import Connection
from reconciler.config import Config
from reconciler.engine.breakers.admission import Admission, Limits
from reconciler.engine.breakers.control_route import ControlRoute
from reconciler.engine.context.app_context import AppContext, AppContexts
from reconciler.engine.deletion.claims import Claims
from reconciler.live.absences import Absences
from reconciler.live.read import search_tracked
from reconciler.model.application import Application
from reconciler.model.objects import ObjectKey
from reconciler.model.unknown import Unknown
from reconciler.shared_read import SharedRead
from reconciler.store.argocd_cache import ArgoCache
from reconciler.store.directory import SecretDirectory
from reconciler.store.leases import Leases
from reconciler.store.pools import Pools
from reconciler.store.store import Store

# Routine hard checks share one search of a cluster for this long. It only names objects to look at.
SEARCH_SECONDS = 900.0
VERSIONS_SECONDS = 30.0

Tracked = dict[str, dict[ObjectKey, str]]


class Services:
    """Built once in a worker process, and handed to every task."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.store = Store(config.redis_url)
        self.argocd = ArgoCache(config.argocd_redis_url) if config.argocd_redis_url else None
        self.leases = Leases(self.store.queueing, config.lease_seconds)
        self.directory = SecretDirectory(self.store.redis)
        # When this process last learned that a Secret had changed.
        self.secrets_changed_at = 0.0
        self.pools = Pools(self.store.redis, self.store.queueing)
        limits = Limits.from_env()
        self.pool = limits.pool
        control = Cluster(Connection.control(), timeout=config.cluster_timeout)
        self.route = ControlRoute(control, self.store.presence, self.leases, self.pool)
        self.isolation = Admission(self.store, limits, self.route)
        self.contexts = AppContexts(config, self.route.api)
        self.contexts.destinations.guard = self.isolation.guard
        self.installation = self.contexts.installation
        self.application_versions = SharedRead(self._list_versions, VERSIONS_SECONDS, failure_age=1.0)
        self.absences = Absences()
        self.claims = Claims(self.contexts, keeps_watch=True)
        # Asked before a cascade. The engine cannot import the sets, so the worker hands their answer in.
        self.wanted_by_set: Callable[[Application], bool | Unknown] = lambda _: False
        # Set when the process is shutting down: a sync then hands over after its current object.
        self.stopping = threading.Event()
        self._searches: dict[str, tuple[object, SharedRead[Tracked]]] = {}

    def _list_versions(self) -> tuple[float, dict[str, str]]:
        """With the time at which the list began."""
        return time.time(), {app.name: app.version for app in self.installation.applications(metadata_only=True)}

    def secrets_as_of(self, not_before: float, *, is_poll: bool) -> float:
        """A poll need not list the Secrets again, unless beat has seen one change."""
        return min(self.secrets_changed_at, not_before) if is_poll else not_before

    def tracked_objects(self, context: AppContext, not_before: float) -> dict[ObjectKey, str]:
        """Every object on the cluster that carries the app's mark."""
        tracking = context.settings.tracking
        if tracking.method == "label":
            # Labels are copied to what controllers make, such as a StatefulSet's claims, and prove nothing.
            return {}
        basis, last = (context.cluster.api, context.settings.data), self._searches.get(context.cluster.secret)
        if last is None or last[0] != basis:
            search = SharedRead(partial(_search, context), SEARCH_SECONDS, failure_age=1.0)
            last = self._searches[context.cluster.secret] = (basis, search)
        # A search of a large cluster takes a minute, and routine checks that waited for it would fill every slot.
        tracked = last[1].get(not_before) if not_before else last[1].get_without_queueing({})
        return tracked.get(context.name, {})


def _search(context: AppContext) -> Tracked:
    """Shared by the cluster's apps, so it may use only what they have in common."""
    cluster = context.cluster

    def skip(group: str, kind: str) -> bool:
        if context.is_excluded(group, kind):
            return True
        resource = cluster.api.resource(group, kind) if cluster.namespaces and not cluster.cluster_resources else None
        return resource is not None and not resource.namespaced

    return search_tracked(cluster.api, context.settings.tracking, namespaces=cluster.namespaces, skip=skip)
