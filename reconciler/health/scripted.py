"""What the result of a Lua check from `argocd-cm` means."""

from reconciler.health.verdicts import progressing, unknown
from reconciler.model.objects import Manifest
from reconciler.model.scripts import RunScript, Script
from reconciler.model.verdicts import Health, HealthState

_STATES = {state.value: state for state in HealthState}


def scripted(obj: Manifest, group: str, kind: str, script: Script, run: RunScript | None) -> Health | None:
    if run is None:
        return unknown(f"The health script for {script.pattern} cannot be run here")
    result = run(script, obj)
    # Whatever a script says about a Secret, even in an error, may be made from its values.
    secret = (group, kind) == ("", "Secret")
    if result.error:
        detail = f": {result.detail}" if result.detail and not secret else ""
        return unknown(f"The health script for {script.pattern} {result.error}{detail}")
    if result.status is None:
        return None
    if result.status not in _STATES:
        return unknown(f"The health script for {script.pattern} returned no valid status")
    state, message = _STATES[result.status], "" if secret else result.message
    if (group, kind) == ("argoproj.io", "Application") and state in (HealthState.MISSING, HealthState.UNKNOWN):
        # The usual script copies the child's health, and a child that has yet to sync is no fault of its parent.
        return progressing(message or f"It is {state}")
    return Health(state, message)
