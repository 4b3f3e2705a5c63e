"""An app whose spec, project and cluster are in order, and how a step's failure becomes a value."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from reconciler.engine.compare.diagnosis import Diagnosis
from reconciler.engine.compare.live_objects import LiveObjects
from reconciler.engine.compare.memory import Recollection, library_not_before, recall, with_library
from reconciler.engine.compare.watching import WatchIndex
from reconciler.engine.context.app_context import AppContext
from reconciler.engine.context.dependencies import Dependencies
from reconciler.engine.context.holds import Holds
from reconciler.engine.deletion.gate import DeletionGate
from reconciler.engine.failures import APP_ERRORS, problem_of
from reconciler.engine.ports import Ports
from reconciler.engine.write.objects import ObjectWriter
from reconciler.policy import trouble
from reconciler.policy.app_state import AppState, Problem
from reconciler.policy.deleting.finalizers import spec_for_deletion
from reconciler.policy.expiring_jobs import ExpiringJobs
from reconciler.store.dependents import Dependents

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Session:
    """One reconcile's access to its app's sources and cluster. What it reads, it reads once."""

    ports: Ports
    context: AppContext
    memory: Recollection
    live: LiveObjects
    diagnosis: Diagnosis
    gate: DeletionGate
    writer: ObjectWriter
    watching: WatchIndex
    holds: Holds
    dependencies: Dependencies


def open_session(state: AppState, ports: Ports) -> tuple[AppState, Session | Problem]:
    try:
        return state, _open(state, ports)
    except APP_ERRORS as error:
        problem = problem_of(error)
        return state.with_problem(problem), problem


def step(
    work: Callable[Concatenate[AppState, Session, P], tuple[AppState, T]],
) -> Callable[Concatenate[AppState, Session | Problem, P], tuple[AppState, T | Problem]]:
    """Makes a step of a reconcile answer with a Problem where it cannot be taken, so that later ones do what they can.

    A step that fails leaves the state as it last saved it, just as a crash would.
    """

    @wraps(work)
    def attempt(
        state: AppState, session: Session | Problem, /, *args: P.args, **kwargs: P.kwargs
    ) -> tuple[AppState, T | Problem]:
        if isinstance(session, Problem):
            return state, session
        if state.problem is not None and state.problem.cluster_is_down:
            return state, state.problem
        saved_before = session.ports.status.last_saved
        try:
            return work(state, session, *args, **kwargs)
        except APP_ERRORS as error:
            problem, saved = problem_of(error), session.ports.status.last_saved
            return (saved if saved and saved is not saved_before else state).with_problem(problem), problem

    return attempt


def _open(state: AppState, ports: Ports) -> Session:
    app, services = state.app, ports.services
    spec = spec_for_deletion(app) if app.deleted_at and not state.running else None
    context = services.contexts.open(app, ports.not_before, spec)
    memory = recall(ports.triggers, app, context)
    if since := library_not_before(memory, context.settings.library, ports.triggers):
        context = replace(context, settings=services.contexts.libraries.added_to(context.settings, since))
    memory = with_library(memory, context.settings.library, ports.triggers)
    watching = WatchIndex(services.store, context, ports.triggers)
    confirmed = {} if memory.is_hard_check else watching.confirmed(state.inventory)
    jobs = ExpiringJobs(state.saved.jobs, context.cluster.server, ports.now())
    live = LiveObjects(context.cluster.api, context.settings, memory.cache.objects, confirmed, jobs)
    gate = DeletionGate(
        app, context, live, services.claims, ports.lease.check, ports.not_before, lambda: ports.status.last_write
    )
    return Session(
        ports=ports,
        context=context,
        memory=memory,
        live=live,
        diagnosis=Diagnosis(context, live, ports.now(), trouble.unwell_for(state, ports.now())),
        gate=gate,
        writer=ObjectWriter(context, live, gate, ports.lease.check),
        watching=watching,
        holds=Holds(app, context, ports.now()),
        dependencies=Dependencies(app, services.installation, Dependents(services.store.redis)),
    )
