"""Drift: where the cluster has left the deployed state. A change in Git that is yet to be synced is not drift."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from reconciler.engine.compare.comparison import Comparison, compare_app
from reconciler.engine.compare.live_objects import LiveObjects
from reconciler.engine.context.app_context import AppContext
from reconciler.errors import InputError, RepositoryUnreachable
from reconciler.model.comparison_cache import Verdict
from reconciler.model.objects import ObjectKey
from reconciler.model.saved_state import SavedState
from reconciler.policy.automatic import healing
from reconciler.policy.desired import DesiredObject, DesiredState


@dataclass(frozen=True)
class DriftedObject:
    """An object as it was deployed, and how the live one differs from that."""

    wanted: DesiredObject
    verdict: Verdict
    # Of the live object when the drift was found; empty if it was missing.
    resource_version: str


@dataclass(frozen=True)
class Drift:
    """The objects that are no longer as they were deployed."""

    # What a heal goes back to.
    basis: DesiredState | None = None
    objects: dict[ObjectKey, DriftedObject] = field(default_factory=dict)


def drift_from(context: AppContext, live: LiveObjects, saved: SavedState, found: Comparison | None) -> Drift:
    """`found` compares the target, if that rendered."""
    # Normally an object that someone has already brought to the target is no drift. After a rollback it is.
    target = None if saved.held else found
    if target and not target.differing:
        return Drift(target.desired)
    deployed = render_deployed(context, saved, found)
    if saved.partial:
        if not found:
            return Drift()
        safe = healing.safe_after_partial_sync(found.desired, deployed, saved.partial)
        return _drift(found.desired, live, {key: verdict for key, verdict in found.differing.items() if key in safe})
    if deployed is None:
        return Drift()
    suspects = {
        key: wanted
        for key, wanted in deployed.objects.items()
        if not target or key in target.differing or key in target.extraneous
    }
    return _drift(deployed, live, compare_app(context, live, replace(deployed, objects=suspects), {}).differing)


def _drift(basis: DesiredState, live: LiveObjects, differing: dict[ObjectKey, Verdict]) -> Drift:
    def drifted(key: ObjectKey) -> DriftedObject:
        seen = live.seen[key]
        return DriftedObject(basis.objects[key], differing[key], seen.resource_version if seen else "")

    return Drift(basis, {key: drifted(key) for key in differing})


def render_deployed(context: AppContext, saved: SavedState, found: Comparison | None) -> DesiredState | None:
    """None if nothing is deployed to the app's destination, or if it cannot be rendered now."""
    deployed = saved.deployed
    if deployed is None or deployed.destination != context.spec.destination:
        return None
    if found and found.desired.digest == deployed.digest:
        return found.desired
    with suppress(InputError, RepositoryUnreachable):
        return context.render_earlier(deployed)
    return None
