"""Puts what a reconcile has found into the app's status and summary, and keeps what the next one can use."""

from dataclasses import dataclass

from reconciler.engine.compare import memory
from reconciler.engine.compare.comparison import Comparison
from reconciler.engine.compare.drift import Drift
from reconciler.engine.notify import notices, troubles
from reconciler.engine.notify.announce import announce, circumstances, log_drift
from reconciler.engine.notify.answers import answers
from reconciler.engine.ports import Ports
from reconciler.engine.session import Session
from reconciler.engine.status import findings, update
from reconciler.engine.steps.heal import Healing
from reconciler.engine.steps.observe import Target
from reconciler.engine.steps.rest import rest_of
from reconciler.engine.timing import polling_is_on
from reconciler.model import pauses
from reconciler.model.comparison_cache import ComparisonCache
from reconciler.model.describe import summarize
from reconciler.model.reports import AppSummary
from reconciler.model.times import format_time, parse_time
from reconciler.model.unknown import Unknown
from reconciler.model.verdicts import HealthState, SyncState
from reconciler.model.words import several
from reconciler.policy import controls, trouble
from reconciler.policy.app_state import AppState, Problem
from reconciler.policy.automatic import healing
from reconciler.policy.results import Waiting
from reconciler.store.leases import Outcome

LOOK_AT_PODS_SECONDS = 3.0


@dataclass(frozen=True)
class Findings:
    """What the steps of one reconcile have come to."""

    target: Target
    comparison: Comparison | Problem
    # As first found, before any sync or heal.
    drift: Drift | Unknown
    healing: Healing
    # Why the target is not being deployed.
    why_not: str | Problem


def report(state: AppState, session: Session | Problem, found: Findings, ports: Ports) -> Outcome:
    """Save the status, and then tell everyone who waits for it."""
    opened, now = None if isinstance(session, Problem) else session, ports.now()
    cache = opened.memory.cache if opened else memory.recall(ports.triggers, state.app).cache
    cache = cache.changed(backoffs={**cache.backoffs, **found.healing.backoffs})
    comparison = found.comparison if state.problem is None and isinstance(found.comparison, Comparison) else None
    state = _with_findings(
        state.raising(findings.heal_trouble(cache.backoffs, state)), opened, found.target, comparison, now
    )
    is_in_sources = opened is not None and state.problem is found.target.desired
    state, news = troubles.telling(state, circumstances(state, cache.outages, ports, is_in_sources=is_in_sources))
    ports.status.save_findings(state)
    reason = findings.explanation(state, comparison, _why_not(opened, found), cache.backoffs)
    summary = _summary(state, opened, reason, ports)
    if not controls.queued_syncs(state, ports.triggers.requests):
        summary = summary.changed(stuck=findings.dead_end(state, found.target.desired))
    if opened and comparison:
        summary = summary.changed(difference=findings.difference(comparison, opened.live.seen))
    if opened:
        cache = cache.changed(follows=found.target.follows)
        cache = cache.changed(resolved_at=found.target.resolved.resolved_at) if found.target.resolved else cache
        if isinstance(found.drift, Drift):
            why = findings.why_not_healed(opened.holds.automatic, heals=opened.context.heals)
            left, outcomes = found.healing.drift, found.healing.outcomes
            drifts, still_open = log_drift(state.app, found.drift, left, outcomes, why, cache.drifts, summary, ports)
            cache = cache.changed(drifts=still_open)
            news += notices.of_drift(drifts, {key for key, each in cache.backoffs.items() if healing.is_fight(each)})
    return _outcome(state, opened, summary, cache, news, found.healing.text, ports, comparison)


def report_deletion(
    state: AppState, session: Session | Problem, left: Waiting | Problem | None, ports: Ports
) -> Outcome:
    opened, since = None if isinstance(session, Problem) else session, parse_time(state.app.deleted_at)
    if isinstance(left, Problem):
        state, reason = state.raising([("DeletionError", left.reason)]), f"Deleting: {left.reason}"
        ports.alarms.patiently(since, "retrying a deletion", at_least=2)
    elif left:
        reason = f"Deleting: {left.message}"
        ports.alarms.for_waiting(left, since, "resuming a deletion")
    else:
        kept = several([message for kind, message in state.conditions if kind == "PruneWarning"])
        reason = f"Deleted, but {kept}" if kept else "Deleted"  # Its conditions go with it, and the log remains.
    state = update.with_conditions(state, ports.now())
    ports.status.save_findings(state)
    cache = opened.memory.cache if opened else memory.recall(ports.triggers, state.app).cache
    return _outcome(state, opened, _summary(state, opened, reason, ports), cache, [], "", ports)


