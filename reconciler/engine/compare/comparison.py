"""Compares a desired state with the cluster."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from propcache import cached_property

from reconciler.cluster.errors import Forbidden
from reconciler.engine.compare.live_objects import LiveObjects
from reconciler.engine.context.app_context import AppContext
from reconciler.errors import InvalidSpec
from reconciler.fan_out import side_by_side
from reconciler.model.comparison_cache import LiveObject, Verdict
from reconciler.model.objects import ObjectKey
from reconciler.model.saved_state import SavedState
from reconciler.policy.deleting import pruning
from reconciler.policy.desired import DesiredState


@dataclass(frozen=True)
class Comparison:
    """A desired state set against the cluster: a verdict on each of its objects, and ours that it lacks."""

    desired: DesiredState
    verdicts: Mapping[ObjectKey, Verdict]
    extraneous: Mapping[ObjectKey, LiveObject]
    # How many objects had been read or written when it was made. It holds for as long as that stays the same.
    as_of: int = 0

    @cached_property
    def differing(self) -> dict[ObjectKey, Verdict]:
        return {key: verdict for key, verdict in self.verdicts.items() if not verdict.in_sync}

    @property
    def in_sync(self) -> bool:
        return not self.differing and all(seen.ignore_extraneous for seen in self.extraneous.values())

    def namespace_differs(self, saved: SavedState) -> bool:
        """Whether `managedNamespaceMetadata` has changed since it was deployed."""
        deployed = saved.deployed.namespace_metadata if saved.deployed else ""
        return self.desired.placement.namespace_metadata not in ("", deployed)


def compare_app(
    context: AppContext, live: LiveObjects, desired: DesiredState, inventory: Mapping[ObjectKey, str]
) -> Comparison:
    """Complete, or an error. Asking again after a sync costs nothing for objects that it left alone."""
    for key in {*inventory, *live.seen} - desired.objects.keys():
        if context.off_limits(key):
            live.note(key, None)  # Invisible from here on: not read, not pruned and not counted.
    live.load({**inventory, **desired.versions})
    # For its refusal, which so becomes the app's condition before any sync begins.
    namespace_to_create(context, live, desired, context.options)
    found = side_by_side(lambda wanted: live.verdict(wanted, context.handling(wanted)), [*desired.objects.values()])
    verdicts = dict(zip(desired.objects, found, strict=True))
    # An object that has become a hook, or is now marked Skip, is still in Git.
    in_git = {*desired.objects, *(hook.key for hook in desired.hooks)}
    return Comparison(desired, verdicts, pruning.extraneous(context.name, live.seen, in_git), live.reads)


def namespace_to_create(
    context: AppContext, live: LiveObjects, desired: DesiredState, options: Mapping[str, str]
) -> ObjectKey | None:
    """The destination namespace, where `CreateNamespace=true` makes it our business.

    Raises InvalidSpec if it would have to be written and may not be.
    """
    key = ObjectKey("", "Namespace", "", context.spec.destination.namespace)
    if options.get("CreateNamespace") != "true" or not key.name or key in desired.objects:
        return None
    if not (reason := context.permissions.forbids(key)):
        return key
    with suppress(Forbidden):  # Credentials that are bound to namespaces cannot ask, and the apply will tell.
        if context.namespace_metadata or not namespace_exists(context, live, key):
            raise InvalidSpec(f"CreateNamespace=true would write {key}: {reason}")
    return None


def namespace_exists(context: AppContext, live: LiveObjects, key: ObjectKey) -> bool:
    occupied = any(seen and inside.namespace == key.name for inside, seen in live.seen.copy().items())
    return occupied or context.has_namespace(key)
