"""Applies an app's objects and its namespace. Each write checks the lease, and each apply who owns the object."""

import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from reconciler.cluster.api import FIELD_MANAGER
from reconciler.cluster.errors import Conflict, NotFound
from reconciler.diff.rules import Handling
from reconciler.engine.compare.comparison import namespace_exists, namespace_to_create
from reconciler.engine.compare.live_objects import LiveObjects
from reconciler.engine.context.app_context import AppContext
from reconciler.engine.deletion.gate import DeletionGate
from reconciler.live.apply import apply_object
from reconciler.live.namespaces import drop_argocd_metadata
from reconciler.model import marks
from reconciler.model.comparison_cache import Dropped
from reconciler.model.objects import Manifest, ObjectKey, annotations_of
from reconciler.net.single_file import SingleFile
from reconciler.policy.deleting.rules import Delete, DeletionTerms, NeedsApproval
from reconciler.policy.desired import DesiredObject, DesiredState
from reconciler.policy.generated import with_live_values
from reconciler.policy.results import Halt, NotOurs

CONFLICT_RETRIES = 10


class ForceWaits(Halt):
    """`Force` would recreate an object whose deletion a person must approve."""


class ObjectWriter:
    """Creates and updates one app's objects. Deleting is the gate's."""

    def __init__(
        self, context: AppContext, live: LiveObjects, gate: DeletionGate, check_lease: Callable[[], None]
    ) -> None:
        self.context = context
        self.live = live
        self.gate = gate
        self.check_lease = check_lease
        # What was left out of each object written.
        self.dropped: dict[ObjectKey, Dropped] = {}
        self._api = context.cluster.api
        self._taken_from: set[str] = set()
        # Objects may be applied side by side, but the gate judges one at a time.
        self._judging = threading.Lock()
        self._single_file = SingleFile(check_lease)

    @property
    def neighbours(self) -> set[str]:
        """Apps that gain or lose an object by what has happened here, to be reconciled afterwards."""
        return self._taken_from | self.gate.claimants

    def handling(self, wanted: DesiredObject, options: Mapping[str, str], *, force: bool = False) -> Handling:
        """How to write an object. Argo CD reads `Replace` and `Force` from the live object too."""
        own = {**(seen.options if (seen := self.live.seen.get(wanted.key)) else {}), **wanted.options}
        return replace(
            self.context.handling(wanted, options),
            replace="true" in (own.get("Replace"), options.get("Replace")),
            force=force or own.get("Force") == "true",
        )

    def apply(self, wanted: DesiredObject, handling: Handling, force: DeletionTerms, *, may_take: bool) -> None:
        """Raises NotOurs for an object that another app holds, unless `may_take`. `force` judges a recreation."""
        self.context.permissions.require_objects([wanted.key])
        tracking = self.context.settings.tracking

        def guard(current: Manifest | None) -> None:
            # Just after the switch from Argo CD, the app that the label names may have yet to mark the object.
            owner = current and (tracking.owner(wanted.key, current) or tracking.labelled_for(wanted.key, current))
            if not may_take and (holder := self.gate.holder(wanted.key, owner or None)):
                raise NotOurs(f"it belongs to {holder}")
            if owner and owner != self.context.name:
                self._taken_from.add(owner)
            admit()

        def before_delete(current: Manifest) -> None:
            self.live.note(wanted.key, current)
            with self._judging:
                ruling = self.gate.judge_one(wanted.key, force)
            if ruling and not isinstance(ruling, Delete):
                refusal = ForceWaits if isinstance(ruling, NeedsApproval) else Halt
                raise refusal("refused", f"{wanted.key} would have to be recreated, but {ruling.why}")

        current = self.live.manifest(wanted.key, wanted.version)
        manifest = with_live_values(wanted, self.live.manifest)
        note_dropped = partial(self.dropped.__setitem__, wanted.key)
        with self._single_file.joined() as admit:
            applied = apply_object(
                self._api,
                manifest,
                current,
                handling,
                guard=guard,
                before_delete=before_delete,
                on_dropped=note_dropped,
            )
        self.live.note_applied(wanted, replace(handling, keep_ignored=True), applied, self.dropped[wanted.key])

    def rehearse(self, manifest: Manifest, current: Manifest | None, handling: Handling) -> None:
        apply_object(self._api, manifest, current, handling, guard=lambda _: None, dry_run=True)

    def annotate(self, key: ObjectKey, name: str, value: str) -> None:
        """For an object that exists, and that the app may write."""
        seen = self.live.seen[key]
        current = self.live.manifest(key, seen.version) if seen and not self.context.off_limits(key) else None
        if seen and current and annotations_of(current).get(name) != value:
            patch = {"metadata": {"uid": seen.uid, "annotations": {name: value}}}
            self.check_lease()
            with suppress(NotFound):
                self.live.note(key, self._api.patch(key, patch, version=seen.version))

    def release_hooks(self, but: Collection[ObjectKey] = ()) -> None:
        for key, seen in list(self.live.seen.items()):
            if seen and seen.hook_finalizer and seen.owner == self.context.name and key not in but:
                self.release_hook(key, seen.version)

    def release_hook(self, key: ObjectKey, version: str) -> None:
        """Remove the finalizer that keeps a hook until its result has been saved."""
        for _ in range(CONFLICT_RETRIES):
            metadata = (self.live.reread(key, version) or {}).get("metadata", {})
            seen = self.live.seen[key]
            if not seen or not seen.hook_finalizer or self.gate.is_another_app(seen.owner):
                return
            rest = [name for name in metadata["finalizers"] if name != marks.HOOK_FINALIZER]
            patch = {"metadata": {"resourceVersion": metadata["resourceVersion"], "finalizers": rest}}
            self.check_lease()
            with suppress(Conflict, NotFound):
                self._api.patch(key, patch, version=version)

    def namespace_to_create(self, desired: DesiredState, options: Mapping[str, str]) -> ObjectKey | None:
        return namespace_to_create(self.context, self.live, desired, options)

    def namespace_exists(self, key: ObjectKey) -> bool:
        return namespace_exists(self.context, self.live, key)

    def create_namespace_if_missing(self, desired: DesiredState) -> None:
        if (key := self.namespace_to_create(desired, self.context.options)) and not self.namespace_exists(key):
            self._write_namespace(key)

    def ensure_namespace(self, desired: DesiredState, options: Mapping[str, str]) -> None:
        """Also brings its `managedNamespaceMetadata` up to date."""
        if key := self.namespace_to_create(desired, options):
            if self.context.namespace_metadata or not self.namespace_exists(key):
                self._write_namespace(key)
            if self.context.namespace_metadata:
                drop_argocd_metadata(self._api, key, self.context.settings.tracking, self.check_lease)

    def _write_namespace(self, key: ObjectKey) -> None:
        """It gets no tracking mark, so it is never pruned."""
        manifest: Manifest = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": key.name}}
        self.check_lease()
        if metadata := self.context.namespace_metadata:
            manifest["metadata"] |= metadata.dump()
            # A manager of its own, so that apps which share the namespace do not erase each other's keys.
            self._api.apply(manifest, manager=f"{FIELD_MANAGER}/{self.context.name}"[:128])
        else:
            with suppress(Conflict):
                self._api.create(manifest)
