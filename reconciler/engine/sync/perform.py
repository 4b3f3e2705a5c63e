"""Carries out the actions that an operation's state machine asks for. It decides nothing about their order."""

import time
from dataclasses import dataclass, field, replace

from reconciler.cluster.errors import UnknownKind
from reconciler.engine.failures import APP_ERRORS, AppError, is_outage, stop_for
from reconciler.engine.session import Session
from reconciler.engine.sync.preflight import dry_run
from reconciler.engine.sync.prepare import SyncSetup, render
from reconciler.engine.write import hooks
from reconciler.engine.write.objects import ForceWaits
from reconciler.fan_out import side_by_side
from reconciler.model import marks
from reconciler.model.objects import ObjectKey
from reconciler.model.saved_state import SyncFailure
from reconciler.model.status import ResourceResult
from reconciler.model.verdicts import HealthState
from reconciler.policy import options
from reconciler.policy.app_state import Problem
from reconciler.policy.deleting import approvals
from reconciler.policy.deleting.rules import Delete, Motive, Ruling
from reconciler.policy.desired import DesiredObject, DesiredState
from reconciler.policy.hooks import hook_result, progress, running_hooks, start_message
from reconciler.policy.operation import steps
from reconciler.policy.operation.steps import Action, StepResult, Turn
from reconciler.policy.operation.sync_plan import SyncPlan
from reconciler.policy.plan import Position, independent_runs
from reconciler.policy.results import (
    FAILED,
    PRUNED,
    RUNNING,
    SYNC_FAILED,
    SYNC_SKIPPED,
    SYNCED,
    Effect,
    Halt,
    NotOurs,
    Waiting,
    approval_wait,
    result_of,
)


@dataclass
class _ActionLog:
    """What an action has done so far, kept apart so that an error does not lose it."""

    results: list[ResourceResult] = field(default_factory=list)
    written: set[ObjectKey] = field(default_factory=set)
    rulings: dict[ObjectKey, Ruling] = field(default_factory=dict)
    refusals: list[SyncFailure] = field(default_factory=list)
    needs_settling: bool = False

    def refuse(self, key: ObjectKey, version: str, phase: str, error: AppError | Halt) -> None:
        """Raises an outage, after which the same step can be taken again."""
        if is_outage(error):
            raise error
        failure = error.failure if isinstance(error, Halt) else stop_for(error, key)
        self.results.append(result_of(key, version, phase, SYNC_FAILED, failure.message))
        self.refusals.append(failure)

    def add(self, other: "_ActionLog") -> None:
        self.results += other.results
        self.written |= other.written
        self.rulings |= other.rulings
        self.refusals += other.refusals
        self.needs_settling |= other.needs_settling

    def result(self, waiting: Waiting | None = None, error: SyncFailure | None = None) -> StepResult:
        return StepResult(
            results=tuple(self.results),
            written=frozenset(self.written),
            rulings=self.rulings,
            refusals=tuple(self.refusals),
            needs_settling=self.needs_settling,
            waiting=waiting,
            error=error,
        )


class Performer:
    """The I/O of one turn of an operation."""

    def __init__(self, session: Session | Problem, target: DesiredState | Problem) -> None:
        self._session = session
        self._target = target
        self._setup: SyncSetup | None = None

    def perform(self, action: Action, turn: Turn) -> StepResult:
        if isinstance(self._session, Problem):
            nothing_to_do = isinstance(action, steps.AbortHooks) and not running_hooks(turn.state.results)
            return StepResult(error=None if nothing_to_do else self._session.failure)
        log = _ActionLog()
        try:
            return self._perform(action, turn, self._session, log)
        except Halt as halt:
            return log.result(error=halt.failure)
        except APP_ERRORS as error:
            return log.result(error=stop_for(error))

    def _perform(self, action: Action, turn: Turn, session: Session, log: _ActionLog) -> StepResult:
        target = None if isinstance(self._target, Problem) else self._target
        match action:
            case steps.Render():
                desired = render(turn.state, session, target)
                unknown = self._target.failure if isinstance(self._target, Problem) else None
                return StepResult(desired=desired, error=None if desired else unknown)
            case steps.MakePlan():
                self._setup = SyncSetup.read(turn.state, session, action.desired, target)
                return StepResult(plan=self._setup.plan())
            case steps.AbortHooks():
                _abort_hooks(turn, session, action.why, log)
                return log.result()
        assert self._setup and turn.plan, "every other action follows the plan"
        return log.result(_write(action, turn, turn.plan, self._setup, log))


