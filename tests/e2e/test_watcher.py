"""With polling off, a watcher alone makes hand edits heal and health follow, and spares the cluster its reads."""

import os
import signal
import threading

import pytest

from reconciler.model.objects import ObjectKey
from reconciler.store.keys import PREFIX
from tests.support.clusters import register
from tests.support.events import last_trigger, trusted, wait_until_watched, watch_lease
from tests.support.manifests import config_map, crd, custom, deployment, secret
from tests.support.proxy import Relay
from tests.support.stack import Stack, unique
from tests.support.waiting import wait_until

HEAL = {"selfHeal": True, "prune": True}
EDIT = {"data": {"value": "edited"}}
SHORT_LEASE = {"RECONCILER_LEASE_SECONDS": "3"}


@pytest.fixture(scope="module")
def stack(control_plane, cluster, tmp_path_factory):
    with Stack(control_plane, cluster, tmp_path_factory.mktemp("watched")) as watched:
        watched.watcher = watched.start("watcher", env={"RECONCILER_CLUSTER_TIMEOUT": "3"})
        yield watched.start_roles()


def watched_app(place, repo, *objects, automated=HEAL, **options):
    """`place` is a stack or a registered cluster."""
    path = unique("app")
    repo.commit({f"{path}/all.yaml": list(objects or [config_map("a")])})
    app = place.add_app(repo, path, automated=automated, **options)
    app.wait("OutOfSync" if automated is None else "Synced")
    wait_until_watched(app.stack, app)
    return app


def assert_heals(app, name="a"):
    app.edit("ConfigMap", name, EDIT)
    wait_until(lambda: app.value(name) == "one", what="the edit to be healed")


def test_edits_deletions_and_removed_marks_are_healed(stack, repo):
    app = watched_app(stack, repo, config_map("a"), secret("s", "hunter2-in-git"))
    assert_heals(app)

    app.edit("ConfigMap", "a", {"metadata": {"annotations": None}})
    wait_until(lambda: app.live("ConfigMap", "a")["metadata"].get("annotations"), what="the mark to be restored")

    uid = app.live("ConfigMap", "a")["metadata"]["uid"]
    stack.cluster.delete(app.object_key("ConfigMap", "a"), uid=uid)
    wait_until(lambda: (live := app.live("ConfigMap", "a")) and live["metadata"]["uid"] != uid, what="a new object")
    assert app.value("a") == "one"

    app.edit("Secret", "s", {"metadata": {"annotations": {"note": "hunter2-in-a-note"}}})
    wait_until_watched(stack, app)
    assert "hunter2" not in stack.redis_contents() + stack.logs()


def test_health_follows_objects_that_were_settled(stack, repo):
    app = watched_app(stack, repo, deployment("web"), automated={})
    app.wait(health="Healthy")
    app.edit("Deployment", "web", {"spec": {"paused": True}})
    wait_until(lambda: app.state[1] == "Suspended")
    app.edit("Deployment", "web", {"spec": {"paused": False}})
    app.wait(health="Healthy")


def test_a_heal_causes_no_second_reconcile(stack, repo):
    app, other = watched_app(stack, repo), watched_app(stack, repo)

    def reconciles():
        return sum(
            e["verb"] == "get" and e["objectRef"].get("name") == app.name
            for e in stack.audit()
            if e["objectRef"]["resource"] == "applications"
        )

    before = reconciles()
    assert_heals(app)
    assert_heals(other)  # It comes later in the same watch, so the first heal's event has been handled.
    wait_until_watched(stack, app)
    assert reconciles() == before + 1


def test_a_refresh_reads_no_object_but_a_hard_one_does(stack, repo):
    app = watched_app(stack, repo, config_map("a"), config_map("b"))
    repo.commit({f"{app.read()['spec']['source']['path']}/more.yaml": config_map("missing")})
    app.patch({"spec": {"syncPolicy": {"automated": None}}})
    app.wait("OutOfSync")
    wait_until_watched(stack, app)

    def requests_during(**options):
        def count():
            ours = (e for e in stack.audit() if e["objectRef"].get("namespace") == app.namespace)
            return sum(e["verb"] in ("get", "patch") for e in ours)

        before = count()
        app.refresh(**options)
        return count() - before

    assert requests_during() == 0
    assert app.state[0] == "OutOfSync"
    assert requests_during(hard=True) >= 3


def test_unmarked_objects_are_watched_and_unused_kinds_are_dropped(stack, repo):
    group = f"{unique('g')}.example.com"
    app = watched_app(stack, repo, crd(group), custom(group, "w"), config_map("a"))
    key = ObjectKey("apiextensions.k8s.io", "CustomResourceDefinition", "", f"widgets.{group}")
    stack.cluster.patch(
        key,
        [
            {
                "op": "replace",
                "path": "/spec/versions/0/schema/openAPIV3Schema",
                "value": {"type": "object", "description": "x"},
            }
        ],
    )
    wait_until(lambda: "x-kubernetes-preserve-unknown-fields" in str(stack.cluster.get(key)["spec"]))

    witness = watched_app(stack, repo)
    assert f"{group}/Widget:" in trusted(stack, witness)
    app.delete()
    wait_until(lambda: f"{group}/Widget:" not in trusted(stack, witness), what="the watch to be dropped")
    assert not stack.store.redis.exists(f"{PREFIX}watch:{app.name}")


