"""One reconcile's lock, and what it hears of while it checks that lock."""

import threading
import time
from contextlib import suppress

from reconciler.engine.failures import APP_ERRORS
from reconciler.engine.services import Services
from reconciler.model.status import Phase
from reconciler.store.leases import Triggers

# What the last write's check has heard will do for so long, so that quick writes cost no second round trip.
FRESH_SECONDS = 0.1


class Lease:
    """Each check says whether the app has been asked for since. Only then is it worth asking what for."""

    def __init__(self, services: Services, triggers: Triggers) -> None:
        self._services = services
        self._triggers = triggers
        self._noted_at = self._looked_at = triggers.noted_at
        self._checked_at = time.monotonic()
        self._is_told_to_stop = False
        self._looking = threading.Lock()

    def check(self) -> None:
        """Before every write. Raises LeaseLost."""
        self._checked_at = time.monotonic()
        self._noted_at = max(self._services.leases.check(self._triggers), self._noted_at)

    def is_told_to_stop(self) -> bool:
        """Whether a termination has come in mid-reconcile. The next reconcile carries it out."""
        with self._looking:
            if time.monotonic() - self._checked_at > FRESH_SECONDS:
                self.check()
            if not self._is_told_to_stop and (noted_at := self._noted_at) > self._looked_at:
                self._is_told_to_stop = self._has_new_terminate() or self._is_terminating()
                self._looked_at = noted_at
        return self._is_told_to_stop

    def _has_new_terminate(self) -> bool:
        known = {each.id for each in self._triggers.requests}
        waiting = self._services.store.queueing.requests(self._triggers.app)
        return any(each.action == "terminate" and each.id not in known for each in waiting)

    def _is_terminating(self) -> bool:
        with suppress(*APP_ERRORS):  # The next save will find out.
            app = self._services.installation.application(self._triggers.app)
            last = app.status.operation_state if app else None
            return last is not None and last.phase == Phase.TERMINATING
        return False
