"""Registers a real API server in a Stack, as a cluster Secret."""

import base64
import json
import os
import signal
from contextlib import contextmanager

from reconciler.cluster.api import Cluster
from reconciler.cluster.connection import Connection
from reconciler.model.objects import ObjectKey
from tests.support.stack import App, unique


def encoded(data):
    return base64.b64encode(data if isinstance(data, bytes) else data.encode()).decode()


def cluster_secret(secret, namespace="argocd", *, labels=None, annotations=None, **data):
    """A `config` that is a mapping is written as JSON."""
    metadata = {
        "name": secret,
        "namespace": namespace,
        "labels": {"argocd.argoproj.io/secret-type": "cluster", **(labels or {})},
        "annotations": annotations or {},
    }
    values = {key: encoded(json.dumps(value) if isinstance(value, dict) else value) for key, value in data.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": values}


def register(stack, plane, name=None, **options):
    """Use `with register(...) as remote:` on a shared Stack, so that the Secret goes away again."""
    return Remote(stack, plane, name or unique("cluster")).write(**options)


class Remote:
    def __init__(self, stack, plane, name):
        self.stack = stack
        self.plane = plane
        self.name = name
        self.server = plane.server
        self.key = ObjectKey("", "Secret", stack.namespace, f"cluster-{name}")
        # An administrator's client, whatever the Secret allows.
        self.cluster = Cluster(Connection.from_kubeconfig(plane.kubeconfig))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.remove()

    def write(self, *, auth=None, tls=None, server=None, **fields):
        """Replace the Secret. `auth` replaces the admin's token; `fields` are labels, annotations and data."""
        self.server = server or self.server
        config = {"bearerToken": self.plane.token} if auth is None else auth
        config = {**config, "tlsClientConfig": {"caData": encoded(self.plane.ca_file.read_bytes()), **(tls or {})}}
        data = {"name": self.name, "server": self.server, "config": config, **fields}
        self.stack.cluster.apply(cluster_secret(self.key.name, self.stack.namespace, **data), manager="test")
        return self

    def remove(self):
        if secret := self.stack.cluster.get(self.key):
            self.stack.cluster.delete(self.key, uid=secret["metadata"]["uid"], propagation="Background")

    def new_namespace(self):
        name = unique("test")
        self.cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        return name

    def add_app(self, repo, path="app", *, namespace=None, **options):
        """As `Stack.add_app`. The app's `live`, `value` and `edit` look at this cluster."""
        options.setdefault("destination", {"name": self.name})
        app = self.stack.add_app(repo, path, namespace=namespace or self.new_namespace(), **options)
        return RemoteApp(self, app.name, app.namespace)


class RemoteApp(App):
    def __init__(self, remote, name, namespace):
        super().__init__(remote.stack, name, namespace)
        self._remote = remote

    def live(self, kind, name, group=None):
        return self._remote.cluster.get(self.object_key(kind, name, group))

    def edit(self, kind, name, patch, manager="kubectl-edit", group=None):
        key, cluster = self.object_key(kind, name, group), self._remote.cluster
        path = cluster.resource(key.group, kind).object_path(key.namespace, name)
        return cluster.request(
            "PATCH", path, query={"fieldManager": manager}, body=patch, content_type="application/merge-patch+json"
        )


@contextmanager
def frozen(plane):
    """The API server accepts connections and answers nothing."""
    os.kill(plane.apiserver_pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(plane.apiserver_pid, signal.SIGCONT)
