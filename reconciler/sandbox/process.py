"""Child processes that log to a file and do not outlive us."""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path

from reconciler.errors import ReconcilerError

# Asks Linux for SIGKILL when the parent dies (PR_SET_PDEATHSIG), then becomes the program, keeping its pid.
# A launcher rather than `preexec_fn`, which can deadlock in a parent that has threads.
_LAUNCHER = """
import ctypes, os, signal, sys
if sys.platform == "linux":
    ctypes.CDLL(None).prctl(1, 9)
if os.getppid() == int(sys.argv[1]):
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvp(sys.argv[2], sys.argv[2:])
"""

# -P keeps the working directory, which may hold a `workers` of its own, off the import path.
PYTHON_MODULE = (sys.executable, "-P", "-m")

_Start = Callable[[], "subprocess.Popen[bytes]"]


class StartFailed(ReconcilerError):
    """A program ended, or never became ready."""


class _Spawner:
    """Linux ties the parent-death signal to the spawning thread, so one thread that never ends spawns every child."""

    def __init__(self) -> None:
        self._requests: queue.SimpleQueue[tuple[_Start, Future[subprocess.Popen[bytes]]]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def spawn(self, start: _Start) -> "subprocess.Popen[bytes]":
        with self._lock:
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._serve, name="spawner", daemon=True)
                self._thread.start()
        child: Future[subprocess.Popen[bytes]] = Future()
        self._requests.put((start, child))
        return child.result()

    def _serve(self) -> None:
        while True:
            start, child = self._requests.get()
            try:
                child.set_result(start())
            except Exception as error:
                child.set_exception(error)


_spawner = _Spawner()


class Process:
    """A program, started at once in its own session.

    Its output is appended to `log`, or without one goes to our standard error. `env` adds to our environment.
    """

    def __init__(
        self,
        argv: Sequence[str | Path],
        log: Path | None,
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> None:
        self.log = log
        self._name = log.stem if log else Path(argv[0]).name
        if log:
            log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") if log else contextlib.nullcontext(sys.__stderr__) as output:
            self._child = _spawner.spawn(
                lambda: subprocess.Popen(
                    [sys.executable, "-I", "-S", "-c", _LAUNCHER, str(os.getpid()), *map(str, argv)],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    env={**os.environ, **(env or {})},
                    cwd=cwd,
                    start_new_session=True,
                )
            )
        self.pid = self._child.pid
        self._stopped = False

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def exit_code(self) -> int | None:
        return self._child.poll()

    @property
    def running(self) -> bool:
        return self.exit_code is None

    def tail(self, lines: int = 20) -> str:
        if not self.log:
            return ""
        with self.log.open("rb") as file:
            file.seek(max(0, self.log.stat().st_size - 16_384))
            return "\n".join(file.read().decode(errors="replace").splitlines()[-lines:])

    def wait_ready(self, ready: Callable[[], object], timeout: float = 120) -> None:
        deadline = time.monotonic() + timeout
        while not ready():
            if not self.running:
                raise StartFailed(f"{self._name} ended with code {self.exit_code}:\n{self.tail()}")
            if time.monotonic() > deadline:
                raise StartFailed(f"{self._name} was not ready after {timeout:g}s:\n{self.tail()}")
            time.sleep(0.05)

    def terminate(self) -> None:
        """Ask it to end, without waiting."""
        self._child.terminate()

    def wait(self, timeout: float) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(timeout)
        return self.exit_code

    def stop(self, grace: float = 5) -> None:
        """Ask it to end, and insist after `grace` seconds."""
        self.terminate()
        self.wait(grace)
        self.kill()

    def kill(self) -> None:
        """End it at once, with whatever it started."""
        if not self._stopped:
            self._stopped = True
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        self._child.wait()
