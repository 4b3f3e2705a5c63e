"""Removes the mirrors of repositories that no app has used for a long time."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

KEEP_SECONDS = 30 * 24 * 3600
_INTERVAL_SECONDS = 3600


class Janitor:
    """A mirror's last use is the time of its directory, which every process refreshes once an hour."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._noted: dict[Path, float] = {}
        self._swept = 0.0

    def note_use(self, directory: Path, now: float) -> None:
        if now - self._noted.get(directory, 0) < _INTERVAL_SECONDS:
            return
        self._noted[directory] = now
        with suppress(OSError):
            os.utime(directory, (now, now))
        if now - self._swept >= _INTERVAL_SECONDS:
            self._swept = now
            self._sweep(now)

    def _sweep(self, now: float) -> None:
        with suppress(OSError):
            for directory in self._root.iterdir():
                if now - directory.stat().st_mtime > KEEP_SECONDS:
                    shutil.rmtree(directory, ignore_errors=True)