def _write(action: Action, turn: Turn, plan: SyncPlan, setup: SyncSetup, log: _ActionLog) -> Waiting | None:
    session = setup.session
    match action:
        case steps.DryRun():
            for wanted, refusal in dry_run(plan, setup):
                log.results.append(result_of(wanted.key, wanted.version, marks.SYNC, SYNC_FAILED, refusal.message))
                log.refusals.append(refusal)
        case steps.SaveIntent():
            session.ports.status.save_before_acting(action.state)
        case steps.EnsureNamespace():
            session.writer.ensure_namespace(plan.desired, plan.options)
        case steps.Prune():
            return _prune(action, turn, plan, setup, log)
        case steps.Apply():
            for run in independent_runs(action.objects):
                if waiting := _apply_run(run, action, turn, plan, setup, log):
                    return waiting
        case steps.StartHook():
            _show_progress("starting hook", action.position, turn, plan, setup, len(log.results) + 1)
            return _write_one(action.hook, action, turn, plan, setup, log)
        case steps.SaveResults():
            session.ports.status.save(turn.state)
        case steps.CleanUpHooks():
            propagation = options.propagation({}, plan.options)
            for key, version in {r.key: r.version for r in turn.state.results.values() if r.hook_type}.items():
                hooks.remove_by_policy(session.writer, key, version, propagation, succeeded=action.succeeded)
    return None


def _prune(action: steps.Prune, turn: Turn, plan: SyncPlan, setup: SyncSetup, log: _ActionLog) -> Waiting | None:
    """All that is left to prune is judged again, since the budget is for the whole operation."""
    rulings = setup.rulings(turn.state, plan.rulings.keys(), approvals.tally_of(turn.state.run))
    for key in action.keys:
        if waiting := _reason_to_break_off(setup.session):
            return waiting
        seen = plan.extraneous[key]
        _show_progress("pruning", action.position, turn, plan, setup, len(log.results) + 1)
        try:
            if isinstance(ruling := rulings.get(key), Delete):
                ruling = setup.session.gate.delete(ruling, setup.terms, options.propagation(seen.options, plan.options))
        except APP_ERRORS as error:
            log.refuse(key, seen.version, marks.SYNC, error)
            continue
        if ruling is None or isinstance(ruling, Delete):
            log.results.append(result_of(key, seen.version, marks.SYNC, PRUNED, "pruned"))
        else:
            log.results.append(approvals.not_pruned(key, seen.version, ruling))
        log.rulings |= {key: ruling} if ruling else {}
    return None


def _reason_to_break_off(session: Session) -> Waiting | None:
    if session.ports.services.stopping.is_set():
        return Waiting("handing over to another worker", 0)
    return Waiting("stopping, since a termination was requested", 0) if session.ports.lease.is_told_to_stop() else None


def _apply_run(
    run: list[DesiredObject], action: steps.Apply, turn: Turn, plan: SyncPlan, setup: SyncSetup, log: _ActionLog
) -> Waiting | None:
    """Side by side. Each object has a log of its own, so that the results keep their order."""
    logs, waits = {wanted.key: _ActionLog() for wanted in run}, list[Waiting]()

    def write(wanted: DesiredObject) -> None:
        if not waits and (waiting := _write_one(wanted, action, turn, plan, setup, logs[wanted.key])):
            waits.append(waiting)

    def show(begun: int) -> None:
        _show_progress("applying", action.position, turn, plan, setup, len(log.results) + begun)

    try:
        side_by_side(write, run, show)
    finally:
        for own in logs.values():
            log.add(own)
    return waits[0] if waits else None


