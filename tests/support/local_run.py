"""`reconciler up`, run as a user would, and an app for it to sync."""

import subprocess

from reconciler.sandbox.ports import free_port
from reconciler.sandbox.process import Process
from tests.support.waiting import wait_until


def environment(control_plane, namespace, cache_dir, tools):
    """No Redis is named, so `up` embeds one. It finds the program in the cache."""
    cache_dir.mkdir()
    (cache_dir / "tools").symlink_to(tools.parent.parent)
    return {
        "KUBECONFIG": str(control_plane.kubeconfig),
        "RECONCILER_NAMESPACE": namespace,
        "RECONCILER_CACHE_DIR": str(cache_dir),
        "RECONCILER_REDIS_URL": "",
    }


def run(argv, env, cwd):
    """The exit code and the output of a command."""
    log = cwd / "command.log"
    log.unlink(missing_ok=True)
    with Process(argv, log, env=env, cwd=cwd) as process:
        if process.wait(240) is None:
            raise subprocess.TimeoutExpired(argv, 240, process.tail())
        return process.exit_code, log.read_text()


def up_command(reconciler):
    return [*reconciler, "up", "--workers=1", f"--flower-port={free_port()}"]


def wait_until_up(up):
    up.wait_ready(lambda: "Flower is at" in up.log.read_text())


def deploy_greeting(kubectl, repo, namespace):
    """Create an automated app named `greeting`, and wait until its ConfigMap is in the cluster."""
    greeting = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "greeting"}, "data": {"text": "hello"}}
    repo.commit({"app/greeting.yaml": greeting})
    kubectl.apply(
        {
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"name": "greeting", "namespace": namespace},
            "spec": {
                "project": "default",
                "source": {"repoURL": repo.url, "path": "app"},
                "destination": {"server": "https://kubernetes.default.svc", "namespace": namespace},
                "syncPolicy": {"automated": {}},
            },
        }
    )
    live = wait_until(lambda: kubectl.json("get", "-n", namespace, "configmap/greeting", "--ignore-not-found"), 120)
    assert live["data"] == {"text": "hello"}
