"""Real roles through restarts and failovers of Redis, a full Redis and SIGTERM, as probes, metrics and logs show it."""

import base64
import json
from contextlib import contextmanager
from urllib.parse import quote

import pytest

from reconciler import Client
from reconciler.sandbox.ports import free_port, is_listening
from reconciler.store import keys
from reconciler.store.broker import Lane, Message, publish
from reconciler.store.connection import connect
from reconciler.store.store import Store
from tests.support.clusters import frozen
from tests.support.flower import ROOT, fetch
from tests.support.manifests import config_map
from tests.support.probes import Probes
from tests.support.secure_redis import PASSWORD, PLANTED, SENTINEL_PASSWORD, SecureRedis
from tests.support.stack import Stack
from tests.support.waiting import wait_until

OBJECTS = 150
LAST = f"c{OBJECTS - 1:03}"


@contextmanager
def installation(control_plane, cluster, workdir, env):
    """A Stack on a Redis of the test's own, at the most talkative log level."""
    usual = {"RECONCILER_LEASE_SECONDS": "4", "RECONCILER_LOG_LEVEL": "debug"}
    with Stack(control_plane, cluster, workdir, env=usual | env) as stack:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in env.items():
                patch.setenv(name, value)
            stack.store, stack.client = Store(env["RECONCILER_REDIS_URL"]), Client(user="tester")
            # These read the environment on first use.
            assert stack.store.queueing.celery and stack.client.transport.store.queueing.celery
        stack.probes, stack.roles = {}, {}
        yield stack


def start(stack, role, *args, **env):
    stack.probes[role] = Probes()
    stack.roles[role] = stack.start(role, *args, env=stack.probes[role].env | env)


def start_flower(stack):
    port = free_port()
    stack.roles["flower"] = stack.start("flower", f"--port={port}", env={"FLOWER_BASIC_AUTH": "admin:pw"})
    stack.roles["flower"].wait_ready(lambda: is_listening(port))
    return lambda path: fetch(f"http://127.0.0.1:{port}{path}", "admin:pw").data.decode()


def wait_ready(stack):
    for probes in stack.probes.values():
        probes.wait("/readyz")


def begin_long_sync(stack, repo):
    """Returns in mid-sync."""
    repo.commit({"app/all.yaml": [config_map(f"c{index:03}") for index in range(OBJECTS)]})
    app = stack.add_app(repo, automated={})
    # With hardly a pause, so that the sync cannot slip by.
    wait_until(lambda: any(app.value("c000") for _ in range(200)))
    return app


def assert_recovered(stack, flower, app):
    app.wait()
    wait_ready(stack)
    wait_until(lambda: app.refresh(hard=True) and "hard refresh requested" in flower("/api/tasks"), 120)
    assert (app.value(LAST), len(app.status["history"])) == ("one", 1)
    assert [name for name, process in stack.roles.items() if not process.running] == []


@pytest.fixture(scope="module")
def servers(tools, tmp_path_factory):
    with SecureRedis(tmp_path_factory.mktemp("secure-redis"), tools) as servers:
        yield servers


@pytest.fixture(scope="module")
def fleet(control_plane, cluster, servers, tmp_path_factory):
    """Every role, on a Redis with TLS and a password."""
    port = servers.server()
    env = {**servers.env, "RECONCILER_REDIS_URL": f"rediss://127.0.0.1:{port}/0"}
    with installation(control_plane, cluster, tmp_path_factory.mktemp("outages"), env) as stack:
        stack.redis_port = port
        start(stack, "beat")
        start(stack, "watcher")
        start(stack, "webhook", f"--port={free_port()}")
        start(stack, "worker", "--include=tests.support.wedge", PYTHONPATH=str(ROOT), RECONCILER_STALL_SECONDS="3")
        stack.flower = start_flower(stack)
        wait_ready(stack)
        yield stack


