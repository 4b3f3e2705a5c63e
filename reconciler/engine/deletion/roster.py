"""Every Application, listed once and then followed by a watch, so that the next prune need not list them again.

A watch may lag, and cannot say by how much. But its events come in order: once it has shown a write of our own, it has
shown every change to any Application that came before.
"""

import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress

from reconciler.cluster.errors import UnknownKind
from reconciler.engine.context.installation import Installation
from reconciler.engine.deletion.neighbours import Neighbour
from reconciler.errors import ReconcilerError
from reconciler.model.application import OwnWrite

PATIENCE_SECONDS = 1.0
# Unused, the watch ends once it has cost as much as two lists of the fleet, and after a day at the latest.
LISTS_WORTH, FEWEST_EVENTS, LONGEST_SECONDS = 2, 1000, 86400.0
_WATCH_SECONDS = 300
_RECENT_EVENTS = 5000


class Roster:
    """Any error ends its watch, and it then answers nothing."""

    def __init__(self, installation: Installation, earlier: Mapping[str, Neighbour]) -> None:
        """Lists them, or raises. Parsing is most of the cost, so those of `earlier` that are unchanged are reused."""
        self._installation = installation
        self._scope = installation.scope()
        self._listed_at = time.time()
        self._apps: dict[str, Neighbour] = {}
        self._version = ""
        self._changed = threading.Condition()
        self._recent: deque[tuple[str, str]] = deque(maxlen=_RECENT_EVENTS)
        self._events_unused = 0
        self._is_following = False
        with suppress(UnknownKind):
            for page in installation.control.pages(*self._scope.watched):
                self._version = self._version or page.resource_version
                for app in self._scope.apps_among(page.items):
                    known = earlier.get(app.name)
                    self._apps[app.name] = known if known and known.version == app.version else Neighbour.of(app)

    def apps(self) -> dict[str, Neighbour]:
        """As last heard of, however long ago."""
        with self._changed:
            return dict(self._apps)

    def follow(self) -> None:
        if self._version:
            self._is_following = True
            threading.Thread(target=self._watch, name="roster", daemon=True).start()

    def stop(self) -> None:
        """A quiet watch notices only when the server ends it."""
        with self._changed:
            self._is_following = False
            self._changed.notify_all()

    def is_alive(self) -> bool:
        """Asking counts as a use."""
        self._events_unused = 0
        return self._is_following and self._scope == self._installation.scope()

    def catches_up_with(self, write: OwnWrite) -> bool:
        """Whether `apps` is from now on at least as new as that write. Versions are never compared for order."""

        def has_shown() -> bool:
            known = self._apps.get(write.app)
            is_shown = (known and known.version == write.version) or (write.app, write.version) in self._recent
            return bool(is_shown) or self._listed_at >= write.sent_at

        if not self.is_alive():
            return False
        with self._changed:
            self._changed.wait_for(lambda: has_shown() or not self._is_following, PATIENCE_SECONDS)
            return has_shown()

    def _watch(self) -> None:
        try:
            with suppress(ReconcilerError):
                while self._is_following and time.time() < self._listed_at + LONGEST_SECONDS:
                    began = time.monotonic()
                    self._watch_once()
                    time.sleep(max(0.0, began + 1 - time.monotonic()))  # A proxy may end each watch at once.
        finally:
            self.stop()

    def _watch_once(self) -> None:
        events = self._installation.control.watch(
            *self._scope.watched, resource_version=self._version, timeout_seconds=_WATCH_SECONDS
        )
        for change, raw in events:
            self._version = raw["metadata"]["resourceVersion"]
            for app in self._scope.apps_among([] if change == "BOOKMARK" else [raw]):
                other = None if change == "DELETED" else Neighbour.of(app)
                with self._changed:
                    if other:
                        self._apps[app.name] = other
                    else:
                        self._apps.pop(app.name, None)
                    self._recent.append((app.name, app.version))
                    self._changed.notify_all()
            self._events_unused += change != "BOOKMARK"
            if self._events_unused > max(FEWEST_EVENTS, LISTS_WORTH * len(self._apps)):
                self.stop()
            if not self._is_following:
                return
