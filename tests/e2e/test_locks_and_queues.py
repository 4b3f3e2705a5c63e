"""Several real workers, racing requests, and processes that die."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby, pairwise

import pytest

from reconciler.store import keys
from tests.support.manifests import config_map, sync_options
from tests.support.stack import Stack
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def fleet(control_plane, cluster, tmp_path_factory):
    with Stack(
        control_plane, cluster, tmp_path_factory.mktemp("fleet"), env={"RECONCILER_LEASE_SECONDS": "4"}
    ) as stack:
        yield stack.start_roles(workers=3, beats=2)


def many(count, value="one", **options):
    return [config_map(f"c{index:03}", value, **options) for index in range(count)]


def applies(stack, app):
    """Our real applies in the app's namespace, as (received, answered, name)."""
    return sorted(
        (event["requestReceivedTimestamp"], event["stageTimestamp"], event["objectRef"]["name"])
        for event in stack.audit()
        if event["verb"] == "patch" and event["objectRef"].get("namespace") == app.namespace
        if "dryRun" not in event["requestURI"]
    )


def holder(stack, app):
    """The worker that holds the app's lock."""
    token = stack.store.redis.get(keys.lock(app.name)) or ""
    return next((worker for worker in stack.workers if token.startswith(f"{worker.pid}-")), None)


def test_one_apps_syncs_never_overlap_while_different_apps_run_in_parallel(fleet, repo):
    # These options make every sync write every object, so that each shows in the API server's audit log.
    repo.commit({"app/all.yaml": many(8, annotations=sync_options("Replace=true", "Force=true"))})
    apps = [fleet.add_app(repo) for _ in range(3)]

    with ThreadPoolExecutor(12) as pool:
        results = list(pool.map(lambda app: app.sync(), apps * 4))

    assert [result.message for result in results if not result.ok] == []
    assert len({result.id for result in results}) == 12
    names = [manifest["metadata"]["name"] for manifest in many(8)]
    for app in apps:
        writes = applies(fleet, app)
        syncs = [writes[start : start + len(names)] for start in range(0, len(writes), len(names))]
        assert [sorted(name for _, _, name in each) for each in syncs] == [names] * 4
        assert all(max(earlier)[0] < min(later)[0] for earlier, later in pairwise(syncs))
        assert len(app.status["history"]) == 4
    in_order = sorted((received, app.name) for app in apps for received, _, _ in applies(fleet, app))
    assert len(list(groupby(name for _, name in in_order))) > 12


def test_two_beats_enqueue_a_new_app_once(fleet, repo):
    repo.commit({"app/a.yaml": config_map("a")})
    app = fleet.add_app(repo, automated={})
    app.wait()
    app.refresh()

    def runs():
        return [line for line in fleet.logs().splitlines() if app.name in line and "reconciled" in line]

    wait_until(lambda: any("refresh requested" in line for line in runs()))
    assert len(runs()) == 2, runs()


def test_a_stalled_worker_writes_nothing_after_its_lease_ends(fleet, repo):
    repo.commit({"app/all.yaml": many(150, "old")})
    app = fleet.add_app(repo, automated={})
    wait_until(lambda: app.value("c000"))
    stalled = holder(fleet, app)
    os.kill(stalled.pid, signal.SIGSTOP)
    try:
        repo.commit({"app/all.yaml": many(150, "new")})
        fleet.client.refresh(app.name)
        wait_until(lambda: app.value("c149") == "new", 120)
    finally:
        os.kill(stalled.pid, signal.SIGCONT)

    wait_until(lambda: f"the lock on {app.name} was lost" in stalled.log.read_text())
    assert {
        item["data"]["value"]
        for item in fleet.cluster.list("", "ConfigMap", app.namespace).items
        if "value" in item["data"]
    } == {"new"}


def test_a_killed_workers_sync_is_finished_by_another_with_polling_off(fleet, repo):
    repo.commit({"app/all.yaml": many(150)})
    app = fleet.add_app(repo)
    pending = fleet.client.sync(app.name)
    wait_until(lambda: app.value("c000"))

    holder(fleet, app).kill()

    result = pending.wait(timeout=120)
    assert (result.ok, result.sync, len(app.status["history"])) == (True, "Synced", 1)


def test_beat_polls_at_the_interval_and_seeds_a_wiped_redis(fleet, repo):
    repo.commit({"app/a.yaml": config_map("a")})
    app = fleet.add_app(repo, automated={"selfHeal": True})
    app.wait()
    fleet.configure({"timeout.reconciliation": "1s", "timeout.reconciliation.jitter": "1s"})

    for _ in range(2):
        app.edit("ConfigMap", "a", {"data": {"value": "by hand"}})
        wait_until(lambda: app.value("a") == "one")
        fleet.store.redis.flushall()

    wait_until(lambda: fleet.store.schedule.is_seeded() and fleet.store.redis.zscore(keys.DUE, app.name))
    assert app.name in [summary.name for summary in fleet.client.list()]
