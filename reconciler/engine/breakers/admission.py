"""Keeps one cluster's trouble from costing a worker's time for the others."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import structlog

from reconciler.cluster.api import Cluster
from reconciler.config import env_number
from reconciler.engine.breakers.circuit_breaker import STALL_SECONDS, CircuitBreaker
from reconciler.engine.breakers.cluster_seat import ClusterSeat
from reconciler.engine.breakers.control_route import ControlRoute
from reconciler.model.clusters import Registration, pool_name
from reconciler.model.spec import IN_CLUSTER_SERVER
from reconciler.store.admission import ClusterSlots, SlotAnswer
from reconciler.store.breaker import Breakers, OpenBreaker
from reconciler.store.connection import REDIS_ERRORS
from reconciler.store.leases import Triggers
from reconciler.store.store import Store
from reconciler.waits import WAITS

MOST_CALLS_AT_ONCE = 8
# The default cap allows all of those. One that was lowered to spare a small cluster allows fewer, or one.
CAP_PER_CALL = 6
_LOOK_SECONDS = 0.1
# Every task needs the control cluster, so there is nothing to gain by leaving it alone for long.
_CONTROL_PROBE_SECONDS = 2.0

log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class Limits:
    """A worker's pool, how many tasks one cluster may have at once, and how often one that is down is probed."""

    pool: str = ""
    cluster_concurrency: int = 50
    probe_seconds: float = 15.0

    @classmethod
    def from_env(cls) -> "Limits":
        return cls(
            pool=pool_name(os.environ.get("RECONCILER_POOL", ""), "RECONCILER_POOL"),
            cluster_concurrency=max(1, int(env_number("RECONCILER_CLUSTER_CONCURRENCY", default=50))),
            probe_seconds=env_number("RECONCILER_PROBE_SECONDS", default=15.0),
        )

    def cap(self, cluster: Registration) -> int:
        return cluster.concurrency or self.cluster_concurrency

    def pause(self, cluster: Registration) -> float:
        """The time between two probes of an open breaker."""
        is_control = cluster.server == IN_CLUSTER_SERVER
        return min(self.probe_seconds, _CONTROL_PROBE_SECONDS) if is_control else self.probe_seconds


def unavailable(cluster: Registration, cause: str) -> str:
    return f"cluster {cluster.name} is unavailable: {cause}"


def no_worker(cluster: Registration) -> str:
    if cluster.pool:
        return (
            f"no worker is running in pool {cluster.pool}, which serves cluster {cluster.name}. "
            f"Start `reconciler worker --pool {cluster.pool}`."
        )
    return f"cluster {cluster.name} is in no pool, and every worker is in one. Start `reconciler worker`."


class Admission:
    """Says which tasks may touch a cluster, and watches for those that are stalled."""

    def __init__(self, store: Store, limits: Limits, route: ControlRoute) -> None:
        self._route = route
        self.limits = limits
        self.admission = ClusterSlots(store.redis, store.queueing)
        self.breakers = Breakers(store.redis)
        # Told several times a second how many threads are stalled, so that the worker can take as many more tasks.
        self.on_stalled: Callable[[int], None] = lambda count: None
        self._guards: dict[str, CircuitBreaker] = {}
        # Guards of replaced Secrets, which may still have calls outstanding.
        self._retired: list[tuple[float, CircuitBreaker]] = []
        self._served: set[str] = set()
        self._marked: dict[CircuitBreaker, float] = {}
        threading.Thread(target=self._look_forever, name="stall-monitor", daemon=True).start()

    def guard(self, cluster: Registration, direct: Cluster) -> Cluster:
        """The client that tasks use. Destinations calls this under its lock, once for each version of a Secret."""
        foreign = f"cluster {cluster.name} is served only by workers of {_pool_words(cluster.pool)}"
        if old := self._guards.get(cluster.id):
            now = time.monotonic()
            self._retired = [*(each for each in self._retired if each[0] > now), (now + 10 * direct.timeout, old)]
        guard = CircuitBreaker(cluster, direct, self._trip, foreign if cluster.pool != self.limits.pool else "")
        self._guards[cluster.id] = guard
        return guard.api

    def guard_of(self, cluster: Registration) -> CircuitBreaker:
        return self._guards[cluster.id]

    def has_served(self, cluster: Registration) -> bool:
        return cluster.id in self._served

    def admit(self, triggers: Triggers, cluster: Registration) -> SlotAnswer:
        asked_at = time.monotonic()
        verdict = self.admission.admit(triggers, cluster, cap=self.limits.cap(cluster), worker_pool=self.limits.pool)
        if verdict.kind in ("admitted", "open"):
            self.guard_of(cluster).learn(verdict.reason, asked_at)
        if verdict.kind == "admitted":
            self._served.add(cluster.id)
        return verdict

    def calls_at_once(self, cluster: Registration) -> int:
        """For one task. This worker's tasks on the cluster share them, so a busy worker adds no load."""
        most = min(MOST_CALLS_AT_ONCE, self.limits.cap(cluster) // CAP_PER_CALL)
        return max(1, most // max(1, self.guard_of(cluster).tasks))

    def seat(self, triggers: Triggers, cluster: Registration) -> ClusterSeat:
        return ClusterSeat(self.admission, triggers, cluster, self.limits.cap(cluster))

    def learn(self, breakers: list[OpenBreaker], asked_at: float) -> None:
        reasons = {(each.cluster, each.version): each.reason for each in breakers}
        for guard in list(self._guards.values()):
            guard.learn(reasons.get((guard.cluster.id, guard.cluster.version), ""), asked_at)

    def _trip(self, cluster: Registration, cause: str) -> str:
        reason = unavailable(cluster, cause)
        if self.guard_of(cluster).cluster.version != cluster.version:  # The Secret that failed has been replaced.
            return reason
        if self._route.is_to_blame():  # Other workers may well reach the cluster.
            return reason
        log.warning("breaker opened", cluster=cluster.name, reason=cause)
        with suppress(*REDIS_ERRORS):
            reason = self.breakers.trip(cluster, reason, self.limits.pause(cluster))
            self.admission.sweep()
        return reason

    def _look_forever(self) -> None:
        while True:
            time.sleep(_LOOK_SECONDS)
            now, guards = time.monotonic(), list(self._guards.values())
            everyone = [*guards, *(guard for _, guard in self._retired)]
            on_clusters = {thread for guard in everyone for thread in guard.stalled_threads(now)}
            self.on_stalled(len(on_clusters | WAITS.stalled_threads()))
            with suppress(*REDIS_ERRORS):
                self._mark_stalls([] if self._route.is_aside else guards, now)

    def _mark_stalls(self, guards: list[CircuitBreaker], now: float) -> None:
        silent = []
        for guard in guards:
            silence = guard.silence(now)
            if silence >= STALL_SECONDS / 2:  # If only one API hangs, the answer comes before the cluster is marked.
                guard.probe_in_background()
            if silence >= STALL_SECONDS:
                silent.append(guard)
        for guard in self._marked.keys() - silent:
            del self._marked[guard]
            self.admission.clear_stalled(guard.cluster)
        for guard in silent:
            if now - self._marked.get(guard, 0) >= STALL_SECONDS:
                self._marked[guard] = now
                self.admission.mark_stalled(guard.cluster)


def _pool_words(pool: str) -> str:
    return f"pool {pool}" if pool else "no pool"
