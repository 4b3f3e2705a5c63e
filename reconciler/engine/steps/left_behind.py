"""Objects on a cluster that is no longer the app's destination. They stay in the inventory until they are gone."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from reconciler.engine.compare.live_objects import LiveObjects
from reconciler.engine.context.app_context import AppContext
from reconciler.engine.context.destinations import UnknownCluster
from reconciler.engine.deletion.gate import DeletionGate
from reconciler.engine.failures import APP_ERRORS
from reconciler.engine.session import Session
from reconciler.errors import InputError
from reconciler.model.budget import deletion_budget
from reconciler.model.comparison_cache import LiveObject
from reconciler.model.objects import ObjectKey
from reconciler.model.saved_state import ClusterRecord
from reconciler.model.spec import Destination
from reconciler.model.words import several
from reconciler.policy.app_state import AppState, Conclusion
from reconciler.policy.deleting import approvals
from reconciler.policy.deleting.pruning import is_ours
from reconciler.policy.deleting.rules import Delete, DeletionTally, DeletionTerms, NeedsApproval, Ruling, Undecided
from reconciler.policy.operation.sync_plan import covers
from reconciler.policy.plan import deletion_order

WARNING = "LeftBehindWarning"

Choice = Callable[[ObjectKey], bool]


def noting_cluster(state: AppState, session: Session) -> AppState:
    """Note which cluster the app is on. If it has moved, the one that it was on is noted as left behind."""
    cluster, saved, contexts = session.context.cluster, state.saved, session.ports.services.contexts
    if saved.cluster and saved.cluster.server == cluster.server and not session.memory.is_hard_check:
        return state
    current = ClusterRecord(server=cluster.server, uid=contexts.identities.of(cluster.api))
    compared = state.status.sync and state.status.sync.compared_to
    before = compared.destination if compared else saved.deployed.destination if saved.deployed else None
    was = saved.cluster
    if was is None and before:
        with suppress(InputError):
            was = ClusterRecord(server=contexts.destinations.find(before, session.ports.not_before).server)
    left = tuple(each for each in saved.left_behind if each.server != current.server)
    has_only_a_new_url = bool(was and current.uid and current.uid == was.uid)
    if was and was.server != current.server and not has_only_a_new_url and state.inventory:
        left += (Destination(server=was.server, namespace=before.namespace if before else ""),)
    return state.with_saved(saved.changed(cluster=current, left_behind=left))


def prune_left_behind(state: AppState, session: Session) -> AppState:
    """Once the app is whole on its new cluster: after a requested sync that prunes, or by its automatic policy."""
    if not state.saved.left_behind:
        return state
    context, saved = session.context, state.saved
    budget, policy = deletion_budget(context.settings), context.spec.automated
    is_whole = saved.deployed and saved.deployed.destination == context.spec.destination and not saved.partial
    may_prune = bool(is_whole) and not state.running
    if may_prune and (asked := next(filter(_is_requested_prune, state.concluded), None)):
        terms = approvals.operation_terms(state, asked.operation, asked.run, context.options, budget)
        return sweep(state, session, terms, lambda key: covers(asked.operation.operation, key))[0]
    prunes = may_prune and bool(policy and policy.prune) and not session.holds.automatic
    return sweep(state, session, approvals.automatic_terms(state, context.options, budget), lambda _: prunes)[0]


def sweep(state: AppState, session: Session, terms: DeletionTerms, may_go: Choice) -> tuple[AppState, bool]:
    """Deletes what the gate allows, and names the rest. Also returns whether more may yet go without a person."""
    remaining, listed, unfinished = list[Destination](), set[ObjectKey](), False
    for destination in state.saved.left_behind:
        try:
            left = _sweep_cluster(state, session, destination, terms, may_go)
        except UnknownCluster:
            continue  # Whoever removed the cluster's Secret has taken it out of our hands.
        except APP_ERRORS as error:
            state = state.raising([(WARNING, f"objects may remain on {destination.server}: {error}")])
            remaining, listed, unfinished = [*remaining, destination], set(state.inventory), True
            continue
        if left:
            state = _warning_of(state, destination, left)
            remaining.append(destination)
            listed |= left.keys()
            unfinished |= any(isinstance(ruling, Delete | Undecided) for ruling in left.values())
    if unfinished:
        since = state.since(WARNING, session.ports.now())
        session.ports.alarms.patiently(since, "pruning an earlier destination", at_least=1)
    gone = {key for key, seen in session.live.seen.items() if seen is None} - listed
    inventory = {key: entry for key, entry in state.inventory.items() if not (entry.requires_pruning and key in gone)}
    return replace(state, inventory=inventory, saved=state.saved.changed(left_behind=tuple(remaining))), unfinished


def _is_requested_prune(ended: Conclusion) -> bool:
    asked = ended.operation.operation
    prunes = asked.sync is not None and asked.sync.prune and not asked.is_dry_run
    return ended.cause is None and prunes and not asked.initiated_by.automated


def _warning_of(state: AppState, destination: Destination, left: dict[ObjectKey, Ruling]) -> AppState:
    names = several([str(key) for key in sorted(left)], most=10)
    judged = {key: ruling for key, ruling in left.items() if ruling is not approvals.PRUNING_OFF}
    held = {key for key, ruling in judged.items() if isinstance(ruling, NeedsApproval)}
    # What a requested prune had to leave goes on waiting, though nothing asks the gate again.
    held |= AppState.read(state.app).awaiting_approval & (left.keys() - judged.keys())
    raised = [(WARNING, f"left on the earlier destination {destination.server}: {names}"), *approvals.warnings(judged)]
    return state.raising(raised).awaiting(state.awaiting_approval | held)


def _sweep_cluster(
    state: AppState, session: Session, destination: Destination, terms: DeletionTerms, may_go: Choice
) -> dict[ObjectKey, Ruling]:
    """The ruling on each of the app's objects that is still there afterwards."""
    app, ports = state.app, session.ports
    spec = app.spec_for_deleting.changed(destination=destination)
    context = ports.services.contexts.open(app, ports.not_before, spec)
    live = LiveObjects(context.cluster.api, context.settings)
    # Two URLs may lead to one cluster whose identity we may not read. An object's uid still tells.
    here = {seen.uid for seen in _read(state, session.context, session.live).values()}
    there = _read(state, context, live)
    ours = {key: seen for key, seen in there.items() if is_ours(app.name, key, seen) and seen.uid not in here}
    gate = DeletionGate(app, context, live, ports.services.claims, ports.lease.check, ports.not_before)
    rulings: dict[ObjectKey, Ruling] = dict.fromkeys(ours, approvals.PRUNING_OFF)
    rulings |= gate.judge([key for key in ours if may_go(key)], terms, DeletionTally(size=len(ours)))
    for group in deletion_order(ours):
        for key in group:
            if isinstance(permit := rulings[key], Delete):
                rulings[key] = gate.delete(permit, terms, "Background")
        if any(key.is_custom and live.seen[key] and isinstance(rulings[key], Delete) for key in group):
            break  # Its operator has yet to release it.
    return {key: ruling for key, ruling in rulings.items() if live.seen[key]}


def _read(state: AppState, context: AppContext, live: LiveObjects) -> dict[ObjectKey, LiveObject]:
    live.load({key: each for key, each in state.inventory_versions.items() if not context.cluster.out_of_reach(key)})
    return {key: seen for key, seen in live.seen.items() if seen}
