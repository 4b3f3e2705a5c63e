"""Keeps a worker's memory near what it uses. Without glibc, only the collector is tuned."""

import ctypes
import gc
from contextlib import suppress

GIVE_BACK_SECONDS = 30.0
_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None)


def tune() -> None:
    gc.freeze()
    # Threads get heaps of their own, and each stays as large as it ever was. Ours take turns anyway.
    with suppress(AttributeError):
        _libc.mallopt(_M_ARENA_MAX, 1)


def give_back() -> None:
    """Return to the system what a large list or render has left free."""
    gc.collect()  # Failed calls leave cycles, and the thresholds above make a full collection rare.
    with suppress(AttributeError):
        _libc.malloc_trim(0)
