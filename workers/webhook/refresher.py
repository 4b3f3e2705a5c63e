"""Queues the apps that follow a push. Providers seldom send one twice, so it is kept while Redis is away."""

import threading
from collections import defaultdict
from collections.abc import Hashable, Mapping
from functools import cache

import structlog

from reconciler.compat.redis import require_writable
from reconciler.model.set_reports import QUEUE_PREFIX
from reconciler.store.connection import REDIS_ERRORS, explain
from reconciler.store.queueing import MOST_URGENT_REFRESHES, Trigger
from reconciler.store.store import Store
from workers.webhook.pushes import Push

MAX_KEPT = 1000
# More than one, since an app that is paused or broken may never look at its repository.
SCOUTS = 3

log = structlog.get_logger()


class Refresher:
    """Turns pushes into triggers, and holds in memory those that Redis could not take."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._kept: set[Push] = set()
        self._lock = threading.Lock()

    def refresh(self, push: Push) -> int:
        """Returns how many apps and sets follow it."""
        concerns = cache(push.concerns)
        apps = {
            app: (repository, *targets)
            for repository in push.repositories
            for app, targets in self._store.followers.note_push(repository).items()
            if any(map(concerns, targets))
        }
        sets = {name for topic in push.topics for name in self._store.followers.note_push(topic)}
        scouts = _scouts(apps) | sets
        self._store.queueing.defer(apps.keys() - scouts, ref_age=0)
        self._store.queueing.trigger(scouts, Trigger("webhook", ref_age=0))
        return len(apps.keys() | sets)

    def keep(self, push: Push) -> bool:
        with self._lock:
            if len(self._kept) < MAX_KEPT:
                self._kept.add(push)
            return push in self._kept

    def catch_up(self) -> str:
        """Refresh for the pushes kept. Returns what is wrong with Redis, if anything."""
        try:
            require_writable(self._store.redis)
            while self._kept:
                with self._lock:
                    push = self._kept.pop()
                try:
                    log.info("passed on a kept push", apps=self.refresh(push))
                except REDIS_ERRORS:
                    with self._lock:
                        self._kept.add(push)
                    raise
        except REDIS_ERRORS as error:
            return f"cannot reach Redis: {explain(error)}"
        return ""


def _scouts(followers: Mapping[str, Hashable]) -> set[str]:
    """Those to queue at once. Of a crowd, a few for each ref: they see what has changed, and call those apps first."""
    if len(followers) <= MOST_URGENT_REFRESHES:
        return set(followers)
    sets, by_ref = {name for name in followers if name.startswith(QUEUE_PREFIX)}, defaultdict(list)
    for name in followers.keys() - sets:
        by_ref[followers[name]].append(name)
    return sets.union(*(names[:SCOUTS] for names in by_ref.values()))
