"""Objects that kubectl or Argo CD deployed before us."""

import json

import pytest

from reconciler.diff.rules import Handling
from reconciler.model.objects import LAST_APPLIED
from reconciler.model.tracking import TRACKING_ID
from tests.support.drift import containers, deployment, env, ignoring, manifest

LABEL = "app.kubernetes.io/instance"


@pytest.fixture(params=["kubectl", "argocd-client-side", "argocd-server-side"])
def adopted(request, drift_bench):
    def deploy(git, handling=None):
        subject = drift_bench(git, handling)
        if request.param == "argocd-server-side":
            subject.cluster.apply(subject.git, manager="argocd-controller")
        else:
            flags = ["--field-manager=argocd-controller"] if request.param != "kubectl" else []
            drift_bench.kubectl.apply(subject.git, "--validate=false", *flags)
        return subject

    return deploy


def test_it_is_synced_as_it_stands_and_then_follows_git(adopted):
    probe = {"httpGet": {"port": 80}}
    git = deployment(env=env(A="1", B="2"), livenessProbe=probe, ports=[{"containerPort": 80, "protocol": "TCP"}])
    web = adopted(git, ignoring("/spec/replicas", strict=True))
    template = web.live["spec"]["template"]
    assert web.drift() == []

    container = containers(web.git)[0]
    del web.git["spec"]["replicas"], container["ports"][0]["protocol"]
    assert web.drift() == []
    web.git["metadata"]["labels"] = {"new": "1"}
    live = web.sync()
    assert live["spec"]["template"] == template and live["spec"]["replicas"] == 3

    container["env"].pop()
    del container["livenessProbe"]
    assert len(web.drift()) == 2
    [result] = containers(web.sync())
    assert result["env"] == env(A="1") and "livenessProbe" not in result


def test_what_left_git_before_our_first_write_goes(adopted):
    web = adopted(deployment(env=env(A="1", B="2"), livenessProbe={"httpGet": {"port": 80}}))
    web.edit({"metadata": {"labels": {"theirs": "1"}}}, "operator")
    web.scale(8)
    del web.git["spec"]["replicas"]
    containers(web.git)[0] = {"name": "web", "image": "web:1", "env": env(A="1")}
    assert [path.partition("/0/")[2] for path in web.drift()] == ["env/1", "livenessProbe"]
    web.git["spec"]["strategy"] = {"type": "Recreate"}
    assert len(web.drift()) == 4
    live = web.sync()
    assert containers(live)[0]["env"] == env(A="1") and "livenessProbe" not in containers(live)[0]
    assert (live["metadata"]["labels"], live["spec"]["replicas"]) == ({"theirs": "1"}, 8)


def test_a_secret_loses_its_old_key_and_its_plain_copy(adopted):
    secret = adopted(manifest("v1", "Secret", stringData={"a": "first-value", "b": "second-value"}))
    assert secret.drift() == []
    del secret.git["stringData"]["b"]
    assert secret.drift() == ["/data/b"]
    assert "-value" not in repr(secret.compare())
    live = secret.sync()
    assert list(live["data"]) == ["a"] and "-value" not in json.dumps(live)


def test_a_port_changed_in_git_replaces_the_old_one(adopted):
    service = adopted(manifest("v1", "Service", spec={"ports": [{"port": 80}]}))
    address = service.live["spec"]["clusterIP"]
    service.git["spec"]["ports"] = [{"port": 81}]
    assert service.drift()
    spec = service.sync()["spec"]
    assert ([port["port"] for port in spec["ports"]], spec["clusterIP"]) == ([81], address)


@pytest.mark.parametrize("record", [json.dumps(manifest("v1", "ConfigMap", data={"b": "1", "c": "1"})), "[not json"])
def test_a_stale_record_is_not_drift(drift_bench, record):
    subject = drift_bench.synced(manifest("v1", "ConfigMap", data={"a": "1"}))
    subject.edit({"metadata": {"annotations": {LAST_APPLIED: record}}}, "kubectl-client-side-apply")
    subject.edit({"data": {"b": "2"}}, "operator")
    assert subject.drift() == []
    assert subject.sync()["data"] == {"a": "1", "b": "2"}


def test_an_object_with_no_recorded_owners_follows_git(drift_bench):
    subject = drift_bench(manifest("v1", "ConfigMap", data={"a": "1", "b": "1"}))
    drift_bench.kubectl.apply(subject.git, "--validate=false")
    assert "managedFields" not in subject.set("/metadata/managedFields", [{}])["metadata"]
    assert subject.drift() == []
    del subject.git["data"]["b"]
    assert subject.drift() == ["/data/b"]
    assert subject.sync()["data"] == {"a": "1"}


@pytest.mark.parametrize(("label", "in_sync"), [("shop", True), ("other", False)])
def test_this_apps_label_stands_in_for_the_annotation(drift_bench, label, in_sync):
    git = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"labels": {LABEL: label}}}
    subject = drift_bench(git, Handling(tracking_label=LABEL))
    subject.cluster.apply(subject.git, manager="argocd-controller")
    subject.git["metadata"] |= {"labels": {}, "annotations": {TRACKING_ID: f"shop:{subject.key.id}"}}
    assert subject.compare().in_sync == in_sync
    subject.git["data"] = {"a": "1"}
    assert "/data/a" in subject.drift()


@pytest.mark.parametrize("manager", ["kubectl-create", "gitops-reconciler"])
def test_what_was_never_applied_outlives_everything_of_gits(drift_bench, manager):
    subject = drift_bench.synced(manifest("v1", "ConfigMap"))
    subject.edit({"metadata": {"labels": {"theirs": "1"}}, "data": {"theirs": "1", "a": "1"}}, manager)
    subject.git["metadata"]["labels"], subject.git["data"] = {"ours": "1"}, {"a": "1"}
    subject.sync()
    del subject.git["metadata"]["labels"], subject.git["data"]
    assert subject.drift() == ["/data/a", "/metadata/labels/ours"]
    writes = []
    live = subject.apply_over(subject.live, guard=writes.append)
    assert len(writes) == 1 and live["data"] == live["metadata"]["labels"] == {"theirs": "1"}
