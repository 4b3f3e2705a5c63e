"""Runs jq expressions in helper processes, because a running expression cannot be stopped from inside ours."""

import atexit
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import orjson

from reconciler.diff.paths import child
from reconciler.errors import InputError, TimedOut
from reconciler.model.objects import FieldPath, Manifest

MAX_HELPERS = 4
MAX_EXPRESSION_CHARS = 10_000
WALL_SECONDS = 20.0


class _Helper:
    def __init__(self) -> None:
        program = Path(__file__).with_name("jq_helper.py")
        self._process = subprocess.Popen(
            [sys.executable, "-I", str(program), *(os.path.abspath(entry) for entry in sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={},
            cwd="/",
            bufsize=0,
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        os.set_blocking(self._input.fileno(), False)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: bytes) -> bytes:
        """The answer, or nothing when the helper died."""
        deadline = time.monotonic() + WALL_SECONDS
        unsent, answer = memoryview(request), bytearray()
        while unsent:
            _wait(self._input.fileno(), select.POLLOUT, deadline)
            try:
                unsent = unsent[self._input.write(unsent) or 0 :]
            except BrokenPipeError:
                return b""
        while not answer.endswith(b"\n"):
            _wait(self._output.fileno(), select.POLLIN, deadline)
            if not (chunk := self._output.read(1 << 16)):
                return b""
            answer += chunk
        return bytes(answer)

    def stop(self) -> int:
        self._process.kill()
        self._input.close()
        self._output.close()
        return self._process.wait()


def _wait(descriptor: int, event: int, deadline: float) -> None:
    poller = select.poll()
    poller.register(descriptor, event)
    if not poller.poll(max(0.0, deadline - time.monotonic()) * 1000):
        raise TimedOut(f"the jq helper did not answer within {WALL_SECONDS:.0f} s")


_idle: list[_Helper] = []
_lock = threading.Lock()
_slots = threading.BoundedSemaphore(MAX_HELPERS)


def jq_paths(expression: str, documents: Sequence[Manifest]) -> list[list[FieldPath]]:
    """For each document, the paths that the expression selects. An error never quotes a document."""
    if len(expression) > MAX_EXPRESSION_CHARS:
        answer = {"error": f"is longer than {MAX_EXPRESSION_CHARS} characters"}
    else:
        with _slots:
            answer = _ask(orjson.dumps({"expression": expression, "documents": documents}) + b"\n")
    if "error" in answer:
        raise InputError(f"ignoreDifferences: the jq expression {expression[:200]!r} {answer['error']}")
    return [
        [path for steps in found for path in _plain(list(steps), document)]
        for found, document in zip(answer["paths"], documents, strict=True)
    ]


def _ask(request: bytes) -> dict[str, Any]:
    helper = _take()
    try:
        line = helper.ask(request)
    except BaseException:
        helper.stop()
        raise
    if not line:
        overran = helper.stop() == -signal.SIGPROF
        return {"error": "did not finish within 1 s" if overran else "ran out of memory or crashed jq"}
    with _lock:
        _idle.append(helper)
    answer: dict[str, Any] = orjson.loads(line)
    return answer


def _take() -> _Helper:
    with _lock:
        while _idle:
            if (helper := _idle.pop()).alive:
                return helper
            helper.stop()
    return _Helper()


def _plain(steps: list[Any], value: Any, path: FieldPath = ()) -> Iterator[FieldPath]:
    """jq's paths may count from a list's end and hold slices."""
    if not steps:
        yield path
        return
    step, rest = steps[0], steps[1:]
    places = range(len(value) if isinstance(value, list) else 0)
    while isinstance(step, dict):
        start, end = (int(step[side]) if isinstance(step.get(side), int | float) else None for side in ("start", "end"))
        places = places[start:end]
        if not rest:
            yield from ((*path, index) for index in places)
            return
        step, rest = rest[0], rest[1:]
    if isinstance(step, int | float) and -len(places) <= step < len(places):
        step = places[int(step)]
    elif not isinstance(step, str):
        return
    yield from _plain(rest, child(value, step), (*path, step))


@atexit.register
def _stop_idle_helpers() -> None:
    with _lock:
        while _idle:
            _idle.pop().stop()
