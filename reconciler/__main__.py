"""Where the process begins and ends, as `reconciler` and as `python -m reconciler`."""

import atexit
import os
import sys
import threading
from contextlib import suppress


def run() -> None:
    codes: list[int] = []
    atexit.register(_leave_threads_behind, codes)  # Before any import registers another, so that it runs last.
    from reconciler.cli.main import main

    try:
        main()
    except SystemExit as ending:
        if isinstance(code := ending.code or 0, int):
            codes.append(code)
        raise


def _leave_threads_behind(codes: list[int]) -> None:
    """A background thread that is inside OpenSSL while the process unloads it would turn the exit into a crash."""
    if codes and threading.active_count() > 1:
        for stream in filter(None, (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(codes[0])


if __name__ == "__main__":
    run()
