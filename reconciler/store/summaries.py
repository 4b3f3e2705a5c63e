"""A summary of each app, for scripts and pages."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice

import orjson

from reconciler.model.reports import AppSummary, OperationReport
from reconciler.model.urls import repository_identity
from reconciler.store import keys
from reconciler.store.connection import Redis


class Summaries:
    """One Redis hash by the app's name, so that listing the fleet needs no worker and no cluster."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def all(self) -> list[AppSummary]:
        texts = dict(self._redis.hscan_iter(keys.SUMMARIES, count=1000))
        return [AppSummary.model_validate_json(texts[name]) for name in sorted(texts)]

    def count(self) -> int:
        return int(self._redis.hlen(keys.SUMMARIES))

    def get(self, name: str) -> AppSummary | None:
        return self.many([name]).get(name)

    def many(self, names: Sequence[str]) -> dict[str, AppSummary]:
        texts = self._redis.hmget(keys.SUMMARIES, names) if names else []
        return {name: AppSummary.model_validate_json(text) for name, text in zip(names, texts, strict=True) if text}

    def paths_in(self, repository: str, names: Iterable[str]) -> dict[str, list[str]]:
        """Each app's folders in one repository. It may be asked of ten thousand, so no model is built."""
        found, remaining, identity = {}, iter(names), cache(repository_identity)
        while batch := list(islice(remaining, 1000)):
            for name, text in zip(batch, self._redis.hmget(keys.SUMMARIES, batch), strict=True):
                sources = orjson.loads(text or "{}").get("sources", ())
                found[name] = [s["path"] for s in sources if s.get("path") and identity(s["repoURL"]) == repository]
        return found

    def show_progress(self, name: str, text: str) -> None:
        """For mid-reconcile, under the app's lock. The summary that counts is written as the lock is released."""
        if summary := self.get(name):
            counts = re.search(r"(\d+)/(\d+)$", text)
            running = summary.operation if summary.operation and summary.operation.phase == "Running" else None
            operation = (running or OperationReport(phase="Running")).changed(
                message=text, done=int(counts[1]) if counts else 0, total=int(counts[2]) if counts else 0
            )
            summary = summary.changed(operation=operation, reason=f"Syncing: {text}")
            self._redis.hset(keys.SUMMARIES, name, orjson.dumps(summary.dump()))
