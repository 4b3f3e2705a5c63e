"""Takes a worker out of service while it alone cannot reach the control cluster."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import structlog

from reconciler.cluster.api import Cluster
from reconciler.cluster.counting import counted
from reconciler.cluster.errors import ApiError, ClusterUnreachable
from reconciler.errors import InputError
from reconciler.store.connection import REDIS_ERRORS
from reconciler.store.leases import Leases
from reconciler.store.presence import Presence

LOOK_SECONDS = 0.1
PROBE_SECONDS = 1.0
# Silence is counted in looks, not seconds, so that a worker which was itself held up does not blame its route.
SILENT_LOOKS = 10
# Only an answer this quick shows a good route. When the cluster is slow for all, nobody steps aside.
QUICK_SECONDS = 0.5
# Another worker's answer may reach Redis this late, and so seem to have come after an outage began.
_REPORT_SECONDS = 0.3
# By then any other worker has probed.
_VERDICT_SECONDS = 2 * PROBE_SECONDS

log = structlog.get_logger()


class ControlRoute:
    """Every task needs the control cluster. If no worker of the pool reaches it, all stay, and tell scripts why."""

    def __init__(self, direct: Cluster, presence: Presence, leases: Leases, pool: str) -> None:
        self.is_aside = False
        # For tasks. No breaker stands before this client, even where the control cluster is a destination too.
        self.api = direct.variant(observer=self._observe)
        self._direct = direct
        self._count = counted("(control)")
        self._presence = presence
        self._leases = leases
        self._pool = pool
        self._other_work: set[Callable[[], None]] = set()
        self._probe: threading.Thread | None = None
        self._probed_at = self._answered_probe_at = 0.0
        # Of the probes since the last answer: when the first began, the looks that they took, and the last error.
        self._silent_since = 0.0
        self._silent_looks = 0
        self._error = ""

    @property
    def problem(self) -> str:
        cause = self._error or (f"{self._direct.server} does not answer" if self._silent_looks >= SILENT_LOOKS else "")
        return cause and f"no route to the control cluster: {cause}"

    def look(self) -> None:
        """Call every LOOK_SECONDS."""
        now = time.monotonic()
        if self._probe and self._probe.is_alive():
            self._silent_looks += 1
        elif now - self._probed_at >= PROBE_SECONDS:
            self._probed_at, self._silent_since = now, self._silent_since or now
            self._probe = threading.Thread(target=self._ask, args=(now,), name="route-probe", daemon=True)
            self._probe.start()
        since, problem = self._silent_since, self.problem
        is_aside = bool(problem and since) and self._presence.control_reached_within(
            now - since - _REPORT_SECONDS, self._pool
        )
        if is_aside != self.is_aside:
            self.is_aside = is_aside
            log.warning("leaving tasks to other workers" if is_aside else "taking tasks again", reason=problem)
        if is_aside:
            self._hand_back()

    @contextmanager
    def _observe(self, method: str, path: str) -> Iterator[None]:
        """A task is handed back before it can report a failure that another worker would not have."""
        try:
            if self.is_aside:
                raise ClusterUnreachable(self.problem)
            with self._count(method, path):
                yield
        except ClusterUnreachable:
            self.is_to_blame()
            raise
        if not self.is_aside:
            self._note_answer()

    def is_to_blame(self) -> bool:
        """Whether a failure just now is this worker's alone. If so, all its tasks have been handed back."""
        asked = time.monotonic()
        if self._probe and not self._error:
            self._probed_at = 0.0
        while self._probe and not self.is_aside and self._answered_probe_at < asked:
            if time.monotonic() > min(self._silent_since or asked, asked) + _VERDICT_SECONDS:
                break
            time.sleep(LOOK_SECONDS / 2)
        if is_aside := self.is_aside:
            with suppress(*REDIS_ERRORS):
                self._hand_back()
        return is_aside

    @contextmanager
    def holding(self, hand_back: Callable[[], None]) -> Iterator[None]:
        """Around a task that has no lease. `hand_back` gives it to another worker, and is called at most once."""
        self._other_work.add(hand_back)
        try:
            yield
        finally:
            self._other_work.discard(hand_back)

    def _hand_back(self) -> None:
        self._leases.hand_back_all()
        with suppress(KeyError):
            while True:
                self._other_work.pop()()

    def _ask(self, began: float) -> None:
        try:
            with suppress(InputError):  # A bad certificate or token, which each app reports by itself.
                self._direct.request("GET", "/version")
        except (ClusterUnreachable, ApiError) as error:
            if not isinstance(error, ApiError) or error.status >= 500:
                self._error = str(error)
                return
        is_quick = time.monotonic() - began < QUICK_SECONDS
        if is_quick or not self.is_aside:
            self._answered_probe_at = began
            self._note_answer()
        if is_quick:
            with suppress(*REDIS_ERRORS):
                self._presence.note_control_reached(self._pool)

    def _note_answer(self) -> None:
        self._silent_since, self._silent_looks, self._error = 0.0, 0, ""
