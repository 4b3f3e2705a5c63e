"""Keeps a directory of mirrors or archives within bounds, by removing those that were used least recently."""

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

KEEP_SECONDS = 30 * 24 * 3600
MAX_BYTES = 10 * 10**9
# Whatever was used this recently may be in use now, by any process.
BUSY_SECONDS = 900
_NOTE_SECONDS = 60
_SWEEP_SECONDS = 300


class Janitor:
    """An item's last use is the time of its directory, which every process refreshes once a minute."""

    def __init__(self, root: Path, max_bytes: int = MAX_BYTES) -> None:
        self._root = root
        self._max_bytes = max_bytes
        self._noted: dict[Path, float] = {}
        self._swept = 0.0

    def note_use(self, directory: Path, now: float) -> None:
        if now - self._noted.get(directory, 0) < _NOTE_SECONDS:
            return
        self._noted[directory] = now
        with suppress(OSError):
            os.utime(directory, (now, now))
        if now - self._swept >= _SWEEP_SECONDS:
            self._swept = now
            self._noted = {directory: now}
            with suppress(OSError):
                self._sweep(now)

    def _sweep(self, now: float) -> None:
        room = self._max_bytes
        for used, directory in sorted(((each.stat().st_mtime, each) for each in self._root.iterdir()), reverse=True):
            room -= measure(directory)[1]
            if now - used > KEEP_SECONDS or (room < 0 and now - directory.stat().st_mtime > BUSY_SECONDS):
                discard(directory)


def measure(directory: Path) -> tuple[int, int]:
    """How many files are under a directory, and their size."""
    count = size = 0
    for parent, _, names in os.walk(directory):
        for name in names:
            with suppress(OSError):
                size += os.lstat(os.path.join(parent, name)).st_size
                count += 1
    return count, size


def discard(directory: Path) -> None:
    """It goes all at once, so that nobody takes what is left for the whole."""
    doomed = directory.with_name(f".old-{uuid.uuid4().hex}")
    with suppress(FileNotFoundError):
        directory.rename(doomed)
    shutil.rmtree(doomed, ignore_errors=True)
