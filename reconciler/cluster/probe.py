"""Tells trouble with a whole cluster from trouble with one of its APIs."""

import re

from reconciler.cluster.api import Cluster
from reconciler.cluster.errors import ApiError, ClusterUnreachable
from reconciler.errors import InputError

THROTTLED = "it is throttling requests (HTTP 429)"

# Unlike /version and /readyz, this passes through both rate limiting and etcd. No webhook or extension serves it.
_PATH = "/api/v1/namespaces/default"


def outage(cluster: Cluster) -> str:
    """Why the cluster cannot serve us now, in words that stay the same, or "". Even a refusal is a sign of life."""
    try:
        cluster.request("GET", _PATH)
    except ClusterUnreachable as error:
        return re.sub(r" at 0x[0-9a-f]+", "", str(error))
    except ApiError as error:
        if error.status == 429:
            return THROTTLED
        if error.status >= 500:
            return f"{cluster.server} answers HTTP {error.status}"
    except InputError:  # A bad certificate or token, which each app reports by itself.
        pass
    return ""


def is_core(path: str) -> bool:
    """Whether the API server answers this itself. For a custom kind, a 429 may only mean that its webhook is down."""
    return path.startswith(("/api/", "/apis/apps/", "/apis/batch/"))
