"""An application is as healthy as the worst of its objects."""

from collections.abc import Iterable

from reconciler.model.objects import ObjectKey
from reconciler.model.verdicts import Health, HealthState

_BEST_TO_WORST = list(HealthState)
_NAMED_CAUSES = 3


def app_health(objects: Iterable[tuple[ObjectKey, Health | None]]) -> Health:
    """The message does not depend on the order of the objects or on their own messages, so it seldom changes."""
    states = [(key, health.status) for key, health in objects if health]
    worst = max((state for _, state in states), key=_BEST_TO_WORST.index, default=HealthState.HEALTHY)
    if worst == HealthState.HEALTHY:
        return Health(worst)
    causes = sorted(str(key) for key, state in states if state == worst)
    rest = f" and {len(causes) - _NAMED_CAUSES} more" if len(causes) > _NAMED_CAUSES else ""
    return Health(worst, f"Caused by {', '.join(causes[:_NAMED_CAUSES])}{rest}")
