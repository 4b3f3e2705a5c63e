"""Hooks and rollouts that end when a test says so, and the audit log's account of what ran."""

import json

from tests.support.manifests import deployment, hook, job, wave
from tests.support.waiting import wait_until

OUTCOME = "sandbox.gitops-reconciler/outcome"


def hook_job(name, phase, policy=None, in_wave=0, **options):
    return job(name, annotations=hook(phase, policy) | wave(in_wave), **options)


def generated(manifest):
    """The same hook with `generateName`."""
    metadata = dict(manifest["metadata"])
    return {**manifest, "metadata": {"generateName": metadata.pop("name") + "-", **metadata}}


def held_deployment(name, **options):
    """Its Pod does not start until `let_pods_run`."""
    manifest = deployment(name, **options)
    manifest["spec"]["template"]["metadata"]["annotations"] = {OUTCOME: "pending"}
    return manifest


def let_pods_run(app, prefix, outcome=None):
    def held():
        pods = app.stack.cluster.list("", "Pod", app.namespace).items
        waiting = [pod["metadata"] for pod in pods if pod["metadata"].get("annotations", {}).get(OUTCOME) == "pending"]
        return [pod["name"] for pod in waiting if pod["name"].startswith(prefix)]

    for name in wait_until(held, what=f"a held Pod of {prefix}"):
        app.edit("Pod", name, {"metadata": {"annotations": {OUTCOME: outcome}}})


def wait_for_message(app, text):
    def said():
        assert text in app.operation.get("message", ""), app.status
        return True

    wait_until(said, what=f"the operation to say {text!r}")


def finished(app):
    def over():
        operation = app.operation
        assert operation.get("phase") in ("Succeeded", "Failed", "Error"), app.status
        return operation

    return wait_until(over, what="the operation to end")


def our_requests(stack, mentioning):
    """As `Stack.audit`, without parsing what other tests did."""
    lines = stack.control_plane.audit_log.read_text().splitlines(keepends=True)
    found = (
        json.loads(line) for line in lines if mentioning in line and "gitops-reconciler/" in line and line[-1] == "\n"
    )
    ours = (event for event in found if event.get("userAgent", "").startswith("gitops-reconciler/"))
    return [event for event in ours if event["stage"] == "ResponseComplete" and "objectRef" in event]


def events(app):
    """("create" or "delete", name) for what we did in the app's namespace, in order, from the API server's log."""
    found = []
    for event in our_requests(app.stack, app.namespace):
        ref, code = event["objectRef"], event["responseStatus"]["code"]
        if ref.get("namespace") == app.namespace and "dryRun=All" not in event["requestURI"]:
            if code == 201:
                found.append(("create", ref.get("name")))
            elif event["verb"] == "delete" and code < 300:
                found.append(("delete", ref["name"]))
    return found


def created(app):
    return [name for verb, name in events(app) if verb == "create"]


def deleted(app):
    return [name for verb, name in events(app) if verb == "delete"]
