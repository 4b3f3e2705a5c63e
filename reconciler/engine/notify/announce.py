"""Tells others what a reconcile has done, once it is saved: the drift log, metrics, notifications and neighbours."""

from collections.abc import Collection, Mapping, Sequence

from reconciler import metrics
from reconciler.engine.compare.drift import Drift
from reconciler.engine.notify import history, notices
from reconciler.engine.notify.drift_log import DriftRecorder
from reconciler.engine.notify.troubles import Circumstances, News
from reconciler.engine.ports import Ports
from reconciler.model.application import Application
from reconciler.model.comparison_cache import OpenDrift
from reconciler.model.describe import summarize
from reconciler.model.objects import ObjectKey
from reconciler.model.reports import AppSummary, DriftReport
from reconciler.model.times import parse_time
from reconciler.model.unknown import Unknown
from reconciler.policy.app_state import AppState
from reconciler.store.drift import DriftLog
from reconciler.store.outbox import Outbox
from reconciler.store.queueing import Trigger
from reconciler.store.records import Records
from reconciler.store.sync_counts import SyncCounts


def log_drift(
    app: Application,
    found: Drift,
    left: Drift | Unknown,
    healed: Mapping[ObjectKey, str],
    why_not: str,
    known: Mapping[str, OpenDrift],
    summary: AppSummary,
    ports: Ports,
) -> tuple[list[DriftReport], dict[str, OpenDrift]]:
    """`left` is what remained after any sync, and `healed` what became of that. Returns the new and the open."""
    recorder = DriftRecorder(app, ports.services.installation.control, DriftLog(ports.services.store.redis), known)
    deployed, now = app.saved.deployed, ports.now()
    for key, drifted in found.objects.items():
        if deployed and key.id in deployed.skipped:
            continue  # It was never deployed.
        if healed.get(key) == "":
            recorder.note(key, drifted, now, "healed", healed=True)
            since = known[key.id].since if key.id in known else ports.triggers.noted_at
            metrics.HEAL_SECONDS.labels(summary.cluster).observe(max(0.0, now - since))
        elif isinstance(left, Drift) and key not in left.objects:
            recorder.note(key, drifted, now, "reverted by a sync", healed=True)
        else:
            recorder.note(
                key, drifted, now, f"could not heal: {healed[key]}" if key in healed else why_not, healed=False
            )
    # After a sync that stopped half-way, only some objects are looked at.
    recorder.flush(now, complete=found.basis is not None and (not app.saved.partial or summary.sync == "Synced"))
    return recorder.entries, recorder.still_open


def circumstances(state: AppState, outages: int, ports: Ports, *, is_in_sources: bool) -> Circumstances:
    is_told = False
    if state.problem is not None and state.problem.cluster_is_down:
        app, breakers = summarize(state.app), ports.services.isolation.breakers.outages().values()
        is_told = any(app.cluster in (each.name, each.server) for each in breakers)
    return Circumstances(now=ports.now(), outages=outages, is_in_sources=is_in_sources, cluster_is_told=is_told)


def leave_events(state: AppState, ports: Ports) -> None:
    """For a state that has been saved."""
    Records(ports.services.store.redis).put(
        history.records(state.app, ports.status.stored, state.concluded, ports.now())
    )


def announce(
    state: AppState,
    summary: AppSummary,
    news: Sequence[News],
    neighbours: Collection[str],
    ports: Ports,
) -> None:
    store, before, after = ports.services.store, state.app, ports.status.stored
    for ended in state.concluded:
        # `startedAt` has whole seconds only.
        began_here = 0 if before.saved.run and before.saved.run.id == ended.run.id else ports.triggers.began_at
        seconds = ports.now() - max(parse_time(ended.operation.started_at), began_here)
        metrics.SYNC_SECONDS.labels(summary.cluster, ended.operation.phase).observe(max(0.0, seconds))
        SyncCounts(store.redis).add(after.name, ended.operation.phase, dry_run=ended.operation.operation.is_dry_run)
    if after is not before:
        news = [*news, *notices.of_operations(after, state.concluded), *notices.of_conditions(before, after)]
    if news:
        Outbox(store.redis).put(notices.notices(before, summary, news))
    if after is not before:
        leave_events(state, ports)
        store.queueing.trigger(neighbours, Trigger(f"an object moved to or from {after.name}"))
