"""A child Application, as its parent sees it."""

from reconciler.errors import InputError
from reconciler.health.fields import Fields
from reconciler.health.verdicts import degraded, healthy, progressing
from reconciler.model.application import Application, is_skipped
from reconciler.model.spec import Spec
from reconciler.model.status import Phase, Status
from reconciler.model.verdicts import Health, HealthState, SyncState


def application(obj: Fields) -> Health | None:
    """None for a child that waits for a person, so that its parent does not wait too."""
    metadata = obj["metadata"]
    manifest = {**obj.raw, "metadata": {"name": "", "annotations": metadata["annotations"].raw}}
    if is_skipped(manifest):
        return None
    child = Application(manifest, "")
    try:
        spec, status = child.spec, child.status
    except InputError as error:
        return degraded(str(error))
    if obj.has("operation") or (status.operation_state and status.operation_state.running):
        return progressing("A sync is running")
    error_text = next((each.message for each in status.conditions if each.type.endswith("Error")), "")
    if not status.sync or not _is_for(spec, status):
        if error_text and not spec.automated:
            return None
        return progressing(error_text or "Waiting for its current spec to be compared")
    if failure := _failure(spec, status):
        return degraded(failure)
    if status.health.status == HealthState.DEGRADED:
        return degraded(status.health.message)
    if status.sync.status != SyncState.SYNCED:
        return progressing(error_text or "Waiting for it to sync") if spec.automated else None
    if status.health.status == HealthState.HEALTHY:
        return healthy()
    return progressing(f"It is {status.health.status or 'not judged yet'}. {status.health.message}".strip())


def _is_for(spec: Spec, status: Status) -> bool:
    """An Application's `generation` rises with every status write, so only `comparedTo` can tell."""
    compared = status.sync.compared_to if status.sync else None
    return (
        compared is not None
        and [source.dump() for source in compared.all_sources] == [source.dump() for source in spec.all_sources]
        and compared.destination == spec.destination
        and compared.ignore_differences == tuple(rule.dump() for rule in spec.ignore_differences)
    )


def _failure(spec: Spec, status: Status) -> str:
    """A failure at another revision or source is history, and must not fail the sync that brings the fix."""
    state, sync = status.operation_state, status.sync
    if not state or not sync or state.phase not in (Phase.FAILED, Phase.ERROR):
        return ""
    if state.operation.sync and state.operation.sync.dry_run:
        return ""
    tried = state.pinned
    if tried.all_revisions != sync.all_revisions or tried.all_sources not in ((), spec.all_sources):
        return ""
    return f"Its last sync failed: {state.message}"
