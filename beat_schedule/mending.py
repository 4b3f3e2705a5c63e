"""Finds the keys that Redis has lost one by one, as by eviction. The loss of them all shows in its epoch."""

import math
from collections.abc import Callable, Collection
from itertools import islice

from reconciler.store.directory import SecretDirectory
from reconciler.store.store import Store

# A key that all apps share is missed in the first step. Up to 10,000 apps, each has its own checked within 50 steps.
FEWEST_PER_STEP, MOST_PER_STEP, STEPS_PER_ROUND = 50, 200, 50


class Mender:
    """Goes round the apps that beat knows, and has Redis put back whatever it lacks about each."""

    def __init__(
        self, store: Store, names: Callable[[], Collection[str]], pools: Callable[[Collection[str]], dict[str, str]]
    ) -> None:
        """`pools` gives the pool of each of those names that still exists."""
        self._schedule = store.schedule
        self._directory = SecretDirectory(store.redis)
        self._names = names
        self._pools = pools
        self._begin_round()
        self._unlisted: set[str] = set()

    def step(self) -> bool:
        """Whether everything must be listed again. An app that has just come or gone is unlisted for one step."""
        if not (batch := list(islice(self._round, self._per_step))):
            self._begin_round()
            batch = list(islice(self._round, self._per_step))
        self._directory.notice_loss()
        suspects = set(islice(self._unlisted, MOST_PER_STEP))
        self._unlisted = self._schedule.mend(self._pools({*batch, *suspects}))
        return bool(suspects & self._unlisted)

    def _begin_round(self) -> None:
        names = self._names()
        self._round = iter(names)
        self._per_step = min(MOST_PER_STEP, max(FEWEST_PER_STEP, math.ceil(len(names) / STEPS_PER_ROUND)))
