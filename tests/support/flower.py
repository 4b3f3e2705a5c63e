"""Starting Flower, and reading its pages without a browser."""

import sys
from contextlib import contextmanager
from pathlib import Path

import urllib3

from reconciler.sandbox.ports import free_port, is_listening
from reconciler.sandbox.process import Process

ROOT = Path(__file__).parents[2]


def celery(app, *words):
    return [sys.executable, "-m", "celery", "-A", app, *words]


@contextmanager
def running_flower(argv, log, redis_url, **env):
    """Yields its base URL."""
    port = free_port()
    with Process([*argv, f"--port={port}"], log, env={"RECONCILER_REDIS_URL": redis_url, **env}, cwd=ROOT) as process:
        process.wait_ready(lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}"
        process.kill()


def fetch(url, login=None):
    headers = urllib3.make_headers(basic_auth=login)
    return urllib3.request("GET", url, headers=headers, timeout=60, retries=False)
