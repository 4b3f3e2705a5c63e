"""Many calls at once: those of which some may hang, and one task's calls to its cluster."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from queue import Empty, SimpleQueue
from typing import TypeVar

T = TypeVar("T")
Item = TypeVar("Item")

_AT_ONCE = 16
# Threads pay only where calls wait, so none is started until they have for this long.
WAITED_SECONDS = 0.01

_width: ContextVar[Callable[[], int]] = ContextVar("width", default=lambda: 1)


def within(seconds: float, calls: Sequence[Callable[[], T]]) -> list[T | None]:
    """None for each that has not returned by then. It goes on in a daemon thread, and so delays no exit."""
    results: list[T | None] = [None] * len(calls)
    waiting: SimpleQueue[int] = SimpleQueue()
    for index in range(len(calls)):
        waiting.put(index)
    deadline = time.monotonic() + seconds

    def work() -> None:
        with suppress(Empty):
            while time.monotonic() < deadline:
                index = waiting.get_nowait()
                results[index] = calls[index]()

    threads = [threading.Thread(target=work, daemon=True) for _ in calls[:_AT_ONCE]]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    return list(results)


@contextmanager
def widened(width: Callable[[], int]) -> Iterator[None]:
    """Within this, `side_by_side` may make so many calls at once. Elsewhere it makes one at a time."""
    outer = _width.set(width)
    try:
        yield
    finally:
        _width.reset(outer)


def side_by_side(
    work: Callable[[Item], T], items: Sequence[Item], progress: Callable[[int], None] = lambda begun: None
) -> list[T]:
    """The results, in order. After a failure no more are begun, and the earliest is raised once all have ended.

    `progress` is called only on the caller's thread.
    """
    results: dict[int, T] = {}
    failures: dict[int, BaseException] = {}
    # Taking the next of a range is atomic.
    indexes, helpers = iter(range(len(items))), list[threading.Thread]()

    def run(before: Callable[[int], None]) -> None:
        while not failures and (index := next(indexes, None)) is not None:
            try:
                before(index)
                results[index] = work(items[index])
            except BaseException as error:
                failures[index] = error

    def call_for_help(index: int) -> None:
        progress(index + 1)
        if index and not helpers and _waited() - waited_before >= WAITED_SECONDS:
            for _ in range(min(_width.get()(), len(items) - index) - 1):
                helper = threading.Thread(target=copy_context().run, args=(run, lambda _: None), daemon=True)
                helper.start()
                helpers.append(helper)

    waited_before = _waited()
    run(call_for_help)
    for helper in helpers:
        helper.join()
    if failures:
        try:
            raise failures[min(failures)]
        finally:
            failures.clear()  # Its traceback holds this frame, and the cycle would keep every manifest alive.
    return [results[index] for index in range(len(items))]


def _waited() -> float:
    return time.monotonic() - time.thread_time()
