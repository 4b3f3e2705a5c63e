"""Puts apps on the Celery queues, each at most once.

What was asked of an app is kept beside it in Redis. The Celery message is only a doorbell, so a duplicate costs nothing
and a lost one can be sent again.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import orjson
from propcache import cached_property
from pydantic import ValidationError

from reconciler.model.requests import Request
from reconciler.store import keys
from reconciler.store.broker import Lane, celery_app, messages_in, publish
from reconciler.store.connection import Redis, script

BATCH = 500
MOST_URGENT_REFRESHES = 50
LOST_AFTER_SECONDS = 5
LONGEST_BATCH_SECONDS = 30
# Deferred apps wait until no request or event has been queued for so long, but no longer than the second figure.
LULL_SECONDS, LONGEST_DEFERRAL_SECONDS = 1.0, 10.0


@dataclass(frozen=True)
class Trigger:
    """One reason to reconcile an app, with how urgent it is and how fresh its inputs must be."""

    reason: str
    lane: Lane = Lane.EVENTS
    # How many seconds old a ref lookup may be. None keeps the revision last compared.
    ref_age: float | None = None
    hard: bool = False

    def fields(self) -> dict[str, Any]:
        age = {} if self.ref_age is None else {"ref_age": self.ref_age}
        return {"lane": int(self.lane), "reason": self.reason, "hard": self.hard, **age}


@dataclass(frozen=True)
class Backlog:
    """How many messages wait in one queue, and for how long the oldest has."""

    queue: str
    depth: int
    oldest_seconds: float


class Queueing:
    """Runs the Lua scripts that change what is queued, and publishes the Celery messages that they return."""

    def __init__(self, redis: Redis, redis_url: str) -> None:
        self._redis = redis
        self._url = redis_url
        self._scripts: dict[str, Any] = {}

    @cached_property
    def celery(self) -> Any:
        return celery_app(self._url)

    def trigger(self, apps: Iterable[str], trigger: Trigger) -> int:
        """Ask for one more reconcile of each app. Returns how many were not queued already."""
        return self.run_in_batches("trigger", ({"app": app, **trigger.fields()} for app in apps))

    def defer(self, apps: Iterable[str], *, ref_age: float, head_start: float = 0) -> None:
        """Have many apps look for a new commit once nothing more urgent is going on.

        Queued at once, they would compete with the apps that the commit changed, and any that were then asked for by
        name would be reconciled twice. `head_start` is in seconds, and puts these apps before others.
        """
        self.run_in_batches("defer", apps, ref_age, head_start)

    def submit(self, requests: Iterable[tuple[str, Request]]) -> None:
        asked = list(requests)
        # An app waits in one queue only. Among the requests, a fleet's refresh would hold up each of its apps' heals.
        routine = len(asked) > MOST_URGENT_REFRESHES and all(request.action == "refresh" for _, request in asked)
        lane = Lane.POLLS if routine else Lane.REQUESTS
        self.run_in_batches("trigger", (_entry(app, request, lane) for app, request in asked))

    def requests(self, app: str) -> tuple[Request, ...]:
        """Those that have not been answered, oldest first."""
        return readable(self._redis.hvals(keys.requests(app)))

    def recover(self) -> int:
        """Wake apps whose timer is due, whose worker died or whose message was lost, and deferred ones."""
        deferral = LULL_SECONDS, LONGEST_DEFERRAL_SECONDS
        return self.run("recover", BATCH, LOST_AFTER_SECONDS, LONGEST_BATCH_SECONDS, *deferral)

    def run(self, name: str, *args: object) -> int:
        """Run a script that returns messages, and publish them."""
        messages = messages_in(self.script(name)(args=args))
        publish(self.celery, messages)
        return len(messages)

    def run_in_batches(self, name: str, entries: Iterable[object], *args: object) -> int:
        remaining = iter(entries)
        sent = 0
        while batch := list(islice(remaining, BATCH)):
            sent += self.run(name, orjson.dumps(batch), *args)
        return sent

    def script(self, name: str) -> Any:
        if name not in self._scripts:
            self._scripts[name] = script(self._redis, name)
        return self._scripts[name]

    def pool_of(self, app: str) -> str:
        return self._redis.hget(keys.POOLS, app) or ""

    def backlogs(self) -> list[Backlog]:
        queues = sorted(self._redis.smembers(keys.QUEUES))
        pipeline = self._redis.pipeline(transaction=False).time()
        for queue in queues:
            pipeline.zcard(keys.waiting(queue)).zrange(keys.waiting(queue), 0, 0, withscores=True)
        (seconds, micros), *replies = pipeline.execute()
        return [
            Backlog(queue, depth, max(0.0, seconds + micros / 1e6 - oldest[0][1]) if oldest else 0.0)
            for queue, depth, oldest in zip(queues, replies[::2], replies[1::2], strict=True)
        ]


def readable(texts: Iterable[str]) -> tuple[Request, ...]:
    requests = []
    for text in texts:
        with suppress(ValidationError):
            requests.append(Request.model_validate_json(text))
    return tuple(sorted(requests, key=lambda request: request.at))


def _entry(app: str, request: Request, lane: Lane) -> dict[str, Any]:
    action = request.awaits if request.action == "await" else request.action
    reason = f"{'hard ' if request.hard else ''}{action} requested{f' by {request.by}' if request.by else ''}"
    trigger = Trigger(reason, lane, ref_age=0, hard=request.hard)
    return {"app": app, "id": request.id, "request": orjson.dumps(request.dump()).decode(), **trigger.fields()}
