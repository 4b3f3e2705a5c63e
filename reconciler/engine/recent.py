"""Shares one read between tasks, without ever showing a task something older than its own trigger."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from reconciler.errors import ReconcilerError

T = TypeVar("T")


class Recent(Generic[T]):
    """A value that is read again when too old. A failure is shared too, so that an outage costs one timeout."""

    def __init__(self, read: Callable[[], T], max_age: float) -> None:
        self._read = read
        self._max_age = max_age
        self._lock = threading.Lock()
        self._last: tuple[float, float, T | ReconcilerError] | None = None

    def get(self, not_before: float) -> T:
        """The result of a read that began no earlier than `not_before`."""
        last = self._usable(not_before)
        if last is None:
            with self._lock:
                last = self._usable(not_before) or self._refresh()
        if isinstance(last[2], ReconcilerError):
            raise last[2].with_traceback(None)
        return last[2]

    def _usable(self, not_before: float) -> tuple[float, float, T | ReconcilerError] | None:
        last = self._last
        if last is None or time.time() - last[1] > self._max_age:
            return None
        began, ended, value = last
        return last if (ended if isinstance(value, ReconcilerError) else began) >= not_before else None

    def _refresh(self) -> tuple[float, float, T | ReconcilerError]:
        began = time.time()
        try:
            value: T | ReconcilerError = self._read()
        except ReconcilerError as error:
            value = error
        self._last = (began, time.time(), value)
        return self._last