def test_metrics_and_logs_describe_a_reconcile(fleet, repo):
    repo.commit({"app/a.yaml": config_map("a")})
    app = fleet.add_app(repo, automated={})
    app.wait()
    app.refresh()

    beat = fleet.probes["beat"]
    wait_until(lambda: beat.total("reconciler_apps", cluster="in-cluster", sync="Synced", health="Healthy"))
    wait_until(lambda: beat.total("reconciler_workers", pool="") == 1)
    assert beat.total("reconciler_breaker_open", cluster="in-cluster") == 0
    assert fleet.probes["worker"].total("reconciler_reconcile_seconds_count", cluster="in-cluster") >= 1
    log = fleet.roles["worker"].log.read_text()
    # Celery's warning about running as root comes before any log is set up.
    lines = [json.loads(line) for line in log[log.index("{") :].split("\n")[:-1]]
    line = next(line for line in lines if line["event"] == "reconciled" and line["app"] == app.name)
    assert (line["cluster"], len(line["task"])) == ("in-cluster", 36)


def test_a_wedged_worker_fails_its_liveness_check(fleet, tmp_path):
    fleet.store.queueing.celery.control.broadcast("wedge", {"until": str(tmp_path / "release")})
    try:
        assert "stopped making progress" in fleet.probes["worker"].wait("/healthz", 503)
    finally:
        (tmp_path / "release").touch()
    fleet.probes["worker"].wait("/healthz")


def test_every_role_lives_through_a_redis_restart_in_mid_task(fleet, servers, repo):
    app = begin_long_sync(fleet, repo)
    servers.processes[fleet.redis_port].kill()

    for probes in fleet.probes.values():
        wait_until(lambda probes=probes: "Redis" in probes.wait("/readyz", 503))
    # Beat tries once a second, so by now the worker's loop has stood still for longer than its stall limit.
    wait_until(lambda: fleet.roles["beat"].log.read_text().count("waiting for Redis") >= 5)
    assert [name for name, probes in fleet.probes.items() if probes.get("/healthz")[0] != 200] == []
    assert [fleet.probes["beat"].total(name) for name in ("reconciler_redis_up", "reconciler_apps")] == [0, None]

    servers.server(port=fleet.redis_port)
    assert_recovered(fleet, fleet.flower, app)
    assert "reconciler.requests" in fleet.flower("/api/workers?refresh=1") + (broker := fleet.flower("/broker"))
    assert PLANTED not in fleet.logs() + broker + fleet.flower("/api/workers") + fleet.redis_contents()


def admin(servers, port):
    return connect(f"rediss://:{quote(PASSWORD, safe='')}@127.0.0.1:{port}?ssl_ca_certs={servers.authority.cert_file}")


def test_every_role_follows_an_address_that_moves_while_the_old_master_keeps_its_connections(fleet, servers, repo):
    address, aside = fleet.redis_port, free_port()
    old, new = admin(servers, address), admin(servers, spare := servers.server(f"replicaof 127.0.0.1 {address}"))
    wait_until(lambda: new.info("replication")["master_link_status"] == "up")
    app = begin_long_sync(fleet, repo)

    old.config_set("tls-port", aside)
    old.replicaof("127.0.0.1", free_port())  # It will hear nothing more, so whoever goes on reading it is misled.
    new.replicaof("no", "one")
    new.config_set("tls-port", address)
    servers.processes |= {aside: servers.processes[address], address: servers.processes[spare]}
    old.close()

    assert_recovered(fleet, fleet.flower, app)
    demoted = admin(servers, aside)
    wait_until(lambda: len(demoted.client_list()) == 1, what="every role to leave the old master")
    app.edit("ConfigMap", LAST, {"data": {"value": "edited"}})
    app.wait("OutOfSync")


def test_a_full_redis_is_named_and_ends_no_role(fleet, servers, repo):
    app, redis = begin_long_sync(fleet, repo), admin(servers, fleet.redis_port)
    publish(fleet.store.queueing.celery, [Message(app.name, "set-aside", "poll", "1")])
    message = redis.lpop("set-aside")
    redis.config_set("maxmemory", 1)
    try:
        for probes in fleet.probes.values():
            wait_until(lambda probes=probes: "maxmemory" in probes.wait("/readyz", 503))
        # A script that has begun to write may go on. So the worker gets a task while Redis is full.
        push = "redis.call('DEL', KEYS[1]) return redis.call('LPUSH', KEYS[2], ARGV[1])"
        redis.eval(push, 2, keys.WORKERS, Lane.POLLS.queue(), message)
        task = json.loads(message)["headers"]["id"]
        wait_until(lambda: f"[{task}] succeeded" in fleet.roles["worker"].log.read_text())
        for command in ("sync", "diff"):
            done = fleet.cli("app", command, app.name)
            assert (done.returncode != 0, "maxmemory" in done.stderr) == (True, True), done.stderr
    finally:
        redis.config_set("maxmemory", 0)
    assert_recovered(fleet, fleet.flower, app)


