"""The circuit breaker of each cluster, shared by all workers."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson
from propcache import cached_property

from reconciler.model.clusters import Registration
from reconciler.store.broker import messages_in, publish
from reconciler.store.connection import Redis, script
from reconciler.store.directory import SecretDirectory
from reconciler.store.keys import PREFIX
from reconciler.store.queueing import Queueing

# lua/breaker.lua also keeps "refused:" for each cluster (set: the apps to requeue when it closes).
BREAKERS = f"{PREFIX}breakers"  # hash: cluster -> its breaker, while that is open


@dataclass(frozen=True)
class BreakerState:
    """Whether a cluster is taken to be down, for reports and metrics."""

    name: str
    open: bool
    reason: str = ""
    # When it opened, in seconds since 1970; 0 while it is closed.
    since: float = 0.0
    # A later probe has failed too, so it is more than a blip.
    is_confirmed: bool = False
    server: str = ""


class OpenBreaker(NamedTuple):
    """A cluster that is taken to be down, and whether it falls to this worker to probe it."""

    cluster: str
    # Of the Secret that failed. A newer Secret gets a fresh try.
    version: str
    reason: str
    must_probe: bool


class Breakers:
    """Opens and closes breakers, so that one worker's finding that a cluster is down spares all the others."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def states(self) -> dict[str, BreakerState]:
        """Every known cluster, by its server."""
        clusters = SecretDirectory(self._redis).registry().clusters
        states = {each.server: BreakerState(each.name, False) for each in reversed(clusters)}
        return states | {each.server: each for each in self.outages().values()}

    def outages(self) -> dict[str, BreakerState]:
        """The open breakers, by the cluster's id."""
        found = {cluster: orjson.loads(text) for cluster, text in self._redis.hgetall(BREAKERS).items()}
        return {
            cluster: BreakerState(each["name"], True, each["reason"], each["since"], each["told"], each["server"])
            for cluster, each in found.items()
        }

    def reason(self, cluster: Registration) -> str:
        """Why its breaker is open, or ""."""
        found = orjson.loads(self._redis.hget(BREAKERS, cluster.id) or "{}")
        return str(found["reason"]) if found.get("version") == cluster.version else ""

    def trip(self, cluster: Registration, reason: str, pause: float) -> str:
        """Returns the reason that counts: the first, if several workers report one outage."""
        return str(self._open(cluster, reason, pause, "")[0])

    def keep_open(self, cluster: Registration, reason: str, pause: float) -> bool:
        """After a failed probe. True the first time, when the outage has proved to be more than a blip."""
        return bool(self._open(cluster, reason, pause, "probe")[1])

    def close(self, cluster_id: str, queueing: Queueing) -> None:
        publish(queueing.celery, messages_in(self._script(args=("close", cluster_id))))

    def close_outdated(self, cluster_id: str, version: str, queueing: Queueing) -> None:
        """Unless it is this version of the cluster's Secret that failed."""
        publish(queueing.celery, messages_in(self._script(args=("close_outdated", cluster_id, version))))

    def claim_probes(self, pool: str, seconds: float) -> list[OpenBreaker]:
        """Every open breaker. Those of this pool that are due are the caller's to probe within `seconds`."""
        return [OpenBreaker(a, b, c, bool(due)) for a, b, c, due in self._script(args=("claim", pool, seconds))]

    def _open(self, cluster: Registration, reason: str, pause: float, occasion: str) -> Any:
        facts = {"name": cluster.name, "server": cluster.server, "pool": cluster.pool, "version": cluster.version}
        return self._script(args=("open", cluster.id, orjson.dumps({**facts, "reason": reason}), pause, occasion))

    @cached_property
    def _script(self) -> Any:
        return script(self._redis, "breaker")
