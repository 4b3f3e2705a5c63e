"""The lock that keeps two reconciles of one app apart: a lease with an owner token."""

import os
import threading
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import orjson

from reconciler.errors import LeaseLost
from reconciler.model.reports import AppSummary, Result
from reconciler.model.requests import Request
from reconciler.model.rest import Rest
from reconciler.store.broker import Lane
from reconciler.store.connection import REDIS_ERRORS
from reconciler.store.queueing import Queueing, readable

# A watcher reports several times a second. One that has not for this long is not believed, though its lease may last.
LONGEST_SILENCE = 5


@dataclass(frozen=True, kw_only=True)
class Triggers:
    """All that was pending for an app when its lock was taken. Times are by Redis's clock."""

    app: str
    token: str
    began_at: float
    clock_offset: float
    lane: Lane
    reason: str
    # When the last trigger came, the last that asked for a ref lookup, and the last that asked for a hard check.
    noted_at: float
    asked_at: float
    hard_at: float
    # What the last reconcile left for this one, as JSON: an app's `ComparisonCache`, or a set's `SetMemo`.
    memo: str
    requests: tuple[Request, ...]
    # The cluster on which its objects are watched, and by id the versions of those that are as last seen.
    watched_on: str = ""
    confirmed: Mapping[str, str] = field(default_factory=dict)

    def local_time(self, redis_time: float) -> float:
        return redis_time + self.clock_offset

    def now(self) -> float:
        """Redis's time, the same on every worker."""
        return time.time() - self.clock_offset


@dataclass(frozen=True)
class Wake:
    """A timer: reconcile the app again in so many seconds, for this reason."""

    seconds: float
    reason: str


@dataclass(kw_only=True)
class Outcome:
    """What a reconcile leaves in Redis."""

    text: str
    summary: AppSummary | None = None
    memo: str = ""
    answers: Sequence[tuple[Request, Result]] = field(default_factory=list)
    # Requests that stay queued in this new form, answered or not.
    kept: Sequence[Request] = ()
    wake: Wake | None = None
    gone: bool = False
    # Whether to wake the apps and sets that wait for this one.
    changed: bool = False
    # Set if nothing is left to do until something changes.
    rest: Rest | None = None


def for_delivery(answers: Iterable[tuple[Request, Result]]) -> list[dict[str, str]]:
    return [
        {"id": request.id, "reply_to": request.reply_to, "body": result.model_dump_json(by_alias=True)}
        for request, result in answers
    ]


class Leases:
    """The leases that this process holds. One thread renews them all."""

    def __init__(self, queueing: Queueing, seconds: float) -> None:
        self._queueing = queueing
        self._seconds = seconds
        self._held: dict[str, Triggers] = {}
        self._renewer: threading.Thread | None = None
        self._starting = threading.Lock()

    def begin(self, app: str, *, direct_reason: str = "", queued_at: str = "") -> Triggers | Literal["busy", "idle"]:
        """Take the lock. `direct_reason` stands for a trigger that did not go through Queueing.

        `queued_at` is that of the message which started the task.
        """
        token = f"{os.getpid()}-{uuid.uuid4().hex}"  # The pid lets an operator find who holds a lock.
        args = (app, token, self._seconds, direct_reason, queued_at, LONGEST_SILENCE)
        reply = self._queueing.script("begin")(args=args)
        if reply[0] != "taken":
            return "busy" if reply[0] == "busy" else "idle"
        _, now, lane, reason, noted_at, asked_at, hard_at, memo, requests, watched_on, confirmed = reply
        triggers = self._held[token] = Triggers(
            app=app,
            token=token,
            began_at=float(now),
            # Read after Redis's clock, so that a converted time is never too early.
            clock_offset=time.time() - float(now),
            lane=Lane(int(lane)),
            reason=reason,
            noted_at=float(noted_at),
            asked_at=float(asked_at),
            hard_at=float(hard_at),
            memo=memo,
            requests=readable(requests),
            watched_on=watched_on,
            confirmed=dict(zip(confirmed[::2], confirmed[1::2], strict=True)),
        )
        self._keep_renewing()
        return triggers

    def check(self, triggers: Triggers) -> float:
        """Call before each write. Asks Redis, since a wiped Redis would give the lock to another worker at once.

        Returns when the app was last asked for, which may be after the lock was taken.
        """
        try:
            noted_at = self._renew(triggers.app, triggers.token)
        except REDIS_ERRORS:
            raise LeaseLost(f"stopped: Redis cannot confirm the lock on {triggers.app}") from None
        if noted_at is None:
            raise LeaseLost(f"stopped: the lock on {triggers.app} was lost")
        return noted_at

    def finish(self, triggers: Triggers, outcome: Outcome) -> None:
        self.abandon(triggers)
        kept = {request.id: orjson.dumps(request.dump()).decode() for request in outcome.kept}
        answers = for_delivery(outcome.answers)
        done: dict[str, object] = {"answers": answers, "kept": kept, "gone": outcome.gone, "changed": outcome.changed}
        if outcome.rest:
            done["rest"] = outcome.rest.model_dump_json(by_alias=True, exclude_defaults=True)
        if outcome.wake:
            done |= {
                "wake_in": max(outcome.wake.seconds, 0),
                "wake_reason": outcome.wake.reason,
                "lane": int(triggers.lane),
            }
        summary = orjson.dumps(outcome.summary.dump()) if outcome.summary else ""
        memo = "" if outcome.memo == triggers.memo else outcome.memo
        self._queueing.run("finish", triggers.app, triggers.token, orjson.dumps(done), summary, memo)

    def hand_back_all(self) -> None:
        """Queue every app again at once, with its requests. Its task finds the lease lost before its next write."""
        for triggers in list(self._held.values()):
            self.finish(triggers, Outcome(text="handed back", wake=Wake(0, triggers.reason)))

    def abandon(self, triggers: Triggers) -> None:
        """Stop renewing. If the lock is not released, the app is picked up when the lease ends."""
        self._held.pop(triggers.token, None)

    def _renew(self, app: str, token: str) -> float | None:
        noted_at = self._queueing.script("renew")(args=(app, token, self._seconds))
        return None if noted_at is None else float(noted_at)

    def _keep_renewing(self) -> None:
        with self._starting:
            if self._renewer is None or not self._renewer.is_alive():
                self._renewer = threading.Thread(target=self._renew_forever, name="lease-renewer", daemon=True)
                self._renewer.start()

    def _renew_forever(self) -> None:
        while True:
            time.sleep(self._seconds / 4)
            for triggers in list(self._held.values()):
                with suppress(*REDIS_ERRORS):
                    self._renew(triggers.app, triggers.token)
