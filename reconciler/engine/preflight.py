"""Asks the server, before anything is changed, whether it would refuse any manifest of a sync."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from reconciler.cluster.errors import ApiError, Forbidden, NotFound, UnknownKind
from reconciler.diff.rules import Handling
from reconciler.engine.failures import is_outage, stop_for
from reconciler.engine.survey import Survey
from reconciler.engine.writer import Writer
from reconciler.errors import InputError
from reconciler.model.ledger import Stop
from reconciler.model.objects import ObjectKey
from reconciler.sync.desired import Wanted
from reconciler.sync.plan import Stage, Task

# Where an object is rehearsed when its own namespace is yet to be made.
STAND_IN_NAMESPACE = "default"


@dataclass(frozen=True, kw_only=True)
class Preflight:
    """A dry run sees the cluster as it is, so a refusal that the sync itself would cure does not count."""

    writer: Writer
    survey: Survey
    stages: list[Stage]
    options: Mapping[str, str]
    handling: Callable[[Wanted], Handling]

    def refusals(self, tasks: Iterable[Task], progress: Callable[[int], None]) -> dict[ObjectKey, Stop]:
        found = {}
        for count, task in enumerate(tasks, 1):
            progress(count)
            try:
                self._rehearse(task)
            except (ApiError, InputError) as error:
                if self._cannot_tell(task.wanted, error):
                    continue
                if is_outage(error):
                    raise
                found[task.wanted.key] = stop_for(error, task.wanted.key)
        return found

    def _rehearse(self, task: Task) -> None:
        wanted, key = task.wanted, task.wanted.key
        handling = self.handling(wanted)
        if self.survey.desired.defined_kinds.get(key[:2]) in self._changing:
            return
        current = self.writer.live.manifest(key, wanted.version)
        if task.hook:
            handling = Handling(validate=handling.validate, replace=True, force=True)
        elif current and (
            "deletionTimestamp" in current["metadata"] or not (self.survey.verdicts[key].refused or handling.replace)
        ):
            return  # The comparison was its dry run.
        if key.namespace in self._new_namespaces:
            self._rehearse_elsewhere(wanted, handling)
        else:
            self.writer.rehearse(wanted.manifest, current, handling)

    def _rehearse_elsewhere(self, wanted: Wanted, handling: Handling) -> None:
        """Only faults in the manifest itself carry over from another namespace."""
        moved = {**wanted.manifest, "metadata": {**wanted.manifest["metadata"], "namespace": STAND_IN_NAMESPACE}}
        try:
            if self.writer.scope.cluster.api.get(ObjectKey.of(moved), wanted.version) is None:
                self.writer.rehearse(moved, None, handling)
        except ApiError as error:
            if error.status in (422, 500) and "denied" not in str(error):
                raise

    def _cannot_tell(self, wanted: Wanted, error: ApiError | InputError) -> bool:
        if isinstance(error, UnknownKind):
            return "true" in (source.get("SkipDryRunOnMissingResource") for source in (wanted.options, self.options))
        if not isinstance(error, ApiError):
            return False
        if error.transient:
            return "webhook" in str(error)  # This sync may be what deploys it.
        if any(pruned.kind == wanted.key.kind for stage in self.stages for pruned in stage.prunes) and any(
            sign in str(error) for sign in ("already", "exceeded quota")
        ):
            return True  # What it replaces still holds the port, host or quota.
        others = (key for key in self._changing if key != wanted.key)
        return isinstance(error, Forbidden | NotFound) and any(_is_blamed(key, str(error)) for key in others)

    @cached_property
    def _changing(self) -> set[ObjectKey]:
        tasks = (task for stage in self.stages for task in stage.tasks)
        return {task.wanted.key for task in tasks if task.hook or task.wanted.key in self.survey.differing}

    @cached_property
    def _new_namespaces(self) -> set[str]:
        found = {
            key.name for key in self._changing if key[:2] == ("", "Namespace") and not self.writer.live.seen.get(key)
        }
        key = self.writer.namespace_to_create(self.survey.desired, self.options)
        return found | {key.name} if key and not self.writer.namespace_exists(key) else found


def _is_blamed(key: ObjectKey, message: str) -> bool:
    """Whether a refusal names another object, as in `serviceaccount "web" not found`."""
    return key.kind != "Namespace" and key.name in message and key.kind.lower() in message.lower()