def test_beat_puts_back_keys_that_redis_has_lost(fleet, repo):
    repo.commit({"app/a.yaml": config_map("a")})
    app = fleet.add_app(repo, automated={"selfHeal": True})
    app.wait()
    redis = fleet.store.redis
    wait_until(lambda: redis.exists(f"{keys.PREFIX}watch:{app.name}"))

    lost = [keys.DUE, keys.SUMMARIES, f"{keys.PREFIX}watch:{app.name}", *redis.keys(f"{keys.PREFIX}watch-apps:*")]
    redis.delete(*lost)
    app.edit("ConfigMap", "a", {"data": {"value": "edited"}})

    wait_until(lambda: redis.exists(*lost) == len(lost) and redis.zscore(keys.DUE, app.name))
    wait_until(lambda: app.value("a") == "one")


@pytest.mark.parametrize("role", ["worker", "beat"])
def test_an_unknown_flag_is_a_usage_error(fleet, role):
    done = fleet.cli(role, "--bogus")
    assert (done.returncode, "--bogus" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_a_metrics_port_in_use_ends_the_role_with_the_reason(fleet):
    done = fleet.cli("worker", env=fleet.probes["beat"].env | {"RECONCILER_LOG_LEVEL": "info"})
    assert (done.returncode, "its own RECONCILER_METRICS_PORT" in done.stderr) == (2, True), done.stderr


def test_sigterm_in_mid_sync_hands_over_without_waiting_for_the_lease(new_stack, repo):
    stack = new_stack(env={"RECONCILER_LEASE_SECONDS": "3600"}).start_roles(workers=2)
    events = stack.store.redis.pubsub(ignore_subscribe_messages=True)
    events.psubscribe("*celeryev/task*")
    app = begin_long_sync(stack, repo)
    # Frozen, the API server keeps the sync from ending before the signal has arrived.
    with frozen(stack.control_plane):
        token = stack.store.redis.get(keys.lock(app.name))
        holder, other = sorted(stack.workers, key=lambda worker: not token.startswith(f"{worker.pid}-"))
        holder.terminate()
        wait_until(lambda: "finishing or handing over" in holder.log.read_text())

    assert holder.wait(120) == 0
    app.wait()
    assert (app.value(LAST), len(app.status["history"])) == ("one", 1)
    wait_until(lambda: "Synced" in other.log.read_text())
    assert "Synced" not in holder.log.read_text()

    def flower_was_told():
        message = events.get_message(timeout=0.01)
        batch = json.loads(base64.b64decode(json.loads(message["data"])["body"])) if message else []
        return any(
            e["type"] == "task-succeeded" and e["pid"] == holder.pid and "handing over" in e["result"]
            for e in batch
            if isinstance(e, dict)
        )

    wait_until(flower_was_told)


def test_sentinel_failover_in_mid_sync(control_plane, cluster, servers, repo, tmp_path):
    master = servers.server()
    replica = servers.server(f"replicaof 127.0.0.1 {master}")
    promoted = admin(servers, replica)
    wait_until(lambda: promoted.info("replication")["master_link_status"] == "up")
    # The first Sentinel is down from the start.
    url = f"rediss+sentinel://127.0.0.1:{free_port()},127.0.0.1:{servers.sentinel(master)}/main/1"
    env = {**servers.env, "RECONCILER_REDIS_URL": url, "RECONCILER_REDIS_SENTINEL_PASSWORD": SENTINEL_PASSWORD}
    with installation(control_plane, cluster, tmp_path, env) as stack:
        start(stack, "beat")
        start(stack, "worker")
        flower = start_flower(stack)
        wait_ready(stack)
        app = begin_long_sync(stack, repo)

        servers.processes[master].kill()

        wait_until(lambda: promoted.role()[0] == "master")
        assert_recovered(stack, flower, app)
        inspect = stack.store.queueing.celery.control.inspect(timeout=60, limit=1)
        assert "master_name" in (sent_through_redis := str([inspect.stats(), inspect.conf()]))
        assert PLANTED not in stack.logs() + sent_through_redis + flower("/broker")
