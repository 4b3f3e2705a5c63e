"""Has threads check and send their writes one at a time, and wait for the answers together.

Otherwise a process that froze would wake with a write in each thread, all of them checked long ago.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class _Place(threading.local):
    """This thread's way to be admitted, and the lock that it holds until its request has left."""

    admit: Callable[[], None] | None = None
    held: "threading.Lock | None" = None


_place = _Place()


class SingleFile:
    """`check` raises if no write may be sent any more."""

    def __init__(self, check: Callable[[], None]) -> None:
        self._check = check
        self._lock = threading.Lock()

    @contextmanager
    def joined(self) -> Iterator[Callable[[], None]]:
        """Gives what to call just before each write."""
        _place.admit = self._admit
        try:
            yield self._admit
        finally:
            _place.admit = None
            has_left()

    def _admit(self) -> None:
        if _place.held is None:
            self._lock.acquire()
            _place.held = self._lock
        self._check()


def has_left() -> None:
    if lock := _place.held:
        _place.held = None
        lock.release()


def admit_again() -> None:
    """Before a write is sent once more."""
    if _place.admit:
        _place.admit()
