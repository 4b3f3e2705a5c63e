"""Stands between one worker process and one cluster: sees every call, and opens the breaker when the cluster fails."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from reconciler.cluster import probe
from reconciler.cluster.api import Cluster
from reconciler.cluster.counting import counted
from reconciler.cluster.errors import ApiError, ClusterUnreachable
from reconciler.model.clusters import Registration

STALL_SECONDS = 1.0
# So many calls throttled to their last resend within so many seconds open the breaker, even if probes get through.
THROTTLE_COUNT, THROTTLE_SECONDS = 5, 10.0
_PROBE_HOLDS_SECONDS = 1.0

# Opens the shared breaker for a cause, and returns the message for apps.
Trip = Callable[[Registration, str], str]

# The thread of the task that a call is made for, which may have others to help it.
_task: ContextVar[int] = ContextVar("task")


class CircuitBreaker:
    """A failed call is only a suspicion, since one API group can fail alone. A probe of the core API settles it."""

    def __init__(self, cluster: Registration, direct: Cluster, trip: Trip, forbidden: str = "") -> None:
        self.cluster = cluster
        self.api = direct.variant(observer=self._observe)
        self._direct = direct
        self._trip = trip
        self._forbidden = forbidden
        self._count = counted(cluster.name)
        self._refusal = (0.0, "")
        # By thread: when its call began and for which task, and when its task began or last had an answer.
        self._calls: dict[int, tuple[float, int]] = {}
        self._tasks: dict[int, float] = {}
        self._heard_at = 0.0
        self._probed_at = 0.0
        self._probing = threading.Lock()
        self._throttled: deque[float] = deque(maxlen=THROTTLE_COUNT)

    @property
    def refusal(self) -> str:
        return self._forbidden or self._refusal[1]

    def learn(self, refusal: str, asked_at: float) -> None:
        """What Redis said of the breaker. An answer to an earlier question does not replace a later one."""
        self._refusal = max(self._refusal, (asked_at, refusal))

    @contextmanager
    def running_task(self) -> Iterator[None]:
        self._tasks[threading.get_ident()] = time.monotonic()
        outer = _task.set(threading.get_ident())
        try:
            yield
        finally:
            _task.reset(outer)
            del self._tasks[threading.get_ident()]

    @property
    def tasks(self) -> int:
        return len(self._tasks)

    def silence(self, now: float) -> float:
        """For how long calls have been outstanding with no answer to any."""
        began = [since for since, _ in self._calls.copy().values()]
        return now - max(min(began), self._heard_at) if began else 0.0

    def stalled_threads(self, now: float) -> set[int]:
        """Of tasks in a slow call, and of those that may be waiting behind one for discovery or a shared read.

        A task that gets answers is not stalled, however long it takes: replacing it would only add to the load.
        """
        slow = {task for began, task in self._calls.copy().values() if now - began >= STALL_SECONDS}
        behind = self._tasks.copy() if slow else {}
        return slow | {thread for thread, since in behind.items() if now - since >= STALL_SECONDS}

    def probe_in_background(self) -> None:
        def run() -> None:
            try:
                self._probe()
            finally:
                self._probing.release()

        if not self.refusal and self._probing.acquire(blocking=False):
            threading.Thread(target=run, name="probe", daemon=True).start()

    @contextmanager
    def _observe(self, method: str, path: str) -> Iterator[None]:
        if refusal := self.refusal:
            raise ClusterUnreachable(refusal)
        task = _task.get(threading.get_ident())
        self._calls[threading.get_ident()] = time.monotonic(), task
        try:
            with self._count(method, path):
                yield
            self._heard_at = time.monotonic()
        except (ApiError, ClusterUnreachable) as error:
            if isinstance(error, ApiError) and not error.transient:
                self._heard_at = time.monotonic()
            elif refusal := self._suspect(error, path):
                raise ClusterUnreachable(refusal) from None
            raise
        finally:
            del self._calls[threading.get_ident()]
            if task in self._tasks:
                self._tasks[task] = time.monotonic()

    def _suspect(self, error: ApiError | ClusterUnreachable, path: str) -> str:
        now = time.monotonic()
        with self._probing:
            if isinstance(error, ApiError) and error.status == 429 and probe.is_core(path):
                self._throttled.append(now)
                if len(self._throttled) == THROTTLE_COUNT and now - self._throttled[0] < THROTTLE_SECONDS:
                    self._open(probe.THROTTLED)
            if not self.refusal and now - self._probed_at > _PROBE_HOLDS_SECONDS:
                self._probe()
        return self.refusal

    def _probe(self) -> None:
        if cause := probe.outage(self._direct):
            self._open(cause)
        else:
            self._heard_at = self._probed_at = time.monotonic()

    def _open(self, cause: str) -> None:
        self._throttled.clear()
        self.learn(self._trip(self.cluster, cause), time.monotonic())
