"""Deletes what an app deployed, when the app is deleted with the resources finalizer. It needs no Git."""

from contextlib import suppress

from reconciler.engine.record import Record
from reconciler.engine.sync_work import DELETION_APPROVED
from reconciler.engine.writer import Writer
from reconciler.model.application import RESOURCES_FINALIZER, Application
from reconciler.model.memo import Seen
from reconciler.model.spec import Spec
from reconciler.model.times import parse_time
from reconciler.sync import pruning
from reconciler.sync.plan import kind_order
from reconciler.sync.steps import NotOurs, Waiting, several

FINALIZERS = {
    RESOURCES_FINALIZER: "Foreground",
    f"{RESOURCES_FINALIZER}/foreground": "Foreground",
    f"{RESOURCES_FINALIZER}/background": "Background",
}


def spec_for_deletion(app: Application) -> Spec:
    """Only what deleting needs, so that a broken source cannot make an app undeletable."""
    raw = app.raw.get("spec") or {}
    options = (raw.get("syncPolicy") or {}).get("syncOptions") or ()
    return Spec.model_validate(
        {
            "project": raw.get("project") or "default",
            "destination": raw.get("destination") or {},
            "syncPolicy": {"syncOptions": options},
        }
    )


def cascade(writer: Writer, record: Record) -> Waiting | None:
    """Delete a wave at a time, the highest first. None means that nothing of ours is left."""
    app, options = record.app, writer.scope.options
    propagation = next((FINALIZERS[name] for name in app.finalizers if name in FINALIZERS), None)
    if propagation is None:
        return None
    writer.live.load_from_cluster(record.inventory_versions)
    ours = {
        key: seen
        for key, seen in writer.live.seen.items()
        if seen and pruning.is_ours(app.name, key, seen) and seen.uid != app.uid
    }
    spared = writer.spared(ours, None, options)
    doomed = {key: seen for key, seen in ours.items() if key not in spared}
    if parse_time(app.annotations.get(DELETION_APPROVED, "")) < parse_time(app.deleted_at):
        asks = [key for key, seen in doomed.items() if _needs_confirmation(seen, options)]
        if asks:
            return Waiting(
                f"waiting for `reconciler app approve` before deleting {several(list(map(str, asks)))}", excused=True
            )
    for wave in sorted({seen.wave for seen in doomed.values()}, reverse=True):
        keys = sorted((key for key, seen in doomed.items() if seen.wave == wave), key=kind_order, reverse=True)
        for key in keys:
            with suppress(NotOurs):
                writer.delete(
                    key,
                    doomed[key].version,
                    propagation,
                    allowed=lambda seen: pruning.policy("Delete", seen, options) != "false",
                )
        if lingering := [str(key) for key in keys if writer.live.seen[key]]:
            return Waiting(f"waiting for {several(lingering)} to be deleted")
    return None


def _needs_confirmation(seen: Seen, options: dict[str, str]) -> bool:
    return not seen.terminating and "confirm" in (
        pruning.policy(option, seen, options) for option in ("Delete", "Prune")
    )
