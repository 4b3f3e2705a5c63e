"""`reconciler demo --once` is the first thing that a new user runs."""

from reconciler.sandbox.ports import free_port
from reconciler.sandbox.process import PYTHON_MODULE, Process
from tests.support.process_tree import alive, descendants


def test_the_tour_passes_and_leaves_nothing_behind(tools, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    port = free_port()
    argv = [*PYTHON_MODULE, "reconciler", "demo", "--once", f"--flower-port={port}"]
    with Process(argv, tmp_path / "demo.log", env={"TMPDIR": str(scratch)}, cwd=tmp_path) as demo:
        demo.wait_ready(lambda: "\n2/" in demo.log.read_text(), timeout=240)
        started = descendants(demo.pid)
        assert demo.wait(240) == 0, demo.tail(100)

    output = demo.log.read_text()
    assert f"http://127.0.0.1:{port}" in output
    assert "ok: storefront is back at 3 replicas" in output
    assert "ok: checkout still has 7 replicas" in output
    assert "ok: the banner ConfigMap is pruned" in output
    for program in ("etcd", "kube-apiserver", "kube-controller-manager", "redis-server", "beat", "worker", "flower"):
        assert any(program in command for command in started.values())
    assert {"watcher", "webhook"} <= {word for command in started.values() for word in command.split()}
    assert {command for pid, command in started.items() if alive(pid)} == set()
    assert list(scratch.iterdir()) == []
