"""Trouble on one cluster stays there. Two real API servers, and two workers with two slots each."""

import socket

import pytest

from reconciler.client.direct.questions import ask
from reconciler.model.objects import ObjectKey
from reconciler.sandbox.ports import free_port
from reconciler.store import directory, keys
from reconciler.store.admission import ClusterSlots
from reconciler.store.breaker import Breakers
from tests.support.clusters import frozen, register
from tests.support.manifests import config_map, crd, custom
from tests.support.stack import Stack, unique
from tests.support.throttling import Throttle
from tests.support.waiting import wait_until

POOL = "gitops-reconciler/pool"
# No call times out within a test, unless a worker is started with a shorter deadline.
ENV = {"RECONCILER_CLUSTER_TIMEOUT": "300", "RECONCILER_PROBE_SECONDS": "1"}


@pytest.fixture(scope="module")
def fleet(control_plane, cluster, tmp_path_factory):
    with Stack(control_plane, cluster, tmp_path_factory.mktemp("fleet"), env=ENV) as stack:
        stack.start("beat")
        for _ in range(2):
            stack.start("worker", "--concurrency=2")
        stack.wait_for_workers(2)
        wait_until(stack.store.schedule.is_seeded)
        yield stack


@pytest.fixture
def source(repo):
    repo.commit({"app/a.yaml": config_map("a")})
    return repo


@pytest.fixture
def remote(fleet, second_plane):
    with register(fleet, second_plane) as registered:
        yield registered


def synced(remote, source, count):
    apps = [remote.add_app(source, automated={}) for _ in range(count)]
    for app in apps:
        app.wait()
    return apps


def breaker(remote):
    return Breakers(remote.stack.store.redis).states()[remote.server]


def parked(remote):
    return ClusterSlots(remote.stack.store.redis, remote.stack.store.queueing).parked_apps(remote.key.name)


def probes(remote):
    lines = remote.plane.audit_log.read_text().splitlines()
    return sum('"/api/v1/namespaces/default"' in line and "gitops-reconciler/" in line for line in lines)


def listed(remote):
    return next(row for row in ask(remote.stack.store, "clusters") if row["name"] == remote.name)


def test_a_frozen_cluster_with_more_apps_than_slots_holds_up_no_other(fleet, remote, source):
    apps, local = synced(remote, source, 10), fleet.add_app(source)
    with frozen(remote.plane):
        pending = fleet.client.sync_many([app.name for app in apps])
        wait_until(lambda: parked(remote), what="apps to be parked")
        assert local.sync().ok
        assert not breaker(remote).open
        assert fleet.store.redis.zcard(f"reconciler:1:slots:{remote.key.name}") >= 2, "calls are still outstanding"
    assert [result.ok for result in pending.wait(timeout=120)] == [True] * 10
    assert parked(remote) == []


def test_the_cap_holds_across_workers_and_loses_no_request(fleet, remote, second_plane, source):
    with Throttle(second_plane) as proxy:
        remote.write(server=proxy.url, annotations={"gitops-reconciler/concurrency": "1"})
        apps = synced(remote, source, 4)
        proxy.delay = 0.02
        assert all(result.ok for result in fleet.client.sync_many([app.name for app in apps]).wait(timeout=120))
        assert proxy.most_at_once == 1


def test_a_cluster_that_throttles_now_and_then_is_synced(remote, second_plane, repo):
    repo.commit({f"app/{number}.yaml": config_map(f"map-{number}") for number in range(60)})
    with Throttle(second_plane) as proxy:
        proxy.every = 25
        remote.write(server=proxy.url)
        app = remote.add_app(repo)
        assert app.sync().ok
        assert [app.value(f"map-{number}") for number in range(60)] == ["one"] * 60
        assert not breaker(remote).open


def test_a_throttling_cluster_is_left_alone_until_it_recovers(fleet, remote, second_plane, source):
    with Throttle(second_plane) as proxy:
        remote.write(server=proxy.url)
        app, untouched = synced(remote, source, 2)
        proxy.refuses = True
        assert app.refresh().exit_code == 4
        untouched.wait("Unknown")
        assert untouched.conditions() == f"cluster {remote.name} is unavailable: it is throttling requests (HTTP 429)"
        assert breaker(remote).open
        assert listed(remote)["state"] == "Unavailable"
        assert app.sync().exit_code == 4

        app.refresh()
        version, _ = app.read()["metadata"]["resourceVersion"], proxy.paths.clear()
        assert [app.refresh().exit_code for _ in range(3)] == [4, 4, 4]
        assert app.read()["metadata"]["resourceVersion"] == version
        assert set(proxy.paths) <= {"/api/v1/namespaces/default"}, "only probes"

        proxy.refuses = False
        untouched.wait()
        app.wait()
        assert not breaker(remote).open


