"""Each registered cluster and how it is doing."""

from typing import Any

from reconciler.engine.services import Services


def cluster_states(services: Services, _: str) -> list[dict[str, Any]]:
    return []
