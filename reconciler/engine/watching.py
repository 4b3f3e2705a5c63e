"""What a watcher can tell one reconcile, and what the reconcile asks it to watch."""

from collections.abc import Collection, Mapping

from reconciler.engine.scope import Scope
from reconciler.model.memo import Seen
from reconciler.model.objects import ObjectKey
from reconciler.store.leases import Work
from reconciler.store.store import Store


class Watching:
    def __init__(self, store: Store, scope: Scope, work: Work) -> None:
        self._store = store
        self._scope = scope
        self._work = work

    def confirmed(self, keys: Collection[ObjectKey]) -> Mapping[str, str]:
        """By object id, the resource versions that a healthy watch vouches for."""
        return {}

    def follow(self, objects: Mapping[ObjectKey, Seen | None]) -> bool:
        """Ask for the app's objects, as last seen, to be watched. Whether every change to them will now wake the app."""
        return False
