import threading
from dataclasses import replace

import pytest

from reconciler.diff.rules import Handling
from reconciler.errors import InputError
from tests.support.drift import CONTAINERS, containers, deployment, env, ignoring, manifest
from tests.support.waiting import wait_until

REPLICAS = {
    "pointer": ignoring("/spec/replicas"),
    "jq": ignoring(jq=[".spec.replicas"]),
    "manager": ignoring(managers=["autoscaler"]),
}


@pytest.fixture(scope="module")
def route(drift_bench):
    return drift_bench.custom_kind({"x-kubernetes-preserve-unknown-fields": True})


@pytest.mark.parametrize("rule", REPLICAS)
def test_heals_never_undo_a_rival_that_keeps_scaling(drift_bench, rule):
    web = drift_bench.synced(deployment(), REPLICAS[rule])
    stop, scaled, undone = threading.Event(), [web.scale(10)["spec"]["replicas"]], []

    def autoscale():
        while not stop.wait(0.03):
            if (replicas := web.live["spec"]["replicas"]) != scaled[-1]:
                undone.append(replicas)
            scaled.append(web.scale(scaled[-1] + 1)["spec"]["replicas"])

    rival = threading.Thread(target=autoscale)
    rival.start()
    try:
        for _ in range(4):
            web.set(f"{CONTAINERS}/0/image", "web:2")
            stale, count = web.live, len(scaled)
            wait_until(lambda count=count: len(scaled) > count + 1)
            assert [change.path for change in web.compare(stale).changes] == [f"{CONTAINERS}/0/image"]
            assert containers(web.apply_over(stale))[0]["image"] == "web:1"
            assert web.drift() == []
    finally:
        stop.set()
        rival.join()
    assert undone == [] and web.live["spec"]["replicas"] == scaled[-1]


@pytest.mark.parametrize("in_git", [7, None])
def test_an_ignored_field_that_only_we_own_stays(drift_bench, in_git):
    web = drift_bench.synced(deployment(), REPLICAS["pointer"])
    web.git["spec"]["replicas"] = in_git
    assert web.drift() == []
    containers(web.git)[0]["image"] = "web:2"
    comparison = web.compare()
    assert "replicas" not in comparison.before["spec"] and "replicas" not in comparison.after["spec"]
    assert web.sync()["spec"]["replicas"] == 3


def test_a_managers_field_follows_git_until_the_manager_takes_it(drift_bench):
    web = drift_bench.synced(deployment(), REPLICAS["manager"])
    web.git["spec"]["replicas"] = 4
    assert web.sync()["spec"]["replicas"] == 4
    web.scale(9)
    for image in ("web:2", "web:3"):
        containers(web.git)[0]["image"] = image
        live = web.sync()
        owners = [
            e["manager"] for e in live["metadata"]["managedFields"] if "f:replicas" in e["fieldsV1"].get("f:spec", {})
        ]
        assert (live["spec"]["replicas"], owners) == (9, ["autoscaler"])
    web.scale(5, "kubectl")
    assert web.drift() == ["/spec/replicas"]


def test_a_managers_leaf_does_not_hide_the_rest_of_its_item(drift_bench):
    web = drift_bench.synced(deployment(env=env(A="1")), ignoring(managers=["tuner"]))
    web.add(f"{CONTAINERS}/0/resources", {"limits": {"cpu": "2"}}, "tuner")
    web.add(f"{CONTAINERS}/-", {"name": "side", "image": "side:1"}, "tuner")
    containers(web.git)[0] |= {"image": "web:2", "resources": {"limits": {"cpu": "1", "memory": "1Gi"}}}
    first, second = containers(web.sync())
    assert (first["image"], first["resources"]["limits"]) == ("web:2", {"cpu": "2", "memory": "1Gi"})
    assert second["name"] == "side"


@pytest.mark.parametrize(
    "handling",
    [
        ignoring(f"{CONTAINERS}/0/image"),
        ignoring(jq=[".spec.template.spec.containers[0].image"]),
        ignoring(jq=['.spec.template.spec.containers[] | select(.name == "web") | .image']),
    ],
)
def test_a_leaf_follows_its_item_when_the_live_list_grew(drift_bench, handling):
    web = drift_bench.synced(deployment(env=env(A="1")), handling)
    web.set(f"{CONTAINERS}/0/image", "web:9")
    web.add(f"{CONTAINERS}/0", {"name": "side", "image": "side:1"}, "injector")
    assert web.drift() == []
    containers(web.git)[0]["env"] = env(A="2")
    side, main = containers(web.sync())
    assert (side["image"], main["image"], main["env"]) == ("side:1", "web:9", env(A="2"))


def test_items_come_and_go_with_git_though_a_leaf_in_each_is_ignored(drift_bench):
    web = drift_bench.synced(deployment(), ignoring(jq=[".spec.template.spec.containers[].image"]))
    web.set(f"{CONTAINERS}/0/image", "web:9")
    containers(web.git).insert(0, {"name": "new", "image": "new:1"})
    assert [c["image"] for c in containers(web.sync())] == ["new:1", "web:9"]
    containers(web.git).pop()
    assert [c["image"] for c in containers(web.sync())] == ["new:1"]


