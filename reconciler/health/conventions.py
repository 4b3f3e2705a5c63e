"""The rule for a custom resource without a check of its own: the status conventions that most operators follow."""

from typing import Any

from reconciler.health.fields import Fields
from reconciler.health.verdicts import degraded, healthy, progressing
from reconciler.model.verdicts import Health

# Other groups under k8s.io, such as the Gateway API's, are custom resources.
_BUILT_IN_PREFIXES = """
    admissionregistration apiextensions apiregistration authentication authorization certificates coordination
    discovery events flowcontrol.apiserver internal.apiserver metrics networking node rbac.authorization resource
    scheduling storage storagemigration
"""
_BUILT_IN_GROUPS = frozenset(f"{prefix}.k8s.io" for prefix in _BUILT_IN_PREFIXES.split())
_READ = ("Ready", "Available", "Reconciling", "Stalled")
_FAILURE_ENDINGS = ("Failed", "Failure", "Error")


def is_custom(group: str) -> bool:
    return "." in group and group not in _BUILT_IN_GROUPS


def custom_resource(obj: Fields) -> Health | None:
    """A status of another shape is not a fault: it only tells us nothing."""
    status = obj.raw.get("status")
    if not isinstance(status, dict):
        return None
    listed = status["conditions"] if isinstance(status.get("conditions"), list) else ()
    found = {each["type"]: Fields(each) for each in listed if isinstance(each, dict) and each.get("type") in _READ}
    stalled, reconciling = (found.get(name, Fields({})) for name in ("Stalled", "Reconciling"))
    ready = found.get("Ready") or found.get("Available") or Fields({})

    generation = obj["metadata"].count("generation")
    deciding = stalled if stalled.is_true else ready
    if any(_is_behind(each.get("observedGeneration"), generation) for each in (status, deciding.raw)):
        return progressing("Waiting for its controller to see the latest change")
    if stalled.is_true:
        return degraded(stalled.why("Stalled"))
    if reconciling.is_true:
        return progressing(reconciling.why("Reconciling"))
    if not ready:
        return None
    if ready.is_true:
        return healthy()
    failed = ready.is_false and ready.text("reason").endswith(_FAILURE_ENDINGS)
    return (degraded if failed else progressing)(ready.why(f"Not {ready.text('type').lower()}"))


def _is_behind(observed: Any, generation: int) -> bool:
    """Some operators write the number as text, and some write a hash there."""
    if isinstance(observed, str) and observed.isdecimal() and len(observed) < 20:
        observed = int(observed)
    return isinstance(observed, int) and observed < generation