def test_a_dead_cluster_turns_unknown_and_a_corrected_secret_is_tried_at_once(remote, second_plane, source):
    redis = remote.stack.store.redis
    wait_until(lambda: redis.set(directory.READING, 1, nx=True), what="to hold back the news of the Secret")
    remote.write(server=f"https://127.0.0.1:{free_port()}")
    app = remote.add_app(source, automated={})
    wait_until(lambda: "Connection refused" in app.conditions())
    opened = breaker(remote)
    assert (app.state, opened.open) == (("Unknown", "Unknown"), True)

    redis.delete(directory.READING)
    wait_until(lambda: remote.server in [each.server for each in directory.SecretDirectory(redis).entries().values()])
    assert breaker(remote).since == opened.since, "late news of the Secret that failed does not close its breaker"
    remote.write(server=second_plane.server)
    app.wait()


@pytest.fixture
def hook_port():
    return free_port()


@pytest.fixture
def broken_apis(remote, hook_port):
    """An APIService with nothing behind it, and a CRD whose conversion webhook refuses connections."""
    api, group = f"{unique('api')}.example.com", f"{unique('hook')}.example.com"
    spec = {"group": api, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1}
    spec["service"] = {"namespace": "default", "name": "missing"}
    service = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": f"v1.{api}"}}
    definition = crd(group)
    definition["spec"]["versions"].append({**definition["spec"]["versions"][0], "name": "v2", "storage": False})
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": f"https://127.0.0.1:{hook_port}/"}}
    definition["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    made = [remote.cluster.create({**service, "spec": spec}), remote.cluster.create(definition)]
    wait_until(lambda: remote.cluster.resource(group, "Widget", "v2"))
    yield custom(api, "w"), {**custom(group, "w"), "apiVersion": f"{group}/v2"}
    for each in made:
        remote.cluster.delete(ObjectKey.of(each), uid=each["metadata"]["uid"], propagation="Background")


def test_a_broken_api_affects_only_the_apps_that_use_it(fleet, remote, broken_apis, hook_port, source):
    source.commit({"aggregated/w.yaml": broken_apis[0], "converted/w.yaml": broken_apis[1]})
    quick = {"retry": {"limit": 3, "backoff": {"duration": "1s", "factor": 1}}}
    aggregated, converted, plain = (
        remote.add_app(source, path, syncPolicy=quick) for path in ("aggregated", "converted", "app")
    )
    for _ in range(3):
        assert "cannot discover the kinds" in aggregated.refresh().message
        assert "conversion webhook" in converted.sync().message
        assert not breaker(remote).open
    assert plain.refresh(hard=True).ok

    with socket.create_server(("127.0.0.1", hook_port)) as hanging:
        hanging.settimeout(60)
        before, pending = probes(remote), fleet.client.sync(converted.name)
        with hanging.accept()[0]:
            wait_until(lambda: probes(remote) >= before + 2, what="the silence to be looked into")
            assert plain.sync().ok
            assert not breaker(remote).open
            hanging.close()
    assert not pending.wait(timeout=120).ok


def test_a_pool_serves_its_cluster_alone_and_is_reported_when_empty(fleet, remote, source):
    [app] = synced(remote, source, 1)
    remote.write(annotations={POOL: "edge"})
    app.wait("Unknown")
    assert "no worker is running in pool edge" in app.conditions()
    assert (listed(remote)["state"], fleet.store.queueing.pool_of(app.name)) == ("NoWorker", "edge")

    worker = fleet.start("worker", "--pool", "edge", env={"RECONCILER_CLUSTER_TIMEOUT": "3"})
    app.wait()
    wait_until(lambda: listed(remote)["version"].startswith("v1."))
    fleet.store.redis.hdel(keys.POOLS, app.name)
    assert app.sync().ok
    wait_until(lambda: "passed on to pool edge" in fleet.logs() and "sync Succeeded" in worker.log.read_text())

    with frozen(remote.plane):
        assert app.refresh().exit_code == 4
        assert "no answer within 3s" in app.conditions()
        assert breaker(remote).open
    app.wait()

    worker.stop()
    wait_until(lambda: "no worker is running in pool edge" in app.conditions())
    remote.write()
    app.wait()
