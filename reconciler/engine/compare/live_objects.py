"""One app's live objects, read at most once in a reconcile, and the verdicts on them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from reconciler.cluster.api import Cluster
from reconciler.cluster.errors import UnknownKind
from reconciler.diff.changes import FieldChange, ObjectComparison
from reconciler.diff.masking import masked_if_marked
from reconciler.diff.rules import Handling
from reconciler.diff.secret_fields import mark_of
from reconciler.errors import Unreachable
from reconciler.health.judge import judge
from reconciler.live.compare import compare
from reconciler.live.read import binds_on_use, events_about, read_live
from reconciler.model import marks
from reconciler.model.comparison_cache import ChangedField, Dropped, LiveObject, Verdict
from reconciler.model.objects import Manifest, ObjectKey, annotations_of, digest, version_of
from reconciler.model.redact import safe_message
from reconciler.model.settings import Settings
from reconciler.model.verdicts import HealthState
from reconciler.policy.desired import DesiredObject
from reconciler.policy.expiring_jobs import ExpiringJobs, earliest_expiry
from reconciler.store.watches import ABSENT

MISSING = Verdict(in_sync=False)
_TERMINATING = Verdict(in_sync=False, refused="it is being deleted")
KEPT_CHANGES = 10
# An object is compared with the target and with the deployed state, and no more.
KEPT_VERDICTS = 2
# Ends the question of a verdict that was reached as a heal would see the object.
_AS_HEAL = "h"
_HIDDEN = '"(hidden)"'


class LiveObjects:
    """Answers from a remembered verdict or a watch where it can, and from the cluster where it must."""

    def __init__(
        self,
        cluster: Cluster,
        settings: Settings,
        remembered: Mapping[str, LiveObject] | None = None,
        confirmed: Mapping[str, str] | None = None,
        jobs: ExpiringJobs | None = None,
    ) -> None:
        """`confirmed` maps object ids to versions that a watch vouches for; those objects need no request.

        A watch may lag, so it answers only for `seen` and verdicts. Every write starts from `manifest` or `reread`.
        """
        self.seen: dict[ObjectKey, LiveObject | None] = {}
        self.jobs = jobs or ExpiringJobs({}, "", 0)
        self.reads = 0
        # Whether an object turned out to have changed since it was first seen, and perhaps judged.
        self.was_overtaken = False
        self.written: set[ObjectKey] = set()
        self._cluster = cluster
        self._settings = settings
        self._remembered = remembered or {}
        self._confirmed = confirmed or {}
        self._manifests: dict[ObjectKey, Manifest | None] = {}
        # The questions that were answered in this reconcile.
        self._reached: set[tuple[ObjectKey, str]] = set()
        self._outage: Unreachable | None = None

    def load(self, versions: Mapping[ObjectKey, str]) -> None:
        """Learn about objects not yet known. Raises if any cannot be read: that is never the same as absent."""
        unknown = {}
        for key, version in versions.items():
            if key not in self.seen:
                known = self._remembered.get(key.id)
                if known and self._confirmed.get(key.id) == known.resource_version and _still_holds(key, known):
                    self.seen[key] = known
                elif self._confirmed.get(key.id) == ABSENT:
                    self.seen[key] = None
                else:
                    unknown[key] = version
        self._read(unknown)

    def load_from_cluster(self, versions: Mapping[ObjectKey, str]) -> None:
        """As `load`, taking no watch's word for it."""
        self._read({key: version for key, version in versions.items() if key not in self._manifests})

    def reread(self, key: ObjectKey, version: str) -> Manifest | None:
        self._read({key: version})
        return self._manifests[key]

    def manifest(self, key: ObjectKey, version: str) -> Manifest | None:
        self.load_from_cluster({key: version})
        return self._manifests[key]

    def peek(self, key: ObjectKey, version: str) -> Manifest | None:
        """The object as it was read, or else as it is now, without changing what has been seen."""
        return self._manifests[key] if key in self._manifests else self._cluster.get(key, version)

    def note(self, key: ObjectKey, manifest: Manifest | None) -> None:
        self._manifests[key] = manifest
        self.reads += 1
        before = self.seen.get(key) or self._remembered.get(key.id)
        self.seen[key] = _observe(key, manifest, self._settings, self._cluster, before) if manifest else None

    def note_applied(self, wanted: DesiredObject, handling: Handling, manifest: Manifest, dropped: Dropped) -> None:
        """What the server made of our apply is, by definition, in sync."""
        question = _question(wanted, handling)
        earlier = _answer(seen, question) if (seen := self.seen.get(wanted.key)) else None
        self.note(wanted.key, manifest)
        self.written.add(wanted.key)
        self.jobs.note(wanted, self.seen[wanted.key], in_sync=True)
        still_added = earlier.added if earlier and not handling.strict and not handling.replace else ()
        # An addition that stood in the place of Git's field may have gone. Only a new comparison can tell.
        if not still_added or (earlier and earlier.in_sync):
            self._keep(wanted.key, question, Verdict(added=still_added, dropped=dropped))

    def for_health(self) -> dict[ObjectKey, LiveObject | None]:
        """`seen`, in which a Job that its TTL has removed still has its result."""
        return {key: self.jobs.as_last_seen(key, seen) for key, seen in self.seen.items()}

    def verdict(self, wanted: DesiredObject, handling: Handling) -> Verdict:
        seen = self.seen[wanted.key]
        verdict = _TERMINATING if seen and seen.terminating else self._compared(wanted, handling)
        if self.jobs.is_done(wanted, self.seen[wanted.key]):
            self.jobs.learn_result(wanted.key, partial(events_about, self._cluster, wanted.key.namespace))
            return Verdict()
        if verdict is not _TERMINATING:
            self.jobs.note(wanted, self.seen[wanted.key], in_sync=verdict.in_sync)
        return verdict

    def _compared(self, wanted: DesiredObject, handling: Handling) -> Verdict:
        question = _question(wanted, handling)
        if self._may_be_recreated(wanted.key, question):
            self.manifest(wanted.key, wanted.version)
        if (seen := self.seen[wanted.key]) is None:
            return MISSING
        if (known := _answer(seen, question)) and not self._may_be_outdated(wanted.key, question, known):
            return known
        if self._matched_before(wanted.key, seen, question):
            handling, question = replace(handling, healing=True), question + _AS_HEAL
        try:
            comparison = self.comparison(wanted, handling)
        except UnknownKind as error:  # Its CRD may gain that version in this very sync.
            return Verdict(in_sync=False, refused=str(error))
        if comparison is None:
            return MISSING
        verdict = Verdict(
            in_sync=comparison.in_sync,
            changes=tuple(_change(wanted.key, change) for change in comparison.changes[:KEPT_CHANGES]),
            refused=safe_message(comparison.refused),
            added=tuple(_change(wanted.key, change) for change in comparison.added[:KEPT_CHANGES]),
            dropped=comparison.dropped,
            unlisted=len((comparison.changes or comparison.added)[KEPT_CHANGES:]),
        )
        self._keep(wanted.key, question, verdict)
        return verdict

    def comparison(self, wanted: DesiredObject, handling: Handling) -> ObjectComparison | None:
        """None when the object does not exist."""
        live = self.manifest(wanted.key, wanted.version)
        comparison = compare(self._cluster, wanted.manifest, live, handling) if live else None
        if comparison and comparison.gone:
            self.note(wanted.key, None)
            return None
        return comparison

    def to_remember(self) -> dict[str, LiveObject]:
        return {key.id: seen for key, seen in self.seen.items() if seen}

    def _may_be_recreated(self, key: ObjectKey, question: str) -> bool:
        """`Replace` and `Force` are read from `seen` just before a write, and must not come from a lagging watch."""
        seen = self.seen[key]
        if seen is None or not seen.options.keys() & {"Replace", "Force"}:
            return False
        return not (_answer(seen, question) or MISSING).in_sync

    def _may_be_outdated(self, key: ObjectKey, question: str, known: Verdict) -> bool:
        """A CRD may have gained the field that was dropped, and nothing in the object would show that."""
        has_crd = "." in key.group and not key.deploys_others
        return bool(known.dropped.strays) and has_crd and (key, question) not in self._reached

    def _matched_before(self, key: ObjectKey, seen: LiveObject, question: str) -> bool:
        """Whether this very manifest once described the object, so that what differs now is drift for a heal."""
        before = self._remembered.get(key.id)
        if before is None or before.uid != seen.uid:
            return False
        return question + _AS_HEAL in before.verdicts or before.verdicts.get(question, MISSING).in_sync

    def _read(self, versions: Mapping[ObjectKey, str]) -> None:
        if not versions:
            return
        if self._outage:  # One timeout is enough for one reconcile.
            raise self._outage
        try:
            found = read_live(self._cluster, versions)
        except Unreachable as error:
            self._outage = error
            raise
        for key, manifest in found.items():
            was_seen, before = key in self.seen, _version(self.seen.get(key))
            self.note(key, manifest)
            self.was_overtaken |= was_seen and _version(self.seen[key]) != before

    def _keep(self, key: ObjectKey, question: str, verdict: Verdict) -> None:
        self._reached.add((key, question.removesuffix(_AS_HEAL)))
        if seen := self.seen[key]:
            others = [entry for entry in seen.verdicts.items() if entry[0][:16] != question[:16]]
            self.seen[key] = seen.changed(verdicts=dict([*others, (question, verdict)][-KEPT_VERDICTS:]))


