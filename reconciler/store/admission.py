"""Each cluster's slots, shared by all workers. An app that finds none is parked in Redis, where it holds no thread."""

from dataclasses import dataclass
from typing import Literal

from reconciler.model.clusters import Registration
from reconciler.store.broker import messages_in, publish
from reconciler.store.connection import Redis
from reconciler.store.keys import PREFIX
from reconciler.store.leases import Triggers
from reconciler.store.queueing import Queueing

# lua/admission.lua also keeps, for each cluster, "slots:", "parked:" and "woken:" (sorted sets of apps),
# and "crowded" (hash: a cluster with parked apps -> its cap).
STALL_MARK_SECONDS = 3


def stalled(cluster: str) -> str:
    """Set while a worker has calls outstanding to the cluster and hears nothing."""
    return f"{PREFIX}stalled:{cluster}"


def parked(cluster: str) -> str:
    return f"{PREFIX}parked:{cluster}"


@dataclass(frozen=True)
class SlotAnswer:
    """After "parked" and "rerouted" the app's lock is released, and all that was pending is pending again."""

    kind: Literal["admitted", "parked", "rerouted", "open", "no worker", "lost"]
    reason: str = ""


class ClusterSlots:
    """A semaphore for each cluster, which caps how many reconciles use it at once."""

    def __init__(self, redis: Redis, queueing: Queueing) -> None:
        self._redis = redis
        self._queueing = queueing

    def admit(self, triggers: Triggers, cluster: Registration, *, cap: int, worker_pool: str) -> SlotAnswer:
        task = (triggers.app, triggers.token, int(triggers.lane), triggers.reason)
        return self._run("admit", *task, cluster.id, cluster.version, cap, cluster.pool, worker_pool)

    def release(self, app: str, cluster: Registration) -> None:
        """For a task that must wait. One that ends gives up its slot with its lock."""
        self._run("release", app, cluster.id)

    def retake(self, triggers: Triggers, cluster: Registration, *, cap: int) -> bool:
        """Queue for a slot after `release`, keeping the app's lock. False while the task must wait and ask again."""
        return self._run("retake", triggers.app, triggers.token, cluster.id, cap).kind != "parked"

    def sweep(self) -> None:
        """Wake parked apps for slots that no release announced: after a stall, an opened breaker or a dead worker."""
        self._run("sweep")

    def mark_stalled(self, cluster: Registration) -> None:
        self._redis.set(stalled(cluster.id), 1, ex=STALL_MARK_SECONDS)

    def clear_stalled(self, cluster: Registration) -> None:
        self._redis.delete(stalled(cluster.id))
        self.sweep()

    def parked_apps(self, cluster_id: str) -> list[str]:
        return list(self._redis.zrange(parked(cluster_id), 0, -1))

    def _run(self, *args: object) -> SlotAnswer:
        kind, reason, messages = self._queueing.script("admission")(args=args)
        publish(self._queueing.celery, messages_in(messages))
        return SlotAnswer(kind, reason)