def test_a_busy_status_is_paced_and_hides_no_edit(stack, repo):
    group = f"{unique('g')}.example.com"
    definition = crd(group)
    definition["spec"]["versions"][0]["subresources"] = {"status": {}}
    app = watched_app(stack, repo, definition, custom(group, "w"), config_map("a"))
    key, stop, triggers, writes = app.object_key("Widget", "w", group), threading.Event(), set(), []

    def churn():
        while not stop.wait(0.02):
            writes.append(stack.cluster.patch(key, {"status": {"n": len(writes)}}, subresource="status"))
            triggers.add(last_trigger(stack, app))

    thread = threading.Thread(target=churn)
    thread.start()
    try:
        wait_until(lambda: len(writes) > 100)
        assert len(triggers) < 50
        assert_heals(app)
        app.edit("Widget", "w", {"spec": {"size": 9}}, group=group)
        wait_until(lambda: app.live("Widget", "w", group)["spec"]["size"] == 1)
    finally:
        stop.set()
        thread.join()
    last = app.live("Widget", "w", group)["metadata"]["resourceVersion"]
    wait_until(lambda: stack.store.redis.hget(f"{PREFIX}watch:{app.name}", key.id) == f"{last} {last}")


def test_limited_credentials_a_forbidden_kind_and_rotation(stack, repo, control_plane, kubectl, namespace):
    def account(name, watchable):
        kubectl("-n", namespace, "create", "serviceaccount", name)
        for role, verbs, kinds in (
            ("use", "get,list,create,patch", "configmaps,secrets"),
            ("watch", "watch", watchable),
        ):
            kubectl("-n", namespace, "create", "role", f"{name}-{role}", f"--verb={verbs}", f"--resource={kinds}")
            subject = f"--serviceaccount={namespace}:{name}"
            kubectl("-n", namespace, "create", "rolebinding", f"{name}-{role}", f"--role={name}-{role}", subject)
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        return {"bearerToken": stack.cluster.request("POST", path, body={"spec": {}})["status"]["token"]}

    with register(stack, control_plane, auth=account("first", "configmaps"), namespaces=namespace) as remote:
        repo.commit({"app/all.yaml": [config_map("a"), secret("s", "one")]})
        app = remote.add_app(repo, namespace=namespace, automated=HEAL)
        app.wait()
        wait_until(lambda: "cannot watch resource" in stack.watcher.log.read_text())
        wait_until(lambda: trusted(stack, app) == {f"/ConfigMap:{namespace}"})
        assert_heals(app)

        remote.write(auth=account("second", "configmaps,secrets"), namespaces=namespace)
        wait_until(lambda: trusted(stack, app) == {f"/ConfigMap:{namespace}", f"/Secret:{namespace}"})
        app.delete()


def test_a_silent_connection_is_distrusted_and_what_it_hid_is_healed(stack, repo, control_plane):
    with (
        Relay(control_plane.port) as relay,
        register(stack, control_plane, server=f"https://127.0.0.1:{relay.port}") as remote,
    ):
        app = watched_app(remote, repo)
        relay.mode = "silent"
        app.edit("ConfigMap", "a", EDIT)
        wait_until(lambda: not trusted(stack, app), what="the watch to be distrusted")
        relay.mode = "pass"
        relay.cut()
        wait_until(lambda: app.value("a") == "one")
        app.delete()


def test_watching_resumes_after_the_api_server_restarts(stack, repo, second_plane):
    with register(stack, second_plane) as remote:
        app = watched_app(remote, repo)
        second_plane.stop_apiserver()
        try:
            wait_until(lambda: not trusted(stack, app), what="the watch to be distrusted")
        finally:
            second_plane.start_apiserver()
        wait_until_watched(stack, app)
        assert_heals(app)
        app.delete()


def test_watching_resumes_after_redis_restarts_empty(stack, repo):
    app = watched_app(stack, repo)
    stack.redis_server.stop()
    stack.redis_server.start()
    wait_until_watched(stack, app)
    assert_heals(app)
    assert stack.watcher.running


def test_a_pool_shares_its_clusters_and_outlives_its_watchers(stack, repo, control_plane):
    pool = {"annotations": {"gitops-reconciler/pool": "edge"}}
    stack.start("worker", "--pool=edge")
    watchers = {str(each.pid): each for each in (stack.start("watcher", "--pool=edge", env=SHORT_LEASE) for _ in "ab")}
    with (
        Relay(control_plane.port) as relay,
        register(stack, control_plane, **pool) as one,
        register(stack, control_plane, server=f"https://127.0.0.1:{relay.port}", **pool) as two,
    ):
        apps = [watched_app(one, repo), watched_app(two, repo)]

        def holders():
            return [watch_lease(stack, app).get("watcher", "").rpartition("-")[2] for app in apps]

        shared = wait_until(lambda: set(now := holders()) == set(watchers) and now, what="one cluster each")
        dead, heir = (watchers[pid] for pid in shared)
        os.kill(dead.pid, signal.SIGKILL)
        assert_heals(apps[0])
        wait_until(lambda: holders() == [str(heir.pid)] * 2)
        for app in apps:
            wait_until_watched(stack, app)

        before = last_trigger(stack, apps[1])
        heir.terminate()
        assert heir.wait(30) == 0
        assert holders() == ["", ""]
        apps[0].edit("ConfigMap", "a", EDIT)
        apps[0].refresh()
        assert apps[0].value("a") == "one"
        wait_until(lambda: last_trigger(stack, apps[1]) != before, what="apps to be woken when no watcher is left")
