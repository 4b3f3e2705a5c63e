"""Counts the calls to one cluster for Prometheus."""

from collections.abc import Iterator
from contextlib import contextmanager

from reconciler.cluster.errors import ApiError
from reconciler.cluster.transport import Observer


def counted(cluster: str) -> Observer:
    from reconciler.metrics import CLUSTER_REQUESTS

    @contextmanager
    def observe(method: str, _path: str) -> Iterator[None]:
        outcome = "unreachable"
        try:
            yield
            outcome = "ok"
        except ApiError as error:
            outcome = "throttled" if error.status == 429 else "error" if error.status >= 500 else "refused"
            raise
        finally:
            CLUSTER_REQUESTS.labels(cluster, method, outcome).inc()

    return observe
