"""Keeps blocking calls off Tornado's loop, and lets every open tab share their answers."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from reconciler.errors import ReconcilerError, Unreachable

T = TypeVar("T")

MAX_CALLS = 64
RETRY_SECONDS = 1.0
LONGEST_REST_SECONDS = 5.0

_slots = threading.BoundedSemaphore(MAX_CALLS)


async def off_loop(call: Callable[[], T]) -> T:
    """In a daemon thread, unlike an executor's: a question that nobody answers must not delay Flower's exit."""
    if not _slots.acquire(blocking=False):
        raise Unreachable("too many requests are waiting for workers; try again shortly")
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)
        finally:
            _slots.release()

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


@dataclass(frozen=True)
class Answer(Generic[T]):
    """The last value that came, when it was asked for, and the error if a later try failed."""

    value: T | None = None
    at: float = 0
    error: ReconcilerError | None = None


class Shared(Generic[T]):
    """One call at a time, however many ask. For use on the loop only."""

    def __init__(self, call: Callable[[], T], *, patience: float = 1.0) -> None:
        self.answer: Answer[T] = Answer()
        self._call = call
        self._patience = patience
        self._running: asyncio.Task[None] | None = None
        self._version: object = None
        self._started = self._ended = -1e9  # Long ago.

    async def get(self, max_age: float, version: object = None) -> Answer[T]:
        """Calls again after `max_age`, or for a new `version`. If that is slow, gives the previous answer meanwhile."""
        if not self._running and self._is_due(max_age, version):
            self._started, self._version = time.monotonic(), version
            self._running = asyncio.create_task(self._renew())
        if self._running and (left := self._started + self._patience - time.monotonic()) > 0:
            await asyncio.wait([self._running], timeout=left)
        return self.answer

    def _is_due(self, max_age: float, version: object) -> bool:
        wanted = RETRY_SECONDS if self.answer.error else max_age if version == self._version else 0
        # A costly call rests for longer, so that open tabs cannot keep a core or a worker busy.
        rest = min(3 * (self._ended - self._started), LONGEST_REST_SECONDS)
        return time.monotonic() - self._ended >= max(wanted, rest)

    async def _renew(self) -> None:
        asked_at = time.time()
        try:
            self.answer = Answer(await off_loop(self._call), asked_at)
        except ReconcilerError as error:
            self.answer = replace(self.answer, error=error)
        except Exception:
            logging.getLogger(__name__).exception("Reading for the fleet pages failed")
            self.answer = replace(self.answer, error=ReconcilerError("an unexpected error; see Flower's log"))
        finally:
            self._running, self._ended = None, time.monotonic()
