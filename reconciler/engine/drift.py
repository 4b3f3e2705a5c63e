"""Drift: where the cluster has left the deployed state. A change in Git that is yet to be synced is not drift."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from reconciler.engine.live_state import LiveState
from reconciler.engine.scope import Scope
from reconciler.engine.survey import Survey, survey
from reconciler.errors import InputError
from reconciler.model.ledger import Ledger
from reconciler.model.memo import Verdict
from reconciler.model.objects import ObjectKey
from reconciler.sync import healing
from reconciler.sync.desired import Desired, Wanted


@dataclass(frozen=True)
class Drifted:
    wanted: Wanted
    verdict: Verdict
    # Of the live object when the drift was found; empty if it was missing.
    resource_version: str


@dataclass(frozen=True)
class Drift:
    # What a heal goes back to.
    basis: Desired | None = None
    objects: dict[ObjectKey, Drifted] = field(default_factory=dict)


def find_drift(scope: Scope, live: LiveState, ledger: Ledger, found: Survey | None) -> Drift:
    """`found` compares the target, if that rendered."""
    # Normally an object that someone has already brought to the target is no drift. After a rollback it is.
    target = None if ledger.held else found
    if target and not target.differing:
        return Drift(target.desired)
    deployed = _deployed(scope, ledger, found)
    if ledger.partial:
        if not found:
            return Drift()
        safe = healing.safe_after_partial_sync(found.desired, deployed, ledger.partial)
        return _drift(found.desired, live, {key: verdict for key, verdict in found.differing.items() if key in safe})
    if deployed is None:
        return Drift()
    suspects = {
        key: wanted
        for key, wanted in deployed.objects.items()
        if not target or key in target.differing or key in target.extraneous
    }
    return _drift(deployed, live, survey(scope, live, replace(deployed, objects=suspects), {}).differing)


def _drift(basis: Desired, live: LiveState, differing: dict[ObjectKey, Verdict]) -> Drift:
    def drifted(key: ObjectKey) -> Drifted:
        seen = live.seen[key]
        return Drifted(basis.objects[key], differing[key], seen.resource_version if seen else "")

    return Drift(basis, {key: drifted(key) for key in differing})


def _deployed(scope: Scope, ledger: Ledger, found: Survey | None) -> Desired | None:
    deployed = ledger.deployed
    if deployed is None or deployed.destination != scope.spec.destination:
        return None
    if found and found.desired.digest == deployed.digest:
        return found.desired
    with suppress(InputError):
        return scope.render(deployed.all_sources, deployed.all_revisions)
    return None
