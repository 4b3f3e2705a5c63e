"""An ignored field is never drift, and survives every write of ours."""

import threading
from contextlib import contextmanager

import pytest

from tests.support.manifests import deployment
from tests.support.waiting import wait_until

DEPLOYMENTS = {"group": "apps", "kind": "Deployment"}


def web(image, level="info"):
    manifest = deployment("web", 1, image)
    manifest["spec"]["paused"] = True  # No pods, however far the rival scales it.
    manifest["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "LEVEL", "value": level}]
    return manifest


def container(app):
    return app.live("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]


def set_container(app, **fields):
    path = f"/apis/apps/v1/namespaces/{app.namespace}/deployments/web"
    patch = {"spec": {"template": {"spec": {"containers": [{"name": "main", **fields}]}}}}
    content_type = "application/strategic-merge-patch+json"
    app.stack.cluster.request(
        "PATCH", path, query={"fieldManager": "kubectl-set"}, body=patch, content_type=content_type
    )


@contextmanager
def autoscaler(app):
    """Keeps raising `replicas` through the scale subresource, and notes each time it finds another's value."""
    path = f"/apis/apps/v1/namespaces/{app.namespace}/deployments/web/scale"
    stop, scaled, overwritten = threading.Event(), [], []

    def run():
        while not stop.wait(0.03):
            if scaled and (found := app.stack.cluster.request("GET", path)["spec"]["replicas"]) != scaled[-1]:
                overwritten.append(found)
            body, options = {"spec": {"replicas": len(scaled) + 2}}, {"content_type": "application/merge-patch+json"}
            app.stack.cluster.request("PATCH", path, query={"fieldManager": "autoscaler"}, body=body, **options)
            scaled.append(len(scaled) + 2)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        wait_until(lambda: scaled)
        yield overwritten
    finally:
        stop.set()
        thread.join()
    assert app.live("Deployment", "web")["spec"]["replicas"] == scaled[-1]


@pytest.mark.parametrize(
    "rule",
    [
        {"jsonPointers": ["/spec/replicas"]},
        {"jqPathExpressions": [".spec.replicas"]},
        {"managedFieldsManagers": ["autoscaler"]},
    ],
    ids=lambda rule: next(iter(rule)),
)
def test_an_autoscalers_replicas_survive_heals_and_commits(stack, repo, rule):
    repo.commit({"app/web.yaml": web("web:1")})
    app = stack.add_app(repo, automated={"selfHeal": True}, ignoreDifferences=[DEPLOYMENTS | rule])
    app.wait()

    with autoscaler(app) as overwritten:
        assert app.refresh().sync == "Synced"
        set_container(app, image="web:by-hand")
        assert app.refresh().sync == "Synced"
        assert container(app)["image"] == "web:1"
        repo.commit({"app/web.yaml": web("web:2")})
        assert app.refresh().sync == "Synced"
        assert container(app)["image"] == "web:2"

    assert overwritten == []


def test_a_rule_in_argocd_cm_keeps_a_field_inside_a_list_without_a_restart(new_stack, repo):
    stack = new_stack().start_roles()
    repo.commit({"app/web.yaml": web("web:1")})
    app = stack.add_app(repo, automated={"selfHeal": True})
    app.wait()
    key = "resource.customizations.ignoreDifferences.apps_Deployment"
    stack.configure(
        {key: """jqPathExpressions: ['.spec.template.spec.containers[].env[] | select(.name == "LEVEL").value']"""}
    )

    set_container(app, image="web:by-hand", env=[{"name": "LEVEL", "value": "debug"}])

    assert app.refresh().sync == "Synced"
    assert (container(app)["image"], container(app)["env"][0]["value"]) == ("web:1", "debug")

    stack.configure({key: "jqPathExpressions: [oops"})
    wait_until(lambda: "argocd-cm" in app.conditions("ComparisonError"))
    assert container(app)["env"][0]["value"] == "debug"
