"""`install`, and what the Application CRD accepts."""

import copy
import typing

import pytest

from reconciler.cluster.errors import Invalid
from reconciler.cluster.install import install
from reconciler.model.base import Model
from reconciler.model.objects import ObjectKey
from reconciler.model.status import ComparedTo, Operation, Status, SyncStatus

HOME = "install-test"
NOW = "2026-01-01T00:00:00Z"
SPEC = {"project": "default", "source": {"repoURL": "r", "path": "."}, "destination": {"name": "in-cluster"}}
# The model shares these with other parts of the status; Argo CD has no such fields here.
NOT_IN_ARGO_CD = {SyncStatus: {"source", "sources"}, ComparedTo: {"revision", "revisions"}}


@pytest.fixture(scope="module", autouse=True)
def first_install(cluster):
    return install(cluster, HOME)


def application(**fields):
    metadata = {"name": "shop", "namespace": HOME}
    return {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": SPEC, **fields}


def filled(kind, name=""):
    """A value with every field that the model has, at every depth."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if name == "ignoreDifferences":
        return [{"kind": "Deployment", "jsonPointers": ["/spec/replicas"]}]
    if origin is tuple:
        return [filled(arguments[0])]
    if origin is dict:
        return {"key": "value"}
    if arguments:
        return filled(arguments[0], name)
    if issubclass(kind, Model):
        fields = [each for key, each in kind.model_fields.items() if key not in NOT_IN_ARGO_CD.get(kind, ())]
        return {each.alias: filled(each.annotation, each.alias) for each in fields}
    return {bool: True, int: 1}.get(kind) or (NOW if name.endswith(("At", "Time")) else "text")


def test_a_second_install_changes_nothing(cluster, first_install):
    assert {(f"Namespace {HOME}", True), (f"AppProject {HOME}/default", True)} <= set(first_install)
    project = ObjectKey("argoproj.io", "AppProject", HOME, "default")
    assert cluster.get(project)["spec"]["sourceRepos"] == ["*"]
    edited = cluster.patch(project, {"spec": {"sourceRepos": ["only-this"]}})
    assert [created for _, created in install(cluster, HOME)] == [False] * 5
    assert cluster.get(project) == edited


def test_kubectl_shows_sync_and_health(cluster, kubectl):
    status = {"sync": {"status": "Synced", "revision": "abc"}, "health": {"status": "Healthy"}}
    cluster.apply({**application(status=status), "metadata": {"name": "shown", "namespace": HOME}})
    assert " ".join(kubectl("get", "app", "-n", HOME).split()) == "NAME SYNC STATUS HEALTH STATUS shown Synced Healthy"
    assert kubectl("get", "apps", "-n", HOME, "-o", "wide").split()[-2:] == ["abc", "default"]
    assert "default" in kubectl("get", "appproj,appset", "-n", HOME)


def test_every_field_of_the_model_is_stored(cluster):
    sent = application(status=filled(Status), operation=filled(Operation))
    stored = cluster.create(sent, dry_run=True)
    assert (stored["status"], stored["operation"]) == (sent["status"], sent["operation"])


@pytest.mark.parametrize(
    "path",
    [
        *(f"operationState.{name}" for name in ("operation", "phase", "startedAt", "syncResult.revision")),
        *(f"operationState.syncResult.resources.0.{n}" for n in ("group", "version", "kind", "namespace", "name")),
        "operationState.operation.sync.source.repoURL",
        "sync.status",
        "sync.comparedTo.destination",
        "history.0.id",
        "history.0.deployedAt",
        "conditions.0.type",
        "conditions.0.message",
    ],
)
def test_a_status_needs_what_argo_cd_requires(cluster, path):
    status = place = copy.deepcopy(filled(Status))
    *steps, last = path.split(".")
    for step in steps:
        place = place[int(step) if step.isdigit() else step]
    del place[last]
    with pytest.raises(Invalid, match=f"{last}: Required"):
        cluster.create(application(status=status), dry_run=True)


def test_unknown_fields_stay_in_the_spec_and_leave_the_status(cluster):
    spec = {**SPEC, "source": {"repoURL": "r", "pth": "."}, "syncPolicy": {"automated": {"selfheal": True}}}
    sent = application(spec=spec, status={"ours": 1, "sourceType": "Helm"})
    stored = cluster.create(sent, dry_run=True, validate=False)
    assert (stored["spec"], stored["status"]) == (spec, {"sourceType": "Helm"})
    with pytest.raises(Invalid, match="date-time"):
        cluster.create(application(status={"reconciledAt": "today"}), dry_run=True)
