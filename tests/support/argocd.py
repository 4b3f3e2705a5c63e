"""Leaves a cluster as Argo CD would: its field manager, its marks on objects, and its status on Applications."""

import json

from reconciler.model.objects import ObjectKey, version_of
from tests.support.manifests import deployment

MANAGER = "argocd-controller"
LABEL = "app.kubernetes.io/instance"
TRACKING_ID = "argocd.argoproj.io/tracking-id"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
THEN = "2024-03-01T09:00:00Z"


def deploy(app, manifests, method="annotation", server_side=False, manager=MANAGER):
    cluster = app.stack.cluster
    for manifest in manifests:
        metadata = {**manifest["metadata"], "namespace": app.namespace}
        key = ObjectKey.of({**manifest, "metadata": metadata})
        if "annotation" in method:
            mark = f"{app.name}:{key.group}/{key.kind}:{key.namespace}/{key.name}"
            metadata["annotations"] = {**metadata.get("annotations", {}), TRACKING_ID: mark}
        if "label" in method:
            metadata["labels"] = {**metadata.get("labels", {}), LABEL: app.name}
        marked = {**manifest, "metadata": metadata}
        if server_side:
            cluster.apply(marked, manager=manager)
        else:
            metadata["annotations"] = {**metadata.get("annotations", {}), LAST_APPLIED: json.dumps(marked)}
            path = cluster.resource(key.group, key.kind).collection_path(app.namespace)
            cluster.request("POST", path, query={"fieldManager": manager}, body=marked)


def record(app, revision, manifests, *, out_of_sync=(), extraneous=(), health="Healthy"):
    """The status after a successful sync of `revision`, as Argo CD saw it when it last looked."""
    spec = app.read()["spec"]
    at = {"revision": revision, "source": spec["source"]}

    def identity(manifest):
        return {**ObjectKey.of(manifest)._replace(namespace=app.namespace)._asdict(), "version": version_of(manifest)}

    def entry(manifest):
        if "argocd.argoproj.io/hook" in manifest["metadata"].get("annotations", {}):
            return {**identity(manifest), "hook": True, "requiresPruning": True}
        return {
            **identity(manifest),
            "status": "OutOfSync" if manifest["metadata"]["name"] in out_of_sync else "Synced",
        }

    status = {
        "sync": {
            "status": "OutOfSync" if out_of_sync or extraneous else "Synced",
            "revision": revision,
            "comparedTo": {"source": spec["source"], "destination": spec["destination"]},
        },
        "health": {"status": health},
        "resources": [
            *map(entry, manifests),
            *({**identity(each), "status": "OutOfSync", "requiresPruning": True} for each in extraneous),
        ],
        "history": [{"id": 7, "deployStartedAt": THEN, "deployedAt": THEN, "initiatedBy": {"username": "ana"}, **at}],
        "operationState": {
            "operation": {"initiatedBy": {"automated": True}, "retry": {"limit": 5}, "sync": {"revision": revision}},
            "phase": "Succeeded",
            "message": "all done",
            "startedAt": THEN,
            "finishedAt": THEN,
            "syncResult": {**at, "resources": [{**identity(each), "status": "Synced"} for each in manifests]},
        },
        "reconciledAt": THEN,
        "sourceType": "Directory",
        "resourceHealthSource": "appTree",
        "controllerNamespace": app.stack.namespace,
    }
    path = app.stack.cluster.resource("argoproj.io", "Application").object_path(app.stack.namespace, app.name)
    app.stack.cluster.request(
        "PATCH",
        path,
        query={"fieldManager": "argocd-application-controller"},
        body={"status": status},
        content_type="application/merge-patch+json",
    )


def controller(namespace, name="argocd-application-controller", kind="StatefulSet", replicas=1, labels=None, args=()):
    manifest = {**deployment(name, replicas, namespace=namespace), "kind": kind}
    manifest["metadata"]["labels"] = labels or {}
    manifest["spec"]["template"]["spec"]["containers"][0]["args"] = list(args)
    return manifest
