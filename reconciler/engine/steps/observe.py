"""The steps that find out how things stand: the target, the inventory's cluster, the comparison and the drift."""

from dataclasses import dataclass, field

from reconciler.engine.compare import followers, revisions
from reconciler.engine.compare.comparison import Comparison, compare_app
from reconciler.engine.compare.drift import Drift, drift_from
from reconciler.engine.compare.inherit import inherited
from reconciler.engine.failures import APP_ERRORS, problem_of
from reconciler.engine.session import Session, step
from reconciler.engine.status import size
from reconciler.engine.steps.left_behind import noting_cluster
from reconciler.engine.write.adoption import mark_inherited
from reconciler.model.unknown import Unknown
from reconciler.policy.app_state import AppState, Problem
from reconciler.policy.deleting.finalizers import DELETE_HOOK_FINALIZERS, wanted_finalizers
from reconciler.policy.desired import DesiredState
from reconciler.policy.operation import lifecycle


@dataclass(frozen=True)
class Target:
    """What the spec means now. Its revisions may be known even where they do not render."""

    desired: DesiredState | Problem
    resolved: revisions.ResolvedRevisions | None = None
    # The refs that it follows, by repository, as they are now entered in Redis.
    follows: dict[str, tuple[str, ...]] = field(default_factory=dict)


def render_target(state: AppState, session: Session | Problem) -> tuple[AppState, Target]:
    if isinstance(session, Problem):
        return state, Target(session)
    context, cache, ports, resolved = session.context, session.memory.cache, session.ports, None
    follows = followers.follows(context.spec.all_sources)
    if follows != cache.follows:
        ports.services.store.followers.update(state.app.name, follows, before=cache.follows)
    try:
        resolved = revisions.resolve_target(state.app, context, ports.triggers, cache, ports.services.store)
        # A neighbour's revision must be no older than ours, or an object moving to it would look unwanted.
        session.gate.look_again(resolved.newest_lookup)
        desired = context.render(context.spec.all_sources, resolved.revisions, fresh=session.memory.is_hard_check)
        size.check_limits(desired.versions, state.inventory_versions)
    except APP_ERRORS as error:
        problem = problem_of(error)
        return state.with_problem(problem), Target(problem, resolved, follows)
    return state, Target(desired, resolved, follows)


@step
def take_stock(state: AppState, session: Session) -> tuple[AppState, None]:
    """Before anything asks whose an object is: which cluster the inventory is on, and that it bears our marks."""
    return mark_inherited(noting_cluster(state, session), session.writer), None


@step
def compare(state: AppState, session: Session, target: Target) -> tuple[AppState, Comparison | Problem]:
    desired = target.desired if state.problem is None else state.problem
    if isinstance(desired, Problem):
        return state, desired
    context, live, memory, services = session.context, session.live, session.memory, session.ports.services
    strays = services.tracked_objects(context, memory.search_not_before) if memory.is_hard_check else {}
    if not state.inventory and not memory.is_hard_check:  # With no inventory, nothing can be pruned.
        for key in services.absences.among(context.cluster.api, desired.objects, session.ports.not_before):
            live.note(key, None)
    comparison = compare_app(context, live, desired, {**strays, **state.inventory_versions})
    state = state.tracking_strays(comparison.extraneous).with_finalizers(DELETE_HOOK_FINALIZERS, present=False)
    state = state.with_finalizers(wanted_finalizers(desired), present=True)
    if not state.saved.deployed and not state.saved.partial and (old := inherited(state.app, context)):
        state = lifecycle.mark_deployed(state, old, session.ports.now(), pruned=True)
    return lifecycle.without_outdated_hold(state, desired), comparison


@step
def compare_again(
    state: AppState, session: Session, earlier: Comparison | Problem
) -> tuple[AppState, Comparison | Problem]:
    """After writes. It costs no request, since what was written has been noted."""
    earlier = earlier if state.problem is None else state.problem
    if isinstance(earlier, Problem) or earlier.as_of == session.live.reads:
        return state, earlier
    return state, compare_app(session.context, session.live, earlier.desired, state.inventory_versions)


@step
def find_drift(
    state: AppState, session: Session, target: Target, comparison: Comparison | Problem
) -> tuple[AppState, Drift | Unknown]:
    run = state.saved.run
    if run and (isinstance(target.desired, Problem) or run.content != target.desired.content):
        return state, Unknown("a sync of another revision is under way")
    known = None if isinstance(comparison, Problem) else comparison
    return state, drift_from(session.context, session.live, state.saved, known)


@step
def diagnose(state: AppState, session: Session) -> tuple[AppState, None]:
    session.diagnosis.renew()
    return state, None
