"""`reconciler install`."""

from reconciler.config import Config


def install() -> None:
    """Create the namespace, CRDs and default project where missing. Replaces nothing."""
    from reconciler.cluster.api import Cluster
    from reconciler.cluster.connection import Connection
    from reconciler.cluster.install import install as install_into

    config = Config.from_env()
    cluster = Cluster(Connection.control(), timeout=config.cluster_timeout)
    for name, created in install_into(cluster, config.namespace):
        print(f"{name} {'created' if created else 'exists'}")
