"""Repository Secrets and trust ConfigMaps, and the context in which a worker sees them."""

import base64
import uuid

from reconciler.model.settings import Settings
from reconciler.sources.context import RenderContext


def repository_secret(url, **keys):
    return _secret("repository", url=url, **keys)


def repo_creds(url, **keys):
    return _secret("repo-creds", url=url, **keys)


def trust_map(name, data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def worker_context(*manifests, project="default", permits_repo=None):
    return RenderContext(
        app_name="app",
        project=project,
        namespace="default",
        settings=Settings(),
        repositories=lambda: manifests,
        permits_repo=permits_repo,
    )


def _secret(kind, **keys):
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": f"repo-{uuid.uuid4().hex[:8]}", "labels": {"argocd.argoproj.io/secret-type": kind}},
        "data": {key: base64.b64encode(value.encode()).decode() for key, value in keys.items()},
    }
