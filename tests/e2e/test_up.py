"""`reconciler up` runs every role, keeps them running, and ends them all."""

import os
import signal
import stat

from reconciler.cluster.install import install
from reconciler.sandbox.process import PYTHON_MODULE, Process
from tests.support.local_run import deploy_greeting, environment, run, up_command, wait_until_up
from tests.support.manifests import config_map
from tests.support.process_tree import alive, descendants

RECONCILER = [*PYTHON_MODULE, "reconciler"]


def test_up_outlives_crashes_and_ctrl_c_ends_it(control_plane, cluster, kubectl, namespace, repo, tools, tmp_path):
    install(cluster, namespace)
    env = environment(control_plane, namespace, tmp_path / "cache", tools)
    announcement = tmp_path / "cache" / "redis-url"
    with Process(up_command(RECONCILER), tmp_path / "up.log", env=env, cwd=tmp_path) as up:
        wait_until_up(up)
        assert stat.S_IMODE(announcement.stat().st_mode) == 0o600
        victims = [
            pid for pid, line in descendants(up.pid).items() if "reconciler worker" in line or "redis-server" in line
        ]
        assert len(victims) == 2
        for pid in victims:
            os.kill(pid, signal.SIGKILL)

        code, output = run(up_command(RECONCILER), env, tmp_path)
        assert (code, "another `reconciler up`" in output) == (2, True), output
        deploy_greeting(kubectl, repo, namespace)
        code, output = run([*RECONCILER, "app", "sync", "greeting"], env, tmp_path)
        assert code == 0, output

        started = descendants(up.pid)
        os.kill(up.pid, signal.SIGINT)
        assert up.wait(60) == 0, up.tail()
    assert [command for pid, command in started.items() if alive(pid)] == []
    assert not announcement.exists()


def test_celerys_own_command_starts_the_same_roles(new_stack, repo):
    stack = new_stack()
    for role in ("worker", "beat"):
        log = stack.workdir / f"celery-{role}.log"
        stack.processes.append(Process([*PYTHON_MODULE, "celery", "-A", "workers", role], log, env=stack.env))
    repo.commit({"app/a.yaml": config_map("a")})
    stack.add_app(repo, automated={}).wait("Synced", "Healthy")