def _write_one(
    wanted: DesiredObject,
    action: steps.Apply | steps.StartHook,
    turn: Turn,
    plan: SyncPlan,
    setup: SyncSetup,
    log: _ActionLog,
) -> Waiting | None:
    session, phase = setup.session, action.position.phase
    if waiting := _reason_to_break_off(session):
        return waiting
    crd = plan.desired.defined_kinds.get(wanted.key.group_kind)
    try:
        if crd and (seen := session.live.seen.get(crd)) and seen.health_status == HealthState.DEGRADED:
            raise Halt("invalid", f"{crd} is Degraded: {seen.health_message}")
        if isinstance(action, steps.StartHook):
            return _start_hook(wanted, phase, turn, plan, session, log)
        _apply(wanted, action, plan, setup, log)
    except NotOurs as reason:
        log.results.append(result_of(wanted.key, wanted.version, phase, SYNC_SKIPPED, f"left for now: {reason}"))
    except ForceWaits as reason:
        waiting = approval_wait([wanted.key], "recreating")
        return replace(waiting, message=f"{waiting.message}: {reason}")
    except (Halt, *APP_ERRORS) as error:
        if isinstance(error, UnknownKind) and crd and _serves(session, crd, wanted.version):
            return Waiting(f"waiting for the cluster to serve {wanted.key.kind}")
        log.refuse(wanted.key, wanted.version, phase, error)
    return None


def _apply(wanted: DesiredObject, action: steps.Apply, plan: SyncPlan, setup: SyncSetup, log: _ActionLog) -> None:
    key, session = wanted.key, setup.session
    if (seen := session.live.seen[key]) and seen.terminating:
        if action.outwaits_deletions:
            return
        raise NotOurs("it is being deleted, and will be created once it is gone")
    if key in plan.writes:
        force = replace(setup.terms, motive=Motive.FORCE, budget=None, shown=None)
        session.writer.apply(wanted, setup.handling(wanted), force, may_take=not setup.automated)
        log.written.add(key)
        log.needs_settling |= key.is_custom and _health_may_be_stale(session, wanted)
        if key.deploys_others:
            session.gate.look_again(time.time())
    effect = Effect.of(exists=seen is not None, written=key in plan.writes)
    log.results.append(result_of(key, wanted.version, action.position.phase, SYNCED, effect))


def _start_hook(
    hook: DesiredObject, phase: str, turn: Turn, plan: SyncPlan, session: Session, log: _ActionLog
) -> Waiting | None:
    run = turn.state.run
    waiting = hooks.launch(
        session.writer, hook, f"{run.id}/{run.attempt}/{phase}", options.propagation({}, plan.options)
    )
    if not waiting:
        message = start_message(session.writer.dropped.get(hook.key))
        log.results.append(result_of(hook.key, hook.version, phase, SYNCED, message, hook=RUNNING))
    return waiting


def _abort_hooks(turn: Turn, session: Session, why: str, log: _ActionLog) -> None:
    propagation = options.propagation({}, session.context.options)
    for result in turn.state.results.values():
        if result.hook_type and result.hook_phase == RUNNING:
            session.live.load({result.key: result.version})
            how_far, message = progress(session.live.seen[result.key])
            if how_far == RUNNING:
                hooks.remove(session.writer, result.key, result.version, propagation, Motive.HOOK_REPLACED)
                how_far, message = FAILED, why
            log.results.append(hook_result(result, how_far, message))


def _serves(session: Session, crd: ObjectKey, version: str) -> bool:
    """Whether one of the app's own CRDs, already applied, serves this version."""
    manifest = session.live.manifest(crd, "v1")
    return bool(manifest and any(each["name"] == version and each["served"] for each in manifest["spec"]["versions"]))


def _health_may_be_stale(session: Session, wanted: DesiredObject) -> bool:
    status = (session.live.manifest(wanted.key, wanted.version) or {}).get("status")
    seen = session.live.seen[wanted.key]
    if seen and seen.health_status == HealthState.PROGRESSING:
        return False
    return not (isinstance(status, dict) and "observedGeneration" in status)


def _show_progress(doing: str, position: Position, turn: Turn, plan: SyncPlan, setup: SyncSetup, begun: int) -> None:
    run, where = turn.state.run, f"{position}, " if len(plan.stages) > 1 else ""
    setup.session.ports.progress(f"{where}{doing} {min(run.done + begun, run.total)}/{run.total}")
