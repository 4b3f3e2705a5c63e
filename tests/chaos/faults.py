"""Each fault does its harm, lets it last, and puts back what a supervisor or an operator would."""

import os
import random
import resource
import shutil
import signal
import time
from contextlib import suppress
from pathlib import Path

from tests.chaos.fleet import CLUSTER_TIMEOUT, LEASE_SECONDS
from tests.support.clusters import frozen
from tests.support.waiting import wait_until

# The faults of one lane come one after another. The lanes run side by side, so that faults also coincide.
LANES = (
    (
        *("kill_worker", "freeze_worker", "kill_beat", "kill_watcher"),
        *("take_git_away", "force_push", "corrupt_cache", "fill_cache"),
    ),
    (
        *("restart_redis", "wipe_redis", "fail_over_redis"),
        *("restart_control_cluster", "restart_remote_cluster", "freeze_control_cluster", "freeze_remote_cluster"),
    ),
)
NAMES = [name for lane in LANES for name in lane]


class Faults:
    """`report(name, in_mid_sync)` is called as each fault strikes."""

    def __init__(self, fleet, traffic, rng, report):
        self._fleet = fleet
        self._traffic = traffic
        self._rng = rng
        self._report = report
        self._name = ""

    def inflict(self, name):
        self._name = name
        getattr(self, name)()

    def kill_worker(self):
        pid, _ = self._stop_worker_in_mid_sync()
        self._restart(next(name for name, process in self._fleet.workers.items() if process.pid == pid))

    def freeze_worker(self):
        """A newer commit is deployed meanwhile, so that what the worker still has to write is stale."""
        pid, app = self._stop_worker_in_mid_sync()
        lease_ends = time.monotonic() + LEASE_SECONDS
        try:
            self._fleet.workload.commit(app)
            self._traffic.announce(app)
            self._fleet.await_sync([app], 3 * LEASE_SECONDS)
            time.sleep(max(0.5, lease_ends - time.monotonic()))
        finally:
            os.kill(pid, signal.SIGCONT)

    def kill_beat(self):
        self._strike()
        self._restart("beat")

    def kill_watcher(self):
        self._strike()
        self._restart("watcher")

    def take_git_away(self):
        self._strike()
        self._fleet.git.away = True
        self._last(1, 3)
        self._fleet.git.away = False

    def force_push(self):
        self._strike()
        self._fleet.workload.force_push()

    def corrupt_cache(self):
        self._strike()
        rng = random.Random(self._rng.random())  # However many files there are, later faults stay the same.
        for cache in self._fleet.caches:
            files = [os.path.join(folder, name) for folder, _, names in os.walk(cache) for name in names]
            for file in rng.sample(files, len(files) // 2):
                with suppress(OSError):
                    _damage(file, rng)
        if rng.random() < 0.3:
            shutil.rmtree(rng.choice(self._fleet.caches), ignore_errors=True)

    def fill_cache(self):
        """A limit on file size, which needs no privileges: writes by a worker and its Git fail part of the way."""
        self._strike()
        pids = [process.pid for process in self._fleet.workers.values()]
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        size = self._rng.choice((0, 100, 1000))
        for pid in pids:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, usual[1]))
        self._provoke_sync(0)
        self._last(1, 3)
        for pid in pids:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)

    def restart_redis(self):
        self._strike()
        self._fleet.redis.kill_master()
        self._last(0, 1.5)
        self._fleet.redis.start_master()

    def wipe_redis(self):
        self._strike()
        self._fleet.redis.wipe()

    def fail_over_redis(self):
        self._fleet.redis.prepare_failover()
        self._strike()
        self._fleet.redis.fail_over()

    def restart_control_cluster(self):
        self._restart_cluster("control")

    def restart_remote_cluster(self):
        self._restart_cluster("remote")

    def freeze_control_cluster(self):
        self._freeze_cluster("control")

    def freeze_remote_cluster(self):
        self._freeze_cluster("remote")

    def _restart_cluster(self, name):
        self._strike(name)
        self._fleet.planes[name].stop_apiserver()
        self._fleet.planes[name].start_apiserver()

    def _freeze_cluster(self, name):
        self._strike(name)
        with frozen(self._fleet.planes[name]):
            self._last(CLUSTER_TIMEOUT + 0.2, CLUSTER_TIMEOUT + 1)

    def _restart(self, role):
        self._fleet.roles[role].kill()
        self._last(0, 1)
        self._fleet.start(role)

    def _last(self, shortest, longest):
        time.sleep(self._rng.uniform(shortest, longest))

    def _provoke_sync(self, seconds, cluster=None, rng=None):
        """Commits, and returns a write from the middle of whichever sync comes first, or None."""
        workload = self._fleet.workload
        apps = [app for app in workload.apps if cluster in (None, app.cluster)]
        app = (rng or self._rng).choice([app for app in apps if app.kind not in ("manual", "still")])
        workload.commit(app)
        self._traffic.announce(app)
        return self._fleet.await_sync(apps, seconds)

    def _strike(self, cluster=None):
        """Returns in mid-sync, unless other faults keep one from starting."""
        self._report(self._name, bool(self._provoke_sync(2, cluster)))

    def _stop_worker_in_mid_sync(self):
        """The pid of a worker that has stopped itself in front of a write, and the app."""
        switches, rng = self._fleet.switches, random.Random(self._rng.random())
        (switches / "freeze").touch()

        def taken():
            if (switches / "freeze").exists():
                self._provoke_sync(0, rng=rng)
            with suppress(AssertionError):
                return wait_until(lambda: list(switches.glob("frozen *")), 5)

        [note] = wait_until(taken, 180, "a sync to begin")
        _, pid, name = note.name.split()
        note.unlink()
        wait_until(lambda: "\nState:\tT" in Path(f"/proc/{pid}/status").read_text(), what="the worker to stop")
        self._report(self._name, True)
        return int(pid), next(app for app in self._fleet.workload.apps if app.name == name)


def _damage(file, rng):
    size, how = os.path.getsize(file), rng.choice(("delete", "truncate", "scribble"))
    if how == "delete":
        os.unlink(file)
        return
    os.chmod(file, 0o600)
    with open(file, "r+b") as opened:
        opened.seek(rng.randrange(size + 1))
        if how == "truncate":
            opened.truncate()
        else:
            opened.write(rng.randbytes(16))
