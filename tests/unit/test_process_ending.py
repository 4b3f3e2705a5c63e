"""A command ends with its own exit code, whatever its background threads are doing."""

import subprocess
import sys

import pytest

# `abort` stands for a library's own clean-up, under which a thread that still uses the library would crash.
COMMAND = """
import atexit, ctypes, sys, threading
import reconciler.cli.main
from reconciler.__main__ import run

def main():
    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](libc.abort, None, None)
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    atexit.register(print, "cleaned up", end="")
    sys.exit({code})

reconciler.cli.main.main = main
run()
"""


@pytest.mark.parametrize("code", [None, 0, 2])
def test_no_library_is_unloaded_under_a_running_thread(code, tmp_path):
    argv = [sys.executable, "-c", COMMAND.format(code=code)]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (code or 0, "cleaned up", "")
