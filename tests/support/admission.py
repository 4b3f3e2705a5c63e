"""Real admission for one namespace: policies that deny, quotas, and webhooks that stamp or do not answer."""

import base64
import json
import threading
import time
from contextlib import contextmanager

from reconciler.cluster.errors import ApiError
from reconciler.model.objects import ObjectKey
from reconciler.sandbox.ports import free_port
from tests.support.drift import deployment
from tests.support.repository_servers import WebServer
from tests.support.waiting import wait_until

_VERSION = "admissionregistration.k8s.io/v1"


def refused(cluster, manifest):
    """The error that a dry run of the manifest gets, or None."""
    try:
        cluster.apply(manifest, dry_run=True)
    except ApiError as error:
        return error


def ingress(name, *hosts, **metadata):
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    rules = [
        {"host": host, "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}} for host in hosts
    ]
    metadata = {"name": name, **metadata}
    return {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": {"rules": rules}}


def _scope(namespace):
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}


def _rules(resource):
    return [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": [resource]}]


@contextmanager
def _installed(cluster, namespace, **bodies):
    made = [
        cluster.create({"apiVersion": _VERSION, "kind": kind, "metadata": {"name": namespace}, **body})
        for kind, body in bodies.items()
    ]
    try:
        yield
    finally:
        for each in made:
            cluster.delete(ObjectKey.of(each), uid=each["metadata"]["uid"], propagation="Background")


@contextmanager
def hosts_taken(cluster, namespace, holders):
    """Denies an Ingress a host that `holders` gives to another name, in the words of ingress-nginx."""
    validations = [
        {
            "expression": f"object.metadata.name == '{name}' || object.spec.rules.all(rule, rule.host != '{host}')",
            "message": f'host "{host}" and path "/" is already defined in ingress {namespace}/{name}',
        }
        for host, name in holders.items()
    ]
    policy = {"matchConstraints": {"resourceRules": _rules("ingresses")}, "validations": validations}
    binding = {"policyName": namespace, "validationActions": ["Deny"], "matchResources": _scope(namespace)}
    bodies = {"ValidatingAdmissionPolicy": {"spec": policy}, "ValidatingAdmissionPolicyBinding": {"spec": binding}}
    with _installed(cluster, namespace, **bodies):
        wait_until(lambda: refused(cluster, ingress("probe", *holders, namespace=namespace)))
        yield


def webhook_down(cluster, namespace, resource):
    webhook = {
        "name": "down.example.com",
        "clientConfig": {"url": f"https://127.0.0.1:{free_port()}/"},
        "rules": _rules(resource),
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        **_scope(namespace),
    }
    return _installed(cluster, namespace, ValidatingWebhookConfiguration={"webhooks": [webhook]})


def _stamp(request):
    review = json.loads(request.body)
    annotations = review["request"]["object"]["metadata"].get("annotations", {}) | {"written-at": str(time.time())}
    if "wish" in annotations:
        annotations["granted"] = annotations.pop("wish")
    patch = json.dumps([{"op": "add", "path": "/metadata/annotations", "value": annotations}]).encode()
    response = {"uid": review.pop("request")["uid"], "allowed": True, "patchType": "JSONPatch"}
    review["response"] = response | {"patch": base64.b64encode(patch).decode()}
    return 200, {"Content-Type": "application/json"}, json.dumps(review).encode()


def _calling(server, authority, namespace, rules):
    return {
        "name": "test.example.com",
        "clientConfig": {"url": server.url, "caBundle": base64.b64encode(authority.cert_file.read_bytes()).decode()},
        "rules": rules,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
        **_scope(namespace),
    }


@contextmanager
def holding(cluster, namespace, name, serving, authority):
    """Keeps a write or deletion of one ConfigMap waiting until the block ends. Yields whether one has come."""
    probed, reached, released = threading.Event(), threading.Event(), threading.Event()

    def answer(request):
        review = json.loads(request.body)
        asked = review.pop("request")
        probed.set()
        if asked["name"] == name and not asked["dryRun"]:
            reached.set()
            released.wait(30)
        review["response"] = {"uid": asked["uid"], "allowed": True}
        return 200, {"Content-Type": "application/json"}, json.dumps(review).encode()

    rules = [{**_rules("configmaps")[0], "operations": ["*"]}]
    webhook = _calling(serving(WebServer(authority, answer=answer)), authority, namespace, rules)
    probe = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "probe", "namespace": namespace}}
    with _installed(cluster, namespace, ValidatingWebhookConfiguration={"webhooks": [webhook]}):
        wait_until(lambda: cluster.apply(probe, dry_run=True) and probed.is_set())
        try:
            yield reached.is_set
        finally:
            released.set()


@contextmanager
def stamping(cluster, namespace, serving, authority):
    """Each write of a Deployment gets the time in `written-at`, and has its annotation `wish` renamed to `granted`."""
    webhook = _calling(serving(WebServer(authority, answer=_stamp)), authority, namespace, _rules("deployments"))
    probe = {**deployment(), "metadata": {"name": "probe", "namespace": namespace}}

    def is_stamped():
        return "annotations" in cluster.apply(probe, dry_run=True)["metadata"]

    with _installed(cluster, namespace, MutatingWebhookConfiguration={"webhooks": [webhook]}):
        wait_until(is_stamped)
        yield
    wait_until(lambda: not is_stamped())


def set_quota(cluster, namespace, hard):
    metadata = {"name": "small", "namespace": namespace}
    quota = cluster.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}})
    wait_until(lambda: cluster.get(ObjectKey.of(quota)).get("status", {}).get("used", {}).keys() == hard.keys())
