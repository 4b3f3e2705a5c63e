"""Both ways of starting Flower give the same set-up."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.flower import ROOT, celery, fetch, running_flower

COMMAND = [str(Path(sys.executable).parent / "reconciler"), "flower"]


@pytest.mark.parametrize("argv", [[*COMMAND, "--max-tasks", "50"], celery("workers", "flower")], ids=["ours", "celery"])
def test_flower_starts_with_our_pages_behind_its_sign_in(argv, redis_server, tmp_path):
    log = tmp_path / "flower.log"
    env = {"FLOWER_BASIC_AUTH": "admin:pw", "FLOWER_PORT": "tcp://127.0.0.1:5555"}
    with running_flower(argv, log, redis_server.url, **env) as url:
        assert [fetch(url + path).status for path in ("/tasks", "/tasks/datatable")] == [401, 401]
        assert b"Progress and outcome" in fetch(f"{url}/tasks", "admin:pw").data
        broker = fetch(f"{url}/broker", "admin:pw").data.decode()
    assert f"127.0.0.1:{redis_server.port}" in broker
    assert redis_server.password not in broker + log.read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Address already in use"),
        (["--basic-auth", "admin:"], "may not be empty"),
        (["--basic-auht=admin:hunter2"], "no option --basic-auht"),
        (["--max-tasks", "many"], "many"),
    ],
)
def test_a_bad_start_is_explained(flags, message, redis_server):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = subprocess.run(
            [*COMMAND, "--port", str(taken.getsockname()[1]), *flags],
            env={**os.environ, "RECONCILER_REDIS_URL": redis_server.url},
            cwd=ROOT,
            capture_output=True,
            text=True,
            timeout=120,
        )
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert "Traceback" not in done.stderr
    assert "hunter2" not in done.stderr


def test_the_celery_app_does_not_import_flower():
    code = "import sys, workers; workers.app; print({'flower', 'tornado'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"