def _version(seen: LiveObject | None) -> str | None:
    return seen.resource_version if seen else None


def _answer(seen: LiveObject, question: str) -> Verdict | None:
    return seen.verdicts.get(question) or seen.verdicts.get(question + _AS_HEAL)


def _still_holds(key: ObjectKey, seen: LiveObject) -> bool:
    """A Pending claim is judged by its StorageClass too, which may appear while the claim stays as it is."""
    return not (key.holds_data and seen.health_status == HealthState.PROGRESSING)


def _observe(
    key: ObjectKey, manifest: Manifest, settings: Settings, cluster: Cluster, before: LiveObject | None
) -> LiveObject:
    metadata = manifest["metadata"]
    uid, resource_version = metadata.get("uid", ""), metadata.get("resourceVersion", "")
    is_same = before and resource_version and (before.uid, before.resource_version) == (uid, resource_version)
    if before and is_same and _still_holds(key, before):
        return before
    annotations = annotations_of(manifest)
    secret_fields = mark_of(manifest)
    content = "" if key.is_secret or secret_fields else _content(manifest)
    health = judge(manifest, settings, binds_on_use=partial(binds_on_use, cluster, manifest))
    return LiveObject(
        uid=uid,
        resource_version=resource_version,
        version=version_of(manifest),
        content=content,
        owner=settings.tracking.owner(key, manifest) or "",
        dependent=bool(metadata.get("ownerReferences")),
        terminating="deletionTimestamp" in metadata,
        hook=marks.is_hook(annotations),
        hook_finalizer=marks.HOOK_FINALIZER in metadata.get("finalizers", ()),
        expires_at=earliest_expiry(manifest),
        wave=marks.wave(annotations),
        options=marks.sync_options(annotations),
        option_mistakes=marks.sync_option_mistakes(annotations),
        ignore_extraneous=marks.ignores_extraneous(annotations),
        ignore_health=marks.ignores_health(annotations),
        secret_fields=secret_fields,
        unstarted=key.group == "apps" and not (manifest.get("status") or {}).get("observedGeneration"),
        health_status=health.status if health else None,
        health_message=safe_message(masked_if_marked(health.message, [manifest]), 500) if health else "",
        verdicts=before.verdicts if before and content and before.content == content else {},
    )


def _content(manifest: Manifest) -> str:
    """All that a comparison depends on, so that a busy status costs no dry run."""
    metadata = {name: value for name, value in manifest["metadata"].items() if name != "resourceVersion"}
    metadata["managedFields"] = [e for e in metadata.get("managedFields", ()) if e.get("subresource") != "status"]
    return digest({**manifest, "metadata": metadata, "status": None})[:16]


def _question(wanted: DesiredObject, handling: Handling) -> str:
    rules = [rule.dump() for rule in handling.ignore]
    options = [handling.server_side, handling.validate, handling.strict, handling.keep_ignored]
    return digest([wanted.fingerprint, rules, *options])[:16]


def _change(key: ObjectKey, change: FieldChange) -> ChangedField:
    """A Secret's data comes masked. Tools copy it into annotations too, so those are not kept in Redis either."""
    hidden = key.is_secret and change.path.startswith("/metadata/annotations")
    return ChangedField(
        path=change.path,
        jq=change.jq,
        desired=_HIDDEN if hidden and change.desired else change.desired,
        live=_HIDDEN if hidden and change.live else change.live,
        manager=change.manager,
        changed_at=change.changed_at,
    )