def _with_findings(
    state: AppState, session: Session | None, target: Target, comparison: Comparison | None, now: float
) -> AppState:
    revisions = target.resolved.revisions if target.resolved else ()
    state = update.with_attempted_revisions(state, session.context.spec, revisions) if session else state
    if session and comparison:
        in_sync = comparison.in_sync and not comparison.namespace_differs(state.saved)
        state = update.with_sync(
            state, SyncState.SYNCED if in_sync else SyncState.OUT_OF_SYNC, state.app.spec, revisions
        )
        state = update.with_comparison(state, comparison, session.live.for_health(), now)
    else:
        state = update.with_sync(state, SyncState.UNKNOWN, state.app.spec if session else None, revisions)
        readable = session is not None and state.inventory.keys() <= session.live.seen.keys()
        state = update.without_comparison(state, session.live.for_health() if session and readable else None, now)
    if session:
        state = state.with_saved(
            state.saved.changed(jobs=session.live.jobs.to_save(state.inventory, session.live.seen))
        )
        causes = session.diagnosis.causes
        counted = [causes[key].failing for key, entry in state.inventory.items() if key in causes and not entry.hook]
        state = trouble.noting(state, counted, now)
    return update.with_conditions(state, now)


def _why_not(session: Session | None, found: Findings) -> str:
    drift = found.healing.drift
    if session and session.context.heals and isinstance(drift, Drift) and drift.objects and session.holds.automatic:
        return session.holds.automatic.message
    return "" if isinstance(found.why_not, Problem) else found.why_not


def _summary(state: AppState, session: Session | None, reason: str, ports: Ports) -> AppSummary:
    return summarize(
        ports.status.stored,
        reason=reason,
        cluster=(session.context.cluster.name, session.context.cluster.server) if session else None,
        checked_at=format_time(ports.now()),
        pause=session.holds.pause if session else pauses.pause_of(state.app, None, ports.now()),
    )


def _outcome(
    state: AppState,
    session: Session | None,
    summary: AppSummary,
    cache: ComparisonCache,
    news: list[troubles.News],
    healed: str,
    ports: Ports,
    comparison: Comparison | None = None,
) -> Outcome:
    announce(state, summary, news, session.writer.neighbours if session else (), ports)
    problem = state.problem
    cache = memory.with_outage(cache, ports.now(), outage=problem is not None and problem.failure.cause == "outage")
    if session:
        objects, is_hard = session.live.to_remember(), session.memory.is_hard_check
        cache = memory.with_objects(cache, objects, was_hard_check=is_hard, began_at=ports.triggers.began_at)
    is_watched = session is not None and session.watching.follow(session.live.seen)
    _set_alarms(state, session, cache, ports, is_watched=is_watched)
    is_quiet = is_watched and ports.alarms.earliest() is None
    if session and polling_is_on(session.context.settings):
        ports.alarms.at(cache.hard_due, "hourly hard check")
    did = healed or " - ".join(f"sync {each.operation.phase}: {each.operation.message}" for each in state.concluded)
    exit_code = 0 if problem is None else problem.exit_code
    return Outcome(
        text=" - ".join(filter(None, (f"{summary.reason} ({summary.health})", did))),
        summary=summary,
        memo=cache.text(),
        answers=list(answers(ports.triggers.requests, ports.status.stored, summary, state.concluded, exit_code)),
        wake=ports.alarms.earliest(),
        # A first reconcile after a wipe or a crash may have nothing to write, and someone may still be waiting.
        changed=ports.status.stored is not state.app or not ports.triggers.memo,
        rest=rest_of(state, session, comparison, summary, cache) if session and comparison and is_quiet else None,
    )


def _set_alarms(
    state: AppState, session: Session | None, cache: ComparisonCache, ports: Ports, *, is_watched: bool
) -> None:
    alarms, now = ports.alarms, ports.now()
    alarms.at(cache.retry_at, "retrying after an outage")
    if (steady_at := troubles.recovery_due(state)) > now:
        alarms.at(steady_at, "seeing whether it has recovered")
    for backoff in cache.backoffs.values():
        if backoff.wait_until:
            alarms.at(backoff.wait_until if backoff.wait_until > now else healing.ends_at(backoff), "healing again")
    if session is None:
        return
    if session.live.was_overtaken and not state.running:  # The watcher's news of it will count as seen.
        alarms.after(0, "an object changed in mid-reconcile")
    health, seen = state.status.health, session.live.seen
    moving = health.status == HealthState.PROGRESSING or any(each and each.terminating for each in seen.values())
    if moving and not is_watched:
        alarms.patiently(parse_time(health.last_transition_time), "following a rollout")
    if session.diagnosis.awaits_pods and health.status != HealthState.HEALTHY:
        alarms.patiently(now - trouble.unwell_for(state, now), "looking at its Pods", at_least=LOOK_AT_PODS_SECONDS)
    if pause := session.holds.pause:
        alarms.at(pauses.ends(pause), "a pause has ended")
