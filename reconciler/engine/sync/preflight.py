"""Asks the server, before anything is changed, whether it would refuse any manifest of a sync."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from decimal import Decimal

from propcache import cached_property

from reconciler.cluster.errors import ApiError, Forbidden, NotFound, UnknownKind
from reconciler.cluster.refusals import Shortage
from reconciler.diff.rules import Handling
from reconciler.engine.compare.comparison import Comparison
from reconciler.engine.failures import is_outage, stop_for
from reconciler.engine.sync.prepare import SyncSetup
from reconciler.engine.write.hooks import obstacle_to
from reconciler.engine.write.objects import ObjectWriter
from reconciler.errors import InputError
from reconciler.fan_out import side_by_side
from reconciler.live.holdings import quota_used, texts_of, with_other_hosts, without_allocations_of
from reconciler.live.send import with_metadata
from reconciler.model.objects import Manifest, ObjectKey
from reconciler.model.saved_state import SyncFailure
from reconciler.model.words import several
from reconciler.policy import options
from reconciler.policy.desired import DesiredObject
from reconciler.policy.operation.sync_plan import SyncPlan
from reconciler.policy.plan import Position, Stage, Task
from reconciler.policy.results import Halt

# Where an object is rehearsed when its own namespace is yet to be made.
STAND_IN_NAMESPACE = "default"


def dry_run(plan: SyncPlan, setup: SyncSetup) -> list[tuple[DesiredObject, SyncFailure]]:
    """Each manifest that would be refused. Raises for an option that stops the whole sync."""
    session, stages = setup.session, [*plan.stages, *plan.failure_stages]
    for own in ({}, *(plan.extraneous[key].options for stage in stages for key in stage.prunes)):
        options.propagation(own, plan.options)
    tasks = [task for stage in stages for task in stage.tasks]
    live = ((task.wanted.key, session.live.seen[task.wanted.key]) for task in tasks if not task.hook)
    shared = {key: holder for key, seen in live if seen and (holder := session.gate.holder(key, seen.owner))}
    objects = plan.desired.objects
    if fatal := [key for key in shared if options.is_on("FailOnSharedResource", objects[key].options, plan.options)]:
        raise Halt("refused", several([f"{key} belongs to {shared[key]}" for key in fatal]))
    tasks = [task for task in tasks if task.hook or task.wanted.key in plan.writes]
    tasks = [task for task in tasks if not (setup.automated and task.wanted.key in shared)]
    preflight = Preflight(
        writer=session.writer, comparison=setup.comparison, stages=stages, options=plan.options, handling=setup.handling
    )
    refusals = preflight.refusals(tasks, lambda count: session.ports.progress(f"checking {count}/{len(tasks)}"))
    refused = {task.wanted.key: task.wanted for task in tasks if task.wanted.key in refusals}
    return [(wanted, refusals[key]) for key, wanted in refused.items()]


@dataclass(frozen=True, kw_only=True)
class Preflight:
    """A dry run sees the cluster as it is, so a refusal that the sync itself would cure does not count."""

    writer: ObjectWriter
    comparison: Comparison
    stages: list[Stage]
    options: Mapping[str, str]
    handling: Callable[[DesiredObject], Handling]
    _quota_taken: dict[tuple[str, str], Decimal] = field(default_factory=lambda: defaultdict(Decimal), init=False)

    def refusals(self, tasks: Sequence[Task], progress: Callable[[int], None]) -> dict[ObjectKey, SyncFailure]:
        found = {}
        for task, outcome in zip(tasks, side_by_side(self._objection, tasks, progress), strict=True):
            if isinstance(outcome, str):
                found[task.wanted.key] = SyncFailure(cause="refused", message=outcome)
            elif outcome and not self._cannot_tell(task.wanted, outcome):  # In order, since it shares out quota.
                found[task.wanted.key] = stop_for(outcome, task.wanted.key)
        return found

    def _objection(self, task: Task) -> str | ApiError | InputError | None:
        try:
            if task.hook and (obstacle := obstacle_to(self.writer, task.wanted)):
                return obstacle
            self._rehearse(task)
        except (ApiError, InputError) as error:
            if is_outage(error) and not self._cannot_tell(task.wanted, error):
                raise
            return error
        return None

    def _rehearse(self, task: Task) -> None:
        wanted, key = task.wanted, task.wanted.key
        handling = self.handling(wanted)
        if self.comparison.desired.defined_kinds.get(key.group_kind) in self._changing:
            return
        current = self.writer.live.manifest(key, wanted.version)
        if task.hook:
            handling = replace(handling.for_hook(), replace=True, force=True)
        elif current and (
            "deletionTimestamp" in current["metadata"]
            or not (self.comparison.verdicts[key].refused or handling.replace)
        ):
            return  # The comparison was its dry run.
        if key.namespace in self._new_namespaces:
            self._rehearse_elsewhere(wanted, handling)
            return
        try:
            self._rehearse_after_prunes(wanted, current, handling)
        except NotFound as error:
            if error.subject != key.namespace or key not in self._after_creators:
                raise
            self._rehearse_elsewhere(wanted, handling)

    def _rehearse_after_prunes(self, wanted: DesiredObject, current: Manifest | None, handling: Handling) -> None:
        """The server names only the first obstacle, so each host that a prune frees is set aside in turn."""
        manifest, set_aside = self._without_freed_ports(wanted), set[str]()
        while True:
            try:
                self.writer.rehearse(with_other_hosts(manifest, set_aside), current, handling)
                return
            except ApiError as error:
                clash = error.refusal.clash
                if not clash and set_aside and error.refusal.by_policy:
                    return  # It may be the stand-in that a policy objects to.
                contested = clash.values & texts_of(wanted.manifest) if clash else frozenset()
                if not clash or not self._is_freed(wanted.key, contested, clash.holders):
                    raise
            if not (hosts := {value for value in contested if "." in value} - set_aside):
                return
            set_aside |= hosts

    def _without_freed_ports(self, wanted: DesiredObject) -> Manifest:
        return without_allocations_of(self._pruned_before(wanted.key), wanted.manifest)

    def _is_freed(self, key: ObjectKey, contested: Set[str], holders: Set[tuple[str, str]]) -> bool:
        pruned = list(self._pruned_before(key))
        if holders:
            return holders <= {(each.namespace, each.name) for each in map(ObjectKey.of, pruned)}
        return bool(contested) and any(contested <= texts_of(each) for each in pruned)

    def _pruned_before(self, key: ObjectKey) -> Iterator[Manifest]:
        """The live objects of its kind that will be gone by the time it is written."""
        for position, doomed in self._prunes_by_kind.get(key.group_kind, ()):
            version = self.comparison.extraneous[doomed].version
            if position <= self._positions[key] and (manifest := self.writer.live.manifest(doomed, version)):
                yield manifest

    def _fits_after_prunes(self, key: ObjectKey, shortages: list[Shortage]) -> bool:
        """Takes the room that it finds, since two new objects cannot both have what one prune frees."""
        if (served := self.writer.context.cluster.api.resource(key.group, key.kind)) is None:
            return False
        pruned = [each for each in self._pruned_before(key) if ObjectKey.of(each).namespace == key.namespace]
        for shortage in shortages:
            freed = sum(quota_used(each, served.plural, shortage.resource) for each in pruned)
            self._quota_taken[key.namespace, shortage.resource] += shortage.requested
            if self._quota_taken[key.namespace, shortage.resource] > shortage.left + freed:
                return False
        return True

    def _rehearse_elsewhere(self, wanted: DesiredObject, handling: Handling) -> None:
        """Only faults in the manifest itself carry over from another namespace."""
        moved = with_metadata(self._without_freed_ports(wanted), namespace=STAND_IN_NAMESPACE)
        try:
            if self.writer.context.cluster.api.get(ObjectKey.of(moved), wanted.version) is None:
                self.writer.rehearse(moved, None, handling)
        except ApiError as error:
            if error.status in (422, 500) and not error.refusal.by_policy:
                raise

    def _cannot_tell(self, wanted: DesiredObject, error: ApiError | InputError) -> bool:
        if isinstance(error, UnknownKind):
            return "true" in (source.get("SkipDryRunOnMissingResource") for source in (wanted.options, self.options))
        if not isinstance(error, ApiError):
            return False
        refusal = error.refusal
        if error.transient:
            return refusal.webhook_is_down  # This sync may be what deploys it.
        if not isinstance(error, Forbidden | NotFound) and not refusal.by_policy:
            return False
        if refusal.misses_an_object and wanted.key in self._after_creators:
            return True
        if (shortages := refusal.shortages) and self._fits_after_prunes(wanted.key, shortages):
            return True
        changing = {key for key in refusal.named_among(self._changing_by_name) if key.kind != "Namespace"}
        if (clash := refusal.clash) and (contested := clash.values & texts_of(wanted.manifest)):
            objects = self.comparison.desired.objects
            changing -= {key for key in changing & objects.keys() if contested <= texts_of(objects[key].manifest)}
        return bool(changing - {wanted.key})

    @cached_property
    def _prunes_by_kind(self) -> dict[tuple[str, str], list[tuple[Position, ObjectKey]]]:
        found = defaultdict(list)
        for stage in self.stages:
            for key in stage.prunes:
                found[key.group_kind].append((stage.position, key))
        return found

    @cached_property
    def _positions(self) -> dict[ObjectKey, Position]:
        """Where each object is first written. A hook may run in several phases."""
        return {task.wanted.key: stage.position for stage in reversed(self.stages) for task in stage.tasks}

    @cached_property
    def _after_creators(self) -> set[ObjectKey]:
        """What follows a hook or a new custom resource, either of which may create things that Git does not hold."""
        first: Position | None = None
        later = set()
        for stage in self.stages:
            for task in stage.tasks:
                key = task.wanted.key
                if first is not None and stage.position > first:
                    later.add(key)
                elif first is None and (task.hook or (key in self._changing and key.is_custom)):
                    first = stage.position
        return later

    @cached_property
    def _changing_by_name(self) -> dict[str, list[ObjectKey]]:
        found: dict[str, list[ObjectKey]] = {}
        for key in self._changing:
            found.setdefault(key.name, []).append(key)
        return found

    @cached_property
    def _changing(self) -> set[ObjectKey]:
        tasks = (task for stage in self.stages for task in stage.tasks)
        return {task.wanted.key for task in tasks if task.hook or task.wanted.key in self.comparison.differing}

    @cached_property
    def _new_namespaces(self) -> set[str]:
        found = {key.name for key in self._changing if key.is_namespace and not self.writer.live.seen.get(key)}
        key = self.writer.namespace_to_create(self.comparison.desired, self.options)
        return found | {key.name} if key and not self.writer.namespace_exists(key) else found