def test_an_ignored_item_stays_edited_added_or_removed(drift_bench):
    handling = ignoring(jq=['.spec.template.spec.containers[].env[] | select(.name | startswith("X"))'], healing=True)
    web = drift_bench.synced(deployment(env=env(X1="git", A="1", X2="git")), handling)
    web.set(f"{CONTAINERS}/0/env", env(X1="live", A="1", X3="live"))
    assert web.drift() == []
    web.remove(f"{CONTAINERS}/0/env/1")
    result = containers(web.sync())[0]["env"]
    assert {item["name"]: item["value"] for item in result} == {"X1": "live", "A": "1", "X3": "live"}


def test_a_leaf_in_an_unkeyed_list_stays_while_gits_other_edits_land(drift_bench, route):
    def backend(host, weight, timeout=1):
        return {"to": {"host": host}, "weight": weight, "timeout": timeout}

    git = route(backends=[backend("a", 100), backend("b", 0)])
    subject = drift_bench.synced(git, ignoring(jq=[".spec.backends[].weight"]))
    subject.set("/spec/backends", [backend("a", 60), backend("b", 40)], "canary")
    assert subject.drift() == []
    subject.set("/spec/backends", [backend("stray", 1), backend("b", 30), backend("a", 70)], "canary")
    subject.git["spec"]["backends"] = [backend("a", 100, timeout=5), backend("b", 0), backend("c", 5, timeout=9)]
    assert subject.sync()["spec"]["backends"] == [backend("a", 70, 5), backend("b", 30), backend("c", 5, 9)]


def test_a_rivals_atomic_value_is_not_cut_down_to_its_ignored_part(drift_bench):
    web = drift_bench.synced(deployment(), ignoring("/spec/template/spec/nodeSelector/zone"))
    web.add("/spec/template/spec/nodeSelector", {"zone": "a", "disk": "ssd"}, "placer")
    assert web.drift() == []
    assert web.sync()["spec"]["template"]["spec"]["nodeSelector"] == {"zone": "a", "disk": "ssd"}


def test_an_ignored_leaf_survives_the_heal_of_its_items_key(drift_bench):
    git = manifest("v1", "Service", spec={"ports": [{"name": "http", "port": 80, "targetPort": 1000}]})
    subject = drift_bench.synced(git, ignoring("/spec/ports/0/targetPort"))
    subject.set("/spec/ports/0", {"name": "http", "port": 81, "targetPort": 2000})
    assert [(p["port"], p["targetPort"]) for p in subject.sync()["spec"]["ports"]] == [(80, 2000)]


def test_an_ignored_field_that_is_absent_live_stays_absent(drift_bench):
    subject = drift_bench.synced(manifest("v1", "ConfigMap", data={"a": "1", "b": "1"}), ignoring("/data/a"))
    subject.remove("/data/a")
    assert subject.drift() == []
    subject.git["data"]["b"] = "2"
    assert subject.sync()["data"] == {"b": "2"}


def test_a_sync_may_be_told_to_write_ignored_fields(drift_bench):
    web = drift_bench.synced(deployment(), replace(REPLICAS["pointer"], keep_ignored=False))
    web.scale(9)
    assert web.drift() == []
    assert web.sync()["spec"]["replicas"] == 3


def test_a_random_value_is_written_once_and_again_only_when_lost(drift_bench):
    handling = Handling(volatile=(("stringData", "pw"),), keep_ignored=False)
    secret = drift_bench.synced(manifest("v1", "Secret", stringData={"pw": "one", "user": "a"}), handling)
    secret.git["stringData"]["pw"] = "two"
    assert secret.drift() == []
    assert secret.sync()["data"]["pw"] == "b25l"
    secret.remove("/data/pw")
    assert secret.sync()["data"]["pw"] == "dHdv"


def test_no_rule_hides_the_tracking_annotation(drift_bench):
    subject = drift_bench.synced(manifest("v1", "ConfigMap"), ignoring("/metadata/annotations"))
    subject.edit({"metadata": {"annotations": {"theirs": "1"}}})
    mark = {"argocd.argoproj.io/tracking-id": "shop:/ConfigMap:a/b"}
    subject.git["metadata"]["annotations"] = {**mark, "ours": "1"}
    assert subject.sync()["metadata"]["annotations"] == {**mark, "theirs": "1"}


@pytest.mark.parametrize("handling", [ignoring("spec/replicas"), ignoring(jq=[".spec["])])
def test_a_bad_rule_stops_the_write(drift_bench, handling):
    web = drift_bench.synced(deployment())
    web.handling = handling
    with pytest.raises(InputError, match="spec"):
        web.apply_over(web.live, guard=pytest.fail)
