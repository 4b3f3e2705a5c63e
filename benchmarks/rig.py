"""A fresh sandbox and installation with default settings, and ways to measure them from outside."""

import os
import re
import tempfile
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import urllib3

from benchmarks import workload
from reconciler.cluster.api import Cluster
from reconciler.cluster.connection import Connection
from reconciler.config import cache_dir
from reconciler.sandbox.control_plane import ControlPlane
from reconciler.sandbox.ports import free_port
from reconciler.sandbox.tools import ensure_tools
from reconciler.store import keys
from tests.support.kubectl import Kubectl
from tests.support.manifests import namespace_object
from tests.support.process_tree import descendants
from tests.support.stack import Stack

LONGEST_WAIT = 3600


@contextmanager
def sandbox():
    with (
        tempfile.TemporaryDirectory(prefix="bench-") as workdir,
        ControlPlane(Path(workdir) / "plane", ensure_tools(cache_dir())) as plane,
        ExitStack() as exits,
    ):
        yield Rig(plane, Path(workdir), exits)


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def cpu_seconds(pid):
    """Of a process and the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def megabytes(pid):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000


class Rig:
    def __init__(self, plane, workdir, exits):
        self.plane = plane
        self.workdir = workdir
        self.kubectl = Kubectl(plane)
        self.cluster = Cluster(Connection.from_kubeconfig(plane.kubeconfig))
        self.cluster.create(namespace_object(workload.NAMESPACE))
        self.roles = {}
        self._exits = exits
        self._metrics_ports = []

    def install(self, repo, count):
        """The Applications, with no role running yet."""
        stack = Stack(self.plane, self.cluster, self.workdir, settings={"timeout.reconciliation": "120s"})
        self.stack = self._exits.enter_context(stack)
        policy = {"selfHeal": True, "prune": True}

        def add(name):
            return stack.add_app(repo, f"apps/{name}", name=name, namespace=workload.NAMESPACE, automated=policy)

        with ThreadPoolExecutor(4) as pool:
            self.apps = list(pool.map(add, workload.names(count)))

    def start_workers(self, count, env=None, flags=()):
        for number in range(count):
            self._metrics_ports.append(port := free_port())
            own = {"RECONCILER_METRICS_PORT": str(port), **(env or {})}
            self.roles[f"worker {number + 1}"] = self.stack.start("worker", *flags, env=own)

    def start(self, *roles):
        self.roles |= {role: self.stack.start(role) for role in roles}

    def first_sync(self, workers=2):
        """Seconds from starting the roles until every app is Synced."""
        started = time.perf_counter()
        self.start_workers(workers)
        self.start("beat", "watcher")
        self.until_all('"sync":"Synced"')
        return time.perf_counter() - started

    def until_all(self, text):
        """Looks only at apps that were not there yet, a few at a time, so that waiting costs next to nothing."""
        waiting, deadline = [app.name for app in self.apps], time.monotonic() + LONGEST_WAIT
        while waiting:
            batch = waiting[-200:]
            summaries = self.stack.store.redis.hmget(keys.SUMMARIES, batch)
            waiting[-200:] = left = [
                name for name, found in zip(batch, summaries, strict=True) if text not in (found or "")
            ]
            assert time.monotonic() < deadline, f"{left[0]} never showed {text}:\n{self.stack.logs()[-3000:]}"
            time.sleep(0.1 if left else 0)

    def settle(self):
        """Until every app is Healthy, and nothing is urgent or being written."""
        self.until_all('"health":"Healthy"')
        self.until_quiet()
        while any(each.depth for each in self.stack.store.queueing.backlogs() if "polls" not in each.queue):
            self.until_quiet()

    def until_quiet(self):
        """Until nothing has been written for two seconds."""
        while True:
            before = self.requests()
            time.sleep(2)
            if all(verb == "GET" for verb, _ in self.requests_since(before)):
                return

    def requests(self):
        """The API server's own count of requests for Applications and the workload's kinds, by (verb, resource)."""
        headers = {"Authorization": f"Bearer {self.plane.token}"}
        with urllib3.PoolManager(ca_certs=str(self.plane.ca_file)) as http:
            text = http.request("GET", f"{self.plane.server}/metrics", headers=headers).data.decode()
        counts = Counter()
        for labels, count in re.findall(r"^apiserver_request_total\{(.*)\} (\S+)$", text, re.MULTILINE):
            label = dict(re.findall(r'(\w+)="([^"]*)"', labels))
            known = label["resource"] in ("applications", "deployments", "services", "serviceaccounts", "ingresses")
            if known and label["verb"] != "WATCH":
                counts[label["verb"] + (" dry" if label["dry_run"] else ""), label["resource"]] += int(float(count))
        return counts

    def requests_since(self, before):
        return self.requests() - before

    def counted(self, metric, label=""):
        """The sum of one of the workers' own metrics."""
        total = 0
        for port in self._metrics_ports:
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
                lines = reply.read().decode().splitlines()
            total += sum(float(line.split()[-1]) for line in lines if line.startswith(metric) and label in line)
        return total

    def cpu(self):
        """CPU seconds so far of every process that the benchmark has started, by program."""
        ours = {process.pid: name.split()[0] for name, process in self.roles.items()}
        spent = Counter()
        for pid, command in descendants(os.getpid()).items():
            program = "kubelet stand-in" if "sandbox.kubelet" in command else Path(command.split()[0]).name
            spent[ours.get(pid, program)] += cpu_seconds(pid)
        return spent
