"""Each measure does one run, on sandboxes of its own, and yields its figures."""

import os
import random
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import orjson

from benchmarks import workload
from benchmarks.figures import Figure, cpu_figures
from benchmarks.rig import megabytes, sandbox, timed
from reconciler.config import cache_dir
from reconciler.sandbox.ports import free_port, is_listening
from reconciler.sandbox.process import Process
from reconciler.sandbox.tools import ensure_tools
from tests.support.manifests import config_map
from tests.support.previews import application
from tests.support.repos import GitRepo

HEALS = 30
HEALS_UNDER_LOAD = 200
LATENCY = 0.05
SOAK_PASSES = 2


def _kubectl(rig, verb, path):
    flags = ["--server-side", "--force-conflicts", "-R", "-n", workload.NAMESPACE, "-f", path]
    done = subprocess.run([*rig.kubectl.argv, verb, *flags], capture_output=True, text=True)
    assert done.returncode in ((0, 1) if verb == "diff" else (0,)), done.stderr


def _refresh_all(rig, *flags):
    done = subprocess.run(
        [sys.executable, "-m", "reconciler", "app", "refresh", "--all", *flags],
        env=os.environ | rig.stack.env,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr


def fleet(scratch, count):
    """The first sync, and then a refresh, heals and a commit on the same fleet, with one worker."""
    repo = workload.commit(GitRepo(scratch / "repo"), count)
    with sandbox() as rig:
        applying = timed(lambda: _kubectl(rig, "apply", repo.path / "apps"))
        diffing = timed(lambda: _kubectl(rig, "diff", repo.path / "apps"))
    with sandbox() as rig:
        floor = rig.bare_applies(count)
    with sandbox() as rig:
        rig.install(repo, count)
        before = rig.cpu()
        first = rig.first_sync()
        spent = rig.cpu() - before
        yield Figure("First sync", first, "s", applying, "kubectl apply")
        yield Figure("First sync, against the floor", first, "s", floor, "bare applies")
        yield from cpu_figures("First sync", spent, count)
        rig.settle()
        yield from _refreshing(rig, "refresh --all", diffing, count)
        rig.make_healthy()
        yield from _refreshing(rig, "refresh --all, once Healthy", diffing, count)
        yield from _healing(rig, repo, count)
        yield from _one_commit(rig, repo)


def _refreshing(rig, what, diffing, count):
    before, cpu = rig.requests(), rig.cpu()
    refreshing = timed(lambda: _refresh_all(rig))
    made, spent = rig.requests_since(before), rig.cpu() - cpu
    yield Figure(what, refreshing, "s", diffing, "kubectl diff")
    for_objects = sum(n for (_, resource), n in made.items() if resource in workload.RESOURCES)
    yield Figure(f"{what}: requests for the apps' objects", for_objects, "")
    yield Figure(f"{what}: status writes", made["PUT", "applications"] + made["PATCH", "applications"], "")
    yield from cpu_figures(what, spent, count)


def _healing(rig, repo, count):
    # A different app each time: healing one field of one object again and again is a fight, and is slowed on purpose.
    names = random.Random(0).sample(workload.names(count), min(count, 1 + HEALS + HEALS_UNDER_LOAD))
    folder = repo.path / "apps" / names.pop()
    one_apply = statistics.median(timed(lambda: _kubectl(rig, "apply", folder)) for _ in range(7))
    quiet, at_rest = [], min(HEALS, len(names) // 2)
    for name in names[:at_rest]:
        quiet.append(rig.heal_seconds(name))
        time.sleep(0.2)
    yield Figure(
        "Hand edit to healed, median",
        1000 * statistics.median(quiet),
        "ms",
        1000 * one_apply,
        "kubectl apply",
    )

    done = threading.Event()

    def keep_refreshing():
        while not done.is_set():
            rig.stack.client.refresh_many([app.name for app in rig.apps]).wait()

    with ThreadPoolExecutor(1) as pool:
        passes = pool.submit(keep_refreshing)
        try:
            busy = [rig.heal_seconds(name) for name in names[at_rest:]]
        finally:
            done.set()
        passes.result()
    slowest = statistics.quantiles(busy, n=100, method="inclusive")[98]
    yield Figure("The same, p99 during full passes", 1000 * slowest, "ms", 1000 * one_apply, "kubectl apply")


def _one_commit(rig, repo):
    rig.settle()
    counters = {
        "fetches": ("reconciler_repository_requests_total", 'operation="fetch"'),
        "renders": ("reconciler_renders_total",),
        "syncs": ("reconciler_sync_seconds_count",),
    }
    before = {name: rig.counted(*metric) for name, metric in counters.items()}
    app = rig.apps[len(rig.apps) // 2]
    commit = repo.commit({f"apps/{app.name}/extra.yaml": config_map("extra")})
    app.refresh()
    rig.until_all(f'"revision":"{commit}"')
    rig.settle()
    for name, metric in counters.items():
        yield Figure(f"A commit to one app: {name}", rig.counted(*metric) - before[name], "")


def scaling(scratch, count):
    """Workers reach the cluster, which is also the control cluster, through 50 ms of added latency."""
    repo = workload.commit(GitRepo(scratch / "repo"), count)
    yield from _scaling(repo, count, "", [])


def scaling_with_spare_cpu(scratch, count):
    """The same with one slot a worker, for a machine that four default workers would fill."""
    repo = workload.commit(GitRepo(scratch / "repo"), count // 10)
    yield from _scaling(repo, count // 10, "one-slot ", ["--concurrency=1"])


def _scaling(repo, count, kind, flags):
    rates = {}
    for workers in (1, 4):
        with sandbox() as rig, _distant(rig) as env:
            rig.install(repo, count)
            rig.start_workers(workers, env, flags)
            rig.stack.wait_for_workers(workers)
            before = rig.cpu()
            rig.start("beat", "watcher")
            seconds = timed(lambda: rig.until_all('"sync":"Synced"'))
            rates[workers] = count / seconds
            busy = (rig.cpu() - before).total() / seconds
            yield Figure(f"{workers} distant {kind}workers: cores busy", busy, "cores")
    yield Figure(f"Throughput of 4 distant {kind}workers", rates[4], "apps/s", rates[1], "1 worker")


@contextmanager
def _distant(rig):
    """The environment of a worker that reaches the cluster through added latency."""
    port = free_port()
    relay = [sys.executable, "-m", "benchmarks.delay", str(port), str(rig.plane.port), str(LATENCY)]
    with Process(relay, rig.workdir / "delay.log", cwd=Path(__file__).parents[1]) as process:
        process.wait_ready(lambda: is_listening(port))
        distant = rig.workdir / "distant.conf"
        distant.write_text(rig.plane.kubeconfig.read_text().replace(f":{rig.plane.port}", f":{port}"))
        yield {"KUBECONFIG": str(distant)}


def distant_app(scratch, count):
    """One app with the objects of so many, through 50 ms of latency, against a cap that allows one call at a time."""
    repo, seconds = GitRepo(scratch / "repo"), []
    repo.commit({f"app/{name}.yaml": workload.objects(name) for name in workload.names(count)})
    for cap in ({}, {"RECONCILER_CLUSTER_CONCURRENCY": "1"}):
        with sandbox() as rig, _distant(rig) as env:
            rig.install(repo, 0)
            rig.start_workers(1, env | cap)
            app = rig.stack.add_app(repo, namespace=workload.NAMESPACE)
            rig.stack.wait_for_workers(1)
            started = time.perf_counter()
            assert app.sync().ok
            seconds.append(time.perf_counter() - started)
    yield Figure(f"First sync of {4 * count} objects, 50 ms away", seconds[0], "s", seconds[1], "one call at a time")


def large(scratch, count):
    """The first sync against that of a tenth of the apps, and memory before and after a soak of full passes."""
    tenth, bare = count // 10, {}
    for apps in (tenth, count):
        with sandbox() as rig:
            bare[apps] = 1000 * rig.bare_applies(apps) / apps
    yield Figure(f"Bare applies of {count} apps", bare[count], "ms/app", bare[tenth], f"{tenth} apps")
    with sandbox() as rig:
        rig.install(workload.commit(GitRepo(scratch / "small"), tenth), tenth)
        rig.start_all_but_beat()  # Their start would weigh on the small fleet, and hide the growth.
        small = 1000 * timed(rig.sync_by_starting_beat) / tenth
    with sandbox() as rig:
        rig.install(workload.commit(GitRepo(scratch / "large"), count), count)
        rig.start_all_but_beat()
        before = rig.cpu()
        each = 1000 * timed(rig.sync_by_starting_beat) / count
        yield Figure(f"First sync of {count} apps", each, "ms/app", small, f"{tenth} apps")
        yield Figure("Its growth, net of bare applies", each / small, "x", bare[count] / bare[tenth], "their growth")
        yield from cpu_figures(f"First sync of {count} apps", rig.cpu() - before, count)
        rig.make_healthy()
        yield Figure(f"refresh --all of {count} apps", timed(lambda: _refresh_all(rig)), "s")
        # The hourly check fills the last of the caches.
        yield Figure(f"refresh --all --hard of {count} apps", timed(lambda: _refresh_all(rig, "--hard")), "s")
        early = {name: megabytes(process.pid) for name, process in rig.roles.items()}
        for _ in range(SOAK_PASSES):
            _refresh_all(rig)
        for name, process in rig.roles.items():
            yield Figure(
                f"Memory of {name} after a soak",
                megabytes(process.pid),
                "MB",
                early[name],
                "before",
            )
        used = rig.stack.store.redis.info("memory")["used_memory"]
        yield Figure("Redis", used / count / 1000, "kB/app")


def big_app(scratch, count):
    """One app of many objects, against one of a quarter as many."""
    each = {}
    for objects in (count // 2, count * 2):
        repo = GitRepo(scratch / f"repo-{objects}")
        repo.commit({f"app/{name}.yaml": workload.objects(name) for name in workload.names(objects // 4)})
        with sandbox() as rig:
            rig.install(repo, 0)
            rig.start_workers(1)
            app = rig.stack.add_app(repo, namespace=workload.NAMESPACE)
            rig.stack.wait_for_workers(1)
            started = time.perf_counter()
            assert rig.stack.client.sync(app.name).wait().ok
            each[objects] = 1000 * (time.perf_counter() - started) / objects
            size = len(orjson.dumps(app.read())) / 1000
    yield Figure(
        f"Sync of {count * 2} objects",
        each[count * 2],
        "ms/object",
        each[count // 2],
        f"{count // 2} objects",
    )
    yield Figure("Size of that Application", size, "kB")


def tools(scratch, count):
    """Kustomize and Helm apps, beside the time that the tool alone takes for them, one after another."""
    programs = ensure_tools(cache_dir())
    for tool, command in (("kustomize", lambda name: ["build"]), ("helm", lambda name: ["template", name])):
        repo = workload.commit(GitRepo(scratch / tool), count, tool)
        started = time.perf_counter()
        for name in workload.names(count):
            subprocess.run(
                [programs / tool, *command(name), repo.path / "apps" / name], check=True, capture_output=True
            )
        alone = time.perf_counter() - started
        with sandbox() as rig:
            rig.install(repo, count)
            yield Figure(f"First sync with {tool}", rig.first_sync(), "s", alone, f"{tool} alone")
            rig.make_healthy()
            yield Figure(f"refresh --all with {tool}", timed(lambda: _refresh_all(rig)), "s", alone, f"{tool} alone")


def preview(scratch, count):
    """The whole command, with an empty cache, for an app of apps in which one child's Deployment changes."""
    tools, repo, names = ensure_tools(cache_dir()), GitRepo(scratch / "repo"), workload.names(count)
    workload.commit(repo, count, "kustomize")
    apps = {f"fleet/{name}.yaml": application(name, f"apps/{name}", url=repo.url) for name in names}
    repo.commit(apps | {"root.yaml": application("root", "fleet", url=repo.url)})
    changed = workload.objects(names[0])[0]
    changed["spec"]["replicas"] = 1
    repo.commit({f"apps/{names[0]}/deployment.yaml": changed})
    repo.git("gc", "--quiet")  # As after a clone.
    environment = os.environ | {"PATH": f"{tools}:{os.environ['PATH']}", "RECONCILER_CACHE_DIR": str(scratch / "cache")}
    run = partial(subprocess.run, cwd=repo.path, env=environment, capture_output=True)

    def ours():
        done = run([sys.executable, "-m", "reconciler", "preview", "-f", "root.yaml", "--base", "HEAD~1", "-o", "json"])
        assert [app["app"] for app in orjson.loads(done.stdout)["apps"]] == names[:1], done.stderr

    def build_all():
        for name in names:
            run([tools / "kustomize", "build", f"apps/{name}"], check=True)

    title = f"Preview of a change to one of {count:,} Kustomize apps"
    yield Figure(title, timed(ours), "s", timed(build_all), "`kustomize build` for each")
