"""What each sync policy does, and leaves alone."""

import pytest

from tests.support.manifests import config_map, crd, custom, deployment, namespace_object, service
from tests.support.stack import FINALIZER, unique
from tests.support.waiting import wait_until

BY_HAND = {"data": {"value": "by hand"}}


def test_an_automated_app_reaches_synced_and_healthy_then_writes_nothing(stack, repo, kubectl):
    commit = repo.commit({"app/all.yaml": [deployment("web", 2), service("web"), config_map("settings")]})
    app = stack.add_app(repo, automated={"selfHeal": True, "prune": True})

    status = app.wait("Synced", "Healthy")

    assert status["sync"]["revision"] == status["history"][0]["revision"] == commit
    assert status["operationState"]["phase"] == "Succeeded"
    assert {(r["kind"], r["status"], r.get("health", {}).get("status")) for r in status["resources"]} == {
        ("ConfigMap", "Synced", None),
        ("Service", "Synced", "Healthy"),
        ("Deployment", "Synced", "Healthy"),
    }
    assert kubectl("get", "applications", "-n", stack.namespace, app.name, "--no-headers").split()[1:3] == [
        "Synced",
        "Healthy",
    ]
    applied = [resource for _, resource, _ in app.writes() if resource != "applications"]
    assert applied == ["configmaps", "services", "deployments"]
    app.refresh()
    before = app.writes()
    assert app.refresh().ok and app.refresh(hard=True).ok
    assert app.writes() == before


@pytest.mark.parametrize("automated", [None, {"enabled": False, "selfHeal": True, "prune": True}])
def test_a_manual_app_shows_drift_and_leaves_it(stack, repo, automated):
    repo.commit({"app/a.yaml": config_map("a")})
    app = stack.add_app(repo, automated=automated)
    app.wait("OutOfSync", "Missing")
    assert app.value("a") is None

    assert app.sync().ok
    assert app.state == ("Synced", "Healthy")
    app.edit("ConfigMap", "a", BY_HAND)

    assert app.refresh().message == "OutOfSync, not syncing because automated sync is off"
    assert app.value("a") == "by hand"


def test_without_self_heal_only_a_change_to_the_apps_objects_syncs(stack, repo):
    repo.commit({"app/a.yaml": config_map("a"), "app/b.yaml": config_map("b")})
    app = stack.add_app(repo, automated={})
    app.wait()
    app.edit("ConfigMap", "a", BY_HAND)

    unrelated = repo.commit({"other/x.yaml": config_map("x"), "app/README.md": "words"})
    result = app.refresh()
    assert (result.revision, result.message) == (unrelated, "OutOfSync, not syncing because selfHeal is off")
    assert app.value("a") == "by hand"

    repo.commit({"app/b.yaml": config_map("b", "two")})
    assert app.refresh().sync == "Synced"
    assert (app.value("a"), app.value("b")) == ("one", "two")


def test_self_heal_reverts_scaling_editing_and_deleting(stack, repo, kubectl):
    repo.commit({"app/all.yaml": [deployment("web", 3), service("web"), config_map("a")]})
    app = stack.add_app(repo, automated={"selfHeal": True})
    app.wait()

    kubectl("scale", "-n", app.namespace, "deployment/web", "--replicas=10")
    app.edit("Service", "web", {"spec": {"ports": [{"port": 81}]}})
    kubectl("delete", "-n", app.namespace, "configmap/a")

    assert app.refresh().sync == "Synced"
    assert app.live("Deployment", "web")["spec"]["replicas"] == 3
    assert [port["port"] for port in app.live("Service", "web")["spec"]["ports"]] == [80]
    assert app.value("a") == "one"
    assert len(app.status["history"]) == 1


