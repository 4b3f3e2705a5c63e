"""Apps at rest. A poll or a fleet's refresh asks of them only whether anything has changed, a hundred to a task.

    resting                  hash: app -> Rest. A reconcile sets it, and any trigger that is news removes it.
    waiting:resting.QUEUE    sorted set: those that wait to be checked
    waiting:checking.QUEUE   sorted set: those that a worker is checking
    side-lines               set: the names of both kinds of line

A check takes no lock, since it writes nothing outside Redis. Its answer counts only if no reconcile has come between.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import orjson

from reconciler.model.reports import AppSummary, Result
from reconciler.model.requests import Request
from reconciler.store.broker import messages_in, publish
from reconciler.store.leases import LONGEST_SILENCE, for_delivery
from reconciler.store.queueing import Queueing, readable


@dataclass(frozen=True, kw_only=True)
class Claimed:
    """One app of a batch. `rest` and `summary` are JSON, or "" where Redis has lost them."""

    app: str
    noted_at: str
    asked_at: float
    rest: str
    # Of its Application, as a beat saw it last.
    version: str
    summary: str
    requests: tuple[Request, ...]


@dataclass(frozen=True, kw_only=True)
class RestingBatch:
    """Times are by Redis's clock."""

    apps: Sequence[Claimed]
    began_at: float
    clock_offset: float
    # How many apps waited, these included, and how many there are.
    waiting: int
    fleet: int


@dataclass(frozen=True)
class Unchanged:
    """What is stored and answered for an app, provided that a watch confirms so many objects."""

    objects: int
    summary: AppSummary
    answers: Iterable[tuple[Request, Result]]


class RestingApps:
    """The two ends of a check."""

    def __init__(self, queueing: Queueing, queue: str) -> None:
        self._queueing = queueing
        self._queue = queue

    def claim(self) -> RestingBatch:
        now, waiting, fleet, rows = orjson.loads(self._queueing.script("rest_claim")(args=(self._queue,)))
        apps = [
            Claimed(
                app=app,
                noted_at=noted,
                asked_at=float(asked),
                rest=rest,
                version=version,
                summary=summary,
                requests=readable(requests),
            )
            for app, noted, asked, rest, version, summary, requests in rows
        ]
        return RestingBatch(
            apps=apps, began_at=float(now), clock_offset=time.time() - float(now), waiting=waiting, fleet=fleet
        )

    def settle(self, batch: RestingBatch, unchanged: Mapping[str, Unchanged]) -> int:
        """Returns how many stay at rest. Each of the others is queued for a reconcile of its own."""
        entries = [_entry(each, unchanged.get(each.app)) for each in batch.apps]
        messages, stayed = self._queueing.script("rest_settle")(
            args=(self._queue, orjson.dumps(entries), LONGEST_SILENCE)
        )
        publish(self._queueing.celery, messages_in(messages))
        return int(stayed)


def _entry(claimed: Claimed, found: Unchanged | None) -> dict[str, object]:
    if found is None:
        return {"app": claimed.app}
    return {
        "app": claimed.app,
        "noted_at": claimed.noted_at,
        "rest": claimed.rest,
        "objects": found.objects,
        "summary": found.summary.model_dump_json(by_alias=True, exclude_defaults=True),
        "answers": for_delivery(found.answers),
    }
