"""A summary of each app, for scripts and pages."""

from collections.abc import Sequence

import orjson

from reconciler.model.reports import AppSummary
from reconciler.store import keys
from reconciler.store.connection import Redis


class Summaries:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def all(self) -> list[AppSummary]:
        texts = dict(self._redis.hscan_iter(keys.SUMMARIES, count=1000))
        return [AppSummary.model_validate_json(texts[name]) for name in sorted(texts)]

    def get(self, name: str) -> AppSummary | None:
        return self.many([name]).get(name)

    def many(self, names: Sequence[str]) -> dict[str, AppSummary]:
        texts = self._redis.hmget(keys.SUMMARIES, names) if names else []
        return {name: AppSummary.model_validate_json(text) for name, text in zip(names, texts, strict=True) if text}

    def put(self, summary: AppSummary) -> None:
        """For progress in mid-reconcile. The summary that counts is written as the lock is released."""
        self._redis.hset(keys.SUMMARIES, summary.name, orjson.dumps(summary.dump()))