def test_a_heal_removes_what_replaced_ours(stack, repo):
    web = deployment("web", 0)
    web["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "MODE", "value": "safe"}]
    repo.commit({"app/web.yaml": web})
    app = stack.add_app(repo, automated={"selfHeal": True})
    app.wait()
    renamed = {"name": "main", "image": "web:1", "env": [{"name": "OTHER", "value": "x"}]}
    app.edit("Deployment", "web", {"spec": {"template": {"spec": {"containers": [renamed]}}}})

    assert app.refresh().sync == "Synced"
    [container] = app.live("Deployment", "web")["spec"]["template"]["spec"]["containers"]
    assert container["env"] == [{"name": "MODE", "value": "safe"}]


def test_prune_is_off_until_it_is_asked_for(stack, repo):
    repo.commit({"app/a.yaml": config_map("a"), "app/b.yaml": config_map("b")})
    app = stack.add_app(repo, automated={"selfHeal": True})
    app.wait()

    repo.commit({"app/b.yaml": None})
    assert "prune is off" in app.refresh().message
    assert app.value("b") == "one"
    assert [r["name"] for r in app.status["resources"] if r.get("requiresPruning")] == ["b"]

    app.patch({"spec": {"syncPolicy": {"automated": {"prune": True}}}})
    assert [r["name"] for r in app.wait()["resources"]] == ["a"]
    assert app.value("b") is None


def test_an_app_is_not_pruned_to_nothing_without_allow_empty(stack, repo):
    repo.commit({"app/a.yaml": config_map("a"), "app/README.md": "words"})
    app = stack.add_app(repo, automated={"prune": True})
    app.wait()

    repo.commit({"app/a.yaml": None})
    app.refresh()
    assert "allowEmpty" in app.conditions("SyncError")
    assert app.value("a") == "one"

    app.patch({"spec": {"syncPolicy": {"automated": {"allowEmpty": True}}}})
    app.wait("Synced", "Healthy")
    assert app.value("a") is None and not app.conditions()


def test_a_namespace_a_crd_and_its_objects_go_in_one_sync(stack, repo):
    group = f"{unique('g')}.example.com"
    repo.commit({"app/all.yaml": [custom(group, "small"), crd(group), config_map("a")]})
    app = stack.add_app(repo, namespace=unique("made"), options=["CreateNamespace=true"])

    result = app.sync()

    assert (result.ok, result.sync) == (True, "Synced"), result
    assert app.live("Widget", "small", group)["spec"] == {"size": 1}


def test_a_missing_namespace_fails_the_sync_until_it_exists(stack, repo):
    repo.commit({"app/a.yaml": config_map("a")})
    retry = {"limit": 0, "backoff": {"duration": "1s", "maxDuration": "1s"}}
    app = stack.add_app(repo, namespace=unique("late"), automated={}, syncPolicy={"retry": retry})
    wait_until(lambda: f'namespaces "{app.namespace}" not found' in app.conditions("SyncError"))
    assert app.state == ("OutOfSync", "Missing")

    stack.cluster.create(namespace_object(app.namespace))

    app.wait("Synced")


def test_text_reaches_the_cluster_as_it_is_in_git(stack, repo):
    text = "a\x7f \x85 \x9b \u2028 \u2029 \ufeff \uffff \u00e9 \U0001f600 z"
    repo.commit({"app/a.json": config_map("a", text)})
    app = stack.add_app(repo, automated={})
    app.wait()
    assert app.value("a") == text


def test_health_is_independent_of_sync_status(stack, repo):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}}
    repo.commit({"app/pod.yaml": pod | {"spec": {"containers": [{"name": "main", "image": "crash:1"}]}}})
    app = stack.add_app(repo, automated={})

    assert "Pod" in app.wait("Synced", "Degraded")["health"]["message"]


@pytest.mark.parametrize(("finalizers", "left"), [([FINALIZER], None), ([], "one")])
def test_deleting_an_app_cascades_only_with_the_finalizer(stack, repo, finalizers, left):
    repo.commit({"app/all.yaml": [config_map("a"), deployment("web")]})
    app = stack.add_app(repo, automated={"selfHeal": True}, metadata={"finalizers": finalizers})
    app.wait()
    stack.cluster.create(config_map("not-ours", namespace=app.namespace))
    app.patch(
        {"spec": {"source": {"repoURL": "file:///nowhere", "typo": 1}}}
    )  # Deleting needs no Git and no valid source.

    app.delete()

    wait_until(lambda: app.read() is None and stack.store.summaries.get(app.name) is None)
    assert (app.value("a"), app.value("not-ours")) == (left, "one")
    assert (app.live("Deployment", "web") is None) == (left is None)
