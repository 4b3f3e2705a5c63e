"""Which apps follow which ref, so that one app seeing a ref move wakes the rest. Only ever a hint."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import orjson
from propcache import cached_property

from reconciler.store import keys
from reconciler.store.connection import Redis, script

Follows = Mapping[str, Sequence[str]]  # repository identity -> target revisions
KEPT_PUSHES = 5000


class Followers:
    """For each repository, the apps that use it and their target revisions."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._told: tuple[str, str, float] | None = None

    def update(self, app: str, follows: Follows, *, before: Collection[str] = ()) -> None:
        """Call under the app's lock. If it has missed a push by not being listed, it is reconciled once more."""
        targets = {repository: orjson.dumps(refs).decode() for repository, refs in follows.items()}
        self._follow(args=(app, orjson.dumps(targets), orjson.dumps(list(set(before) - set(follows)))))

    def note_push(self, repository: str) -> dict[str, list[str]]:
        """As `of`. Apps that are not listed yet, as after a wipe of Redis, learn of the push in `update`."""
        fields = self._push(args=(repository, KEPT_PUSHES))
        return {app: orjson.loads(text) for app, text in zip(fields[::2], fields[1::2], strict=True)}

    def last_push(self, repository: str) -> float:
        """By Redis's clock; 0 if none is remembered."""
        return float(self._redis.zscore(keys.PUSHES, repository) or 0)

    def of(self, repository: str) -> dict[str, list[str]]:
        """Each app that follows the repository, with its target revisions."""
        return {app: orjson.loads(text) for app, text in self._redis.hgetall(keys.followers(repository)).items()}

    def first_to_see(self, repository: str, target: str, revision: str, looked_up_at: float) -> bool:
        """Whether this is news. Of all the apps that see one move, a single one is told yes."""
        field = f"{repository} {target}"
        if self._told == (field, revision, looked_up_at):  # Thousands of apps may share one lookup.
            return False
        before, _ = self._redis.pipeline().hget(keys.REFS, field).hset(keys.REFS, field, revision).execute()
        self._told = (field, revision, looked_up_at)
        return bool(before != revision)

    @cached_property
    def _follow(self) -> Any:
        return script(self._redis, "follow_refs")

    @cached_property
    def _push(self) -> Any:
        return script(self._redis, "push")
