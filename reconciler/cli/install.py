"""`reconciler install`."""

from reconciler.cli.output import Format, Output, show
from reconciler.config import Config


def install(output: Output = Format.TEXT) -> None:
    """Create the namespace, CRDs and default project where missing. Replaces nothing."""
    from reconciler.cluster.api import Cluster
    from reconciler.cluster.connection import Connection
    from reconciler.cluster.install import install as install_into

    config = Config.from_env()
    outcomes = install_into(Cluster(Connection.control(), timeout=config.cluster_timeout), config.namespace)
    show(
        output,
        [{"object": name, "created": created} for name, created in outcomes],
        lambda: (f"{name} {'created' if created else 'exists'}" for name, created in outcomes),
    )
