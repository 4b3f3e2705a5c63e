"""Finds the cluster that an Application's destination means."""

from dataclasses import dataclass

from reconciler.cluster.api import Cluster
from reconciler.engine.installation import Installation
from reconciler.errors import InvalidSpec
from reconciler.model.objects import ObjectKey
from reconciler.model.spec import IN_CLUSTER_NAME, IN_CLUSTER_SERVER, Destination


class UnknownCluster(InvalidSpec):
    """No registered cluster has this name or URL."""


@dataclass(frozen=True, kw_only=True)
class ResolvedCluster:
    name: str
    server: str
    api: Cluster
    # The project that its Secret names, if any.
    project: str = ""
    # The only namespaces that its credentials reach; empty for all.
    namespaces: tuple[str, ...] = ()

    def out_of_reach(self, key: ObjectKey) -> str:
        """Why the cluster's Secret puts this object off limits, or ""."""
        return ""


class Destinations:
    def __init__(self, installation: Installation) -> None:
        self._local = ResolvedCluster(name=IN_CLUSTER_NAME, server=IN_CLUSTER_SERVER, api=installation.control)

    def resolve(self, destination: Destination, not_before: float) -> ResolvedCluster:
        if destination.name == IN_CLUSTER_NAME or destination.server.rstrip("/") == IN_CLUSTER_SERVER:
            return self._local
        raise InvalidSpec(
            f"cluster {destination.name or destination.server} is not supported: "
            f"the only destination is the control cluster, {IN_CLUSTER_SERVER}"
        )
