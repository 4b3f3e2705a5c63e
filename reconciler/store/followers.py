"""Which apps follow which ref, so that one app seeing a ref move wakes the rest. Only ever a hint."""

from collections.abc import Collection, Mapping, Sequence

import orjson

from reconciler.store import keys
from reconciler.store.connection import Redis

Follows = Mapping[str, Sequence[str]]  # repository identity -> target revisions


class Followers:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def update(self, app: str, follows: Follows, *, before: Collection[str] = ()) -> None:
        pipeline = self._redis.pipeline(transaction=False)
        for repository in set(before) - set(follows):
            pipeline.hdel(keys.followers(repository), app)
        for repository, targets in follows.items():
            pipeline.hset(keys.followers(repository), app, orjson.dumps(targets))
        pipeline.execute()

    def of(self, repository: str) -> dict[str, list[str]]:
        """Each app that follows the repository, with its target revisions."""
        return {app: orjson.loads(text) for app, text in self._redis.hgetall(keys.followers(repository)).items()}

    def first_to_see(self, repository: str, target: str, revision: str) -> bool:
        """Whether this is news. Of all the apps that see one move, a single one is told yes."""
        field = f"{repository} {target}"
        before, _ = self._redis.pipeline().hget(keys.REFS, field).hset(keys.REFS, field, revision).execute()
        return bool(before != revision)
