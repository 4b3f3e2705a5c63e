"""What `up` and `demo` start stays running while they do, and not a moment longer."""

import io
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from rich.console import Console

from reconciler.errors import InputError, Unreachable
from reconciler.sandbox.demo import run_tour
from reconciler.sandbox.ports import free_port
from reconciler.sandbox.process import Process, StartFailed
from reconciler.sandbox.roles import choose_flower_port
from reconciler.sandbox.supervisor import Supervisor
from reconciler.sandbox.terminal import StepFailed, Terminal
from reconciler.sandbox.tools import ensure_packages, ensure_redis, ensure_tools
from reconciler.sandbox.tour import Step
from tests.support.process_tree import alive, descendants
from tests.support.waiting import wait_until


def wait_for_sleeper(parent):
    return wait_until(lambda: [pid for pid, line in descendants(parent.pid).items() if line == "sleep 600"])[0]


def test_a_child_dies_with_a_parent_that_is_killed(tmp_path):
    script = "from reconciler.sandbox.process import Process; Process(['sleep', '600'], None).wait(600)"
    with Process([sys.executable, "-c", script], tmp_path / "parent.log") as parent:
        child = wait_for_sleeper(parent)
        parent.kill()
        wait_until(lambda: not alive(child))


def test_a_child_outlives_the_thread_that_asked_for_it(tmp_path):
    def start():
        child = Process(["sh", "-c", "echo started; exec sleep 600"], tmp_path / "child.log")
        child.wait_ready(child.tail)
        return child

    with ThreadPoolExecutor() as pool:
        started = pool.submit(start)
    with started.result() as child:
        assert child.wait(0.2) is None


def test_stopping_ends_a_child_that_refuses_and_what_it_started(tmp_path):
    with Process(["sh", "-c", "trap '' TERM; sleep 600 & wait"], tmp_path / "child.log") as child:
        grandchild = wait_for_sleeper(child)
        child.stop(grace=0.1)
        assert child.exit_code == -9
        wait_until(lambda: not alive(grandchild))


def test_a_failed_start_quotes_the_log(tmp_path):
    with pytest.raises(StartFailed, match="server ended with code 3:\nbad flag"):
        Process(["sh", "-c", "echo bad flag; exit 3"], tmp_path / "server.log").wait_ready(lambda: False)


def test_a_crashed_process_is_reported_and_started_again():
    reports = []
    with Supervisor({"beat": lambda: Process(["sleep", "600"], None)}, reports.append) as supervisor:
        first = supervisor.process("beat")
        first.kill()
        wait_until(lambda: supervisor.process("beat") is not first)
        assert supervisor.process("beat").running
    assert reports == ["beat ended with code -9; starting it again in 1s"]
    assert not supervisor.process("beat").running


def test_a_port_in_use_is_refused():
    port = free_port()
    assert choose_flower_port(port) == port
    with socket.create_server(("127.0.0.1", port)), pytest.raises(InputError, match=f"port {port}"):
        choose_flower_port(port)


def test_installed_tools_need_no_download(tools, tools_cache, monkeypatch):
    monkeypatch.setattr("subprocess.run", None)
    assert ensure_tools(tools_cache) == ensure_redis(tools_cache) == tools


def test_an_install_that_fails_says_why_and_is_not_taken_for_done(tmp_path):
    with pytest.raises(Unreachable, match=r"redis-server=>< from conda-forge: .*(parse|version|invalid)"):
        ensure_packages(tmp_path, "broken", ["redis-server=><"])
    assert not list(tmp_path.rglob(".complete"))


def test_a_failed_step_ends_the_tour_and_shows_the_logs(tmp_path):
    (tmp_path / "beat.log").write_text("out of luck")
    output = io.StringIO()
    terminal = Terminal(console=Console(file=output), cluster=None, repo=tmp_path, env={})
    steps = [Step("Breaks", lambda terminal: terminal.show("false")), Step("Never reached", lambda terminal: None)]
    with pytest.raises(StepFailed, match=r"step 1 \(Breaks\) failed: `false` ended with code 1") as failure:
        run_tour(terminal, steps, tmp_path)
    assert failure.value.exit_code == 1
    assert "out of luck" in output.getvalue()
    assert "Never reached" not in output.getvalue()
