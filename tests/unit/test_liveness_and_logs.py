"""When a role counts as wedged, and what a log line may hold."""

import json
import subprocess
import sys

import pytest

from workers.vitals import Vitals


@pytest.mark.parametrize(
    ("facts", "alive", "not_ready"),
    [
        pytest.param({}, True, "", id="working"),
        pytest.param({"loop_age": None}, True, "starting", id="starting"),
        pytest.param({"loop_age": 60}, True, "has looked for no work in 60s", id="slow"),
        pytest.param({"loop_age": 200}, False, "has looked for no work in 200s", id="wedged"),
        pytest.param({"loop_age": 200, "redis_problem": "no"}, True, "cannot reach Redis: no", id="redis-down"),
        pytest.param({"loop_age": 200, "redis_good_for": 5}, True, "has looked for no work in 200s", id="redis-back"),
        pytest.param({"full_for": 600}, True, "", id="busy"),
        pytest.param({"full_for": 2000}, False, "", id="every-slot-deadlocked"),
        pytest.param({"loop_age": 200, "stopping": True}, True, "shutting down", id="finishing-its-tasks"),
    ],
)
def test_only_a_wedged_role_is_restarted(facts, alive, not_ready):
    vitals = Vitals(**{"loop_age": 1, "redis_good_for": 9999, **facts})
    assert (vitals.is_alive(120), vitals.why_not_ready()) == (alive, not_ready)


def test_every_line_is_json_without_a_urls_credentials():
    code = """
import logging, structlog, threading, warnings
from reconciler import logs
logs.configure()
url = "redis://:hunter2@cache/0?password=hunter2"
structlog.get_logger().info("nested", urls=[{"url": url}], error=OSError(url), mail="a@b")
logging.getLogger("library").warning("one\\n%s", url)
warnings.warn(url)
def fail():
    raise OSError(url)
threading.Thread(target=fail).start()
"""
    log = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr
    lines = [json.loads(line) for line in log.splitlines()]
    assert [line["level"] for line in lines] == ["info", "warning", "warning", "error"]
    assert lines[0]["mail"] == "a@b"
    assert all("redis://cache/0" in str(line) for line in lines)
    assert "hunter2" not in log
