"""One run: deploy, inflict faults while traffic flows, let things settle, and judge."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tests.chaos import checker
from tests.chaos.convergence import await_convergence
from tests.chaos.faults import LANES, NAMES, Faults
from tests.chaos.traffic import FLOWER_PAGES, Traffic


@dataclass(frozen=True, kw_only=True)
class Report:
    # Each check, with what broke it.
    findings: dict[str, list[str]]
    # (name, whether a sync was seen to be under way)
    faults: list[tuple[str, bool]]
    counts: dict[str, int]

    @property
    def broken(self):
        return {name: found for name, found in self.findings.items() if found}


def run(fleet, *, seed, seconds=0, faults=NAMES, settle=180, say=print):
    """Every fault is inflicted once, however few the seconds."""
    traffic, struck = Traffic(fleet), []

    def report(name, in_mid_sync):
        struck.append((name, in_mid_sync))
        say(f"{name}{' in mid-sync' if in_mid_sync else ''}")

    def inflict(index, lane):
        rng = random.Random(f"{seed}/lane/{index}")
        lane, inflicting = [name for name in lane if name in faults], Faults(fleet, traffic, rng, report)
        due = rng.sample(lane, len(lane))
        while lane and (due or time.monotonic() < ends):
            inflicting.inflict(due.pop() if due else rng.choice(lane))
            # Later faults are further apart, so that some syncs end.
            time.sleep(rng.uniform(0, 0.5 if due or time.monotonic() > ends else 4))

    with traffic.finishing_hooks():
        fleet.stack.wait_for_workers(len(fleet.workers))
        wrong = await_convergence(fleet, traffic, settle)
        assert not wrong, f"the apps did not deploy before any fault: {wrong}"
        fleet.journal.left_alone |= {app.name: time.time() for app in fleet.workload.of_kind("still")}
        say("deployed")
        ends = time.monotonic() + seconds
        with traffic.flowing(seed), ThreadPoolExecutor() as pool:
            list(pool.map(inflict, range(len(LANES)), LANES))
            time.sleep(max(0, ends - time.monotonic()))
            say("the faults have stopped")
        unconverged = await_convergence(fleet, traffic, settle)
    say("checking")
    writes = fleet.audit.writes()
    findings = checker.check(writes, fleet.journal) | {"unconverged_apps": unconverged}
    findings |= {"crashes": list(_crashes(fleet)), "leaks": _leaks(fleet)}
    return Report(findings=findings, faults=struck, counts=_counts(writes, fleet.journal))


def _crashes(fleet):
    for name, process in fleet.roles.items():
        if not process.running:
            yield f"{name} ended by itself: {process.tail(5)}"
    for process in fleet.stack.processes:
        for line in process.log.read_text(errors="replace").splitlines():
            if "raised unexpected" in line:
                yield f"{process.log.name}: {line[:300]}"


def _leaks(fleet):
    leaks, unread = fleet.leaks, []
    leaks.search("Redis contents", fleet.stack.redis_contents())
    for process in fleet.stack.processes:
        leaks.search("logs", process.log.read_text(errors="replace"))
    # The apps that are not healed still have a Secret that was edited by hand to show.
    for path in (*FLOWER_PAGES, "/api/tasks", *(f"/apps/{app.name}" for app in fleet.workload.of_kind("still"))):
        page = fleet.flower(path)
        leaks.search("Flower", page.data.decode())
        unread += [f"Flower answered {page.status} for {path}"] if page.status != 200 else []
    return leaks.findings() + unread


def _counts(writes, journal):
    ours = [write for write in writes if write.ours and write.namespace in journal.apps and write.code < 300]
    return {
        "commits": journal.commits,
        "hand edits": journal.edits,
        "scripts": len(journal.scripts),
        "scripts that got an error": sum(not script.ok for script in journal.scripts),
        "writes": len(ours),
        "writes beside an edited ignored field": sum(write.ignored not in (None, "0") for write in ours),
        "prunes": sum(write.deletes and write.resource == "configmaps" for write in ours),
        "hook runs": sum(write.code == 201 and write.resource == "pods" for write in ours),
        "late writes": sum(map(len, checker.late_writes(writes, journal).values())),
    }
