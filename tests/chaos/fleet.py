"""Two API servers, Redis behind a Sentinel, a Git server that asks for a password, and every role."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

from reconciler import Client
from reconciler.cluster.api import Cluster
from reconciler.cluster.connection import Connection
from reconciler.model.objects import ObjectKey
from reconciler.sandbox.control_plane import ControlPlane
from reconciler.sandbox.ports import free_port
from reconciler.store.store import Store
from tests.chaos import audit
from tests.chaos.journal import Journal
from tests.chaos.leaks import Leaks
from tests.chaos.redis_pair import RedisPair
from tests.chaos.workload import IGNORE, LASTING, NEVER_EDITED, POLICIES, SECRET_MARKER, Workload
from tests.support.clusters import cluster_secret, encoded
from tests.support.flower import ROOT, fetch
from tests.support.manifests import config_map, namespace_object
from tests.support.repository_secrets import repository_secret
from tests.support.repository_servers import GitServer
from tests.support.secure_redis import PLANTED
from tests.support.stack import IN_CLUSTER, Stack

LEASE_SECONDS = 2
CLUSTER_TIMEOUT = 3
WORKERS = 3
_GIT_PASSWORD = "planted-git-90b27f"
_FLOWER_LOGIN = "admin:planted-flower-c41e07"
_SETTINGS = {"timeout.reconciliation": "4s", "timeout.reconciliation.jitter": "2s"}


class FlakyGit(GitServer):
    away = False

    def answer(self, request):
        return (503, {}, b"") if self.away else super().answer(request)


@contextmanager
def running_fleet(workdir, tools):
    with ExitStack() as cleanup:
        yield Fleet(workdir, tools, cleanup)


class Fleet:
    def __init__(self, workdir, tools, cleanup):
        self.workdir = workdir
        self.journal = Journal()
        # Read by tests/chaos/worker.py.
        self.switches = workdir / "switches"
        self.switches.mkdir()
        # Without controllers, so that nothing but the roles and the run itself writes.
        self.planes = {
            name: ControlPlane(workdir / name, tools, controllers=False, audit_log=True, audit_rules=audit.RULES)
            for name in ("control", "remote")
        }
        self.leaks = Leaks(
            {
                "a Secret's value": SECRET_MARKER,
                "the Git password": _GIT_PASSWORD,
                "a Redis password": PLANTED,
                "Flower's password": _FLOWER_LOGIN.partition(":")[2],
                **{f"the {name} cluster's token": plane.token for name, plane in self.planes.items()},
            }
        )
        self.audit = audit.AuditLogs([plane.audit_log for plane in self.planes.values()], self.leaks.search)
        self.redis = cleanup.enter_context(RedisPair(workdir / "sentinel", tools))
        self.git = FlakyGit()
        cleanup.callback(self.git.stop)
        with ThreadPoolExecutor() as pool:
            starting = [pool.submit(cleanup.enter_context, plane) for plane in self.planes.values()]
            self.redis.start(lambda command: self.leaks.search("Redis commands", command))
            self.workload = Workload(workdir / "repository", self.journal)
            for plane in starting:
                plane.result()
        self.clusters = {name: _as_person(plane) for name, plane in self.planes.items()}
        self._install(cleanup)
        self._start_roles()
        self.strangers = {}
        self._add_apps()

    def start(self, name):
        """Start a role, or start it again."""
        role = name.partition("-")[0]
        args = {"worker": ["--include=tests.chaos.worker"], "flower": [f"--port={self._flower_port}"]}.get(role, [])
        # Two workers share a cache, as on one machine. The third has its own.
        cache = self.caches[name == f"worker-{WORKERS}"]
        self.roles[name] = self.stack.start(role, *args, env={"RECONCILER_CACHE_DIR": str(cache)})

    def disable_lock(self):
        (self.switches / "no-lock").touch()

    @property
    def workers(self):
        return {name: process for name, process in self.roles.items() if name.startswith("worker")}

    def flower(self, path):
        return fetch(f"http://127.0.0.1:{self._flower_port}{path}", _FLOWER_LOGIN)

    def search_command_lines(self):
        for process in list(self.roles.values()):
            self.leaks.search("command lines", "\n".join(_command_lines(process.pid)))

    def _install(self, cleanup):
        env = {
            **self.redis.env,
            "RECONCILER_LEASE_SECONDS": str(LEASE_SECONDS),
            "RECONCILER_CLUSTER_TIMEOUT": str(CLUSTER_TIMEOUT),
            "RECONCILER_LOG_LEVEL": "debug",
            "FLOWER_BASIC_AUTH": _FLOWER_LOGIN,
            "CHAOS_SWITCHES": str(self.switches),
            "PYTHONPATH": str(ROOT),
            "no_proxy": "127.0.0.1,localhost",
        }
        stack = Stack(self.planes["control"], self.clusters["control"], self.workdir, settings=_SETTINGS, env=env)
        self.stack = cleanup.enter_context(stack)
        stack.redis_server.stop()
        cleanup.enter_context(mock.patch.dict(os.environ, self.redis.env))
        stack.store, stack.client = Store(env["RECONCILER_REDIS_URL"]), Client(user="chaos")

    def _start_roles(self):
        self.roles, self._flower_port = {}, free_port()
        self.caches = [self.workdir / "shared-cache", self.workdir / "own-cache"]
        for name in ("beat", "watcher", "flower", *(f"worker-{n + 1}" for n in range(WORKERS))):
            self.start(name)

    def _add_apps(self):
        stack, remote = self.stack, self.planes["remote"]
        url = self.git.publish(self.workload.repo, ("chaos", _GIT_PASSWORD))
        login = repository_secret(url, username="chaos", password=_GIT_PASSWORD)
        stack.cluster.create({**login, "metadata": {**login["metadata"], "namespace": stack.namespace}})
        config = {"bearerToken": remote.token, "tlsClientConfig": {"caData": encoded(remote.ca_file.read_bytes())}}
        stack.cluster.create(
            cluster_secret("remote", stack.namespace, name="remote", server=remote.server, config=config)
        )
        for app in self.workload.apps:
            cluster = self.clusters[app.cluster]
            cluster.create(namespace_object(app.name))
            # The second is what copying one of the app's objects under another name leaves.
            copied = {"argocd.argoproj.io/tracking-id": f"{app.name}:/ConfigMap:{app.name}/{LASTING[0]}"}
            for name, notes in (("stranger", None), ("copy", copied)):
                created = cluster.create(config_map(name, annotations=notes, namespace=app.name))
                self.strangers[app.name, name] = created["metadata"]["resourceVersion"]
            stack.add_app(
                self.workload.repo,
                app.name,
                name=app.name,
                namespace=app.name,
                automated=POLICIES[app.kind],
                options=["PrunePropagationPolicy=background"],
                source={"repoURL": url},
                destination={"server": remote.server if app.cluster == "remote" else IN_CLUSTER},
                ignoreDifferences=IGNORE,
            )

    def application(self, app):
        return self.stack.cluster.get(ObjectKey("argoproj.io", "Application", self.stack.namespace, app.name))

    def await_sync(self, apps, seconds):
        """The next write from the middle of a sync of one of these apps, or None."""
        names, seen, deadline = {app.name for app in apps}, len(self.audit.writes()), time.monotonic() + seconds
        while time.monotonic() < deadline:
            for write in self.audit.writes(seen):
                seen += 1
                if write.reconcile and write.namespace in names and write.name in NEVER_EDITED:
                    return write
            time.sleep(0.01)
        return None


def _as_person(plane):
    issued = plane.issue_certificate(audit.PERSON)
    login = {"client-certificate": str(issued.cert_file), "client-key": str(issued.key_file)}
    return Cluster(Connection.from_kubeconfig(plane.write_kubeconfig(plane.workdir / "person.conf", login)))


def _command_lines(process):
    """Of a process and all below it, as far as they last."""
    with suppress(OSError):
        yield Path(f"/proc/{process}/cmdline").read_text(errors="replace")
        for file in Path(f"/proc/{process}/task").glob("*/children"):
            for child in file.read_text().split():
                yield from _command_lines(child)
