"""Who is waiting on an app, to be woken when its status changes. Only ever a hint."""

from collections.abc import Iterable

from reconciler.store.connection import Redis
from reconciler.store.keys import PREFIX

KEPT_SECONDS = 7 * 86400


def _key(app: str) -> str:
    return f"{PREFIX}dependents:{app}"


class Dependents:
    """For each app, the apps whose `depends-on` is waiting for it. lua/finish.lua wakes them."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def add(self, waiter: str, apps: Iterable[str]) -> None:
        pipeline = self._redis.pipeline(transaction=False)
        for app in apps:
            pipeline.sadd(_key(app), waiter).expire(_key(app), KEPT_SECONDS)
        pipeline.execute()
