"""What a worker process shares between its reconciles: connections and caches, and no state that matters."""

import threading
from functools import partial

from reconciler.cluster.api import Cluster
from reconciler.cluster.connection import Connection
from reconciler.config import Config
from reconciler.engine.claims import Claims
from reconciler.engine.recent import Recent
from reconciler.engine.scope import Scope, Scopes
from reconciler.live.read import search_tracked
from reconciler.model.objects import ObjectKey
from reconciler.store.leases import Leases
from reconciler.store.store import Store

# Routine hard checks share one search of a cluster for this long. It only names objects to look at.
SEARCH_SECONDS = 900.0


class Services:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.store = Store(config.redis_url)
        self.leases = Leases(self.store.queueing, config.lease_seconds)
        self.scopes = Scopes(config, Cluster(Connection.control(), timeout=config.cluster_timeout))
        self.installation = self.scopes.installation
        self.claims = Claims(self.scopes)
        # Set when the process is shutting down: a sync then hands over after its current object.
        self.stopping = threading.Event()
        self._searches: dict[object, Recent[dict[str, dict[ObjectKey, str]]]] = {}

    def tracked_objects(self, scope: Scope, not_before: float) -> dict[ObjectKey, str]:
        """Every object on the cluster that carries the app's mark."""
        tracking = scope.settings.tracking
        if tracking.method == "label":
            # Labels are copied to what controllers make, such as a StatefulSet's claims, and prove nothing.
            return {}
        slot = (scope.cluster.api, tracking)
        if slot not in self._searches:
            self._searches[slot] = Recent(partial(search_tracked, scope.cluster.api, tracking), SEARCH_SECONDS)
        return self._searches[slot].get(not_before).get(scope.name, {})
