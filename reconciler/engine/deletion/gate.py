"""Every deletion that the engine makes is judged here, and all but the recreations of `Force` are sent from here."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

from reconciler.cluster.errors import Conflict, NotFound
from reconciler.engine.compare.live_objects import LiveObjects
from reconciler.engine.context.app_context import AppContext
from reconciler.engine.deletion.claims import SNAPSHOT_SECONDS, Claims, Fleet
from reconciler.engine.deletion.contents import OwnedClaims
from reconciler.engine.deletion.evidence import Evidence, dependents_of
from reconciler.errors import InputError
from reconciler.model.application import CASCADING_FINALIZERS, Application, OwnWrite
from reconciler.model.comparison_cache import LiveObject
from reconciler.model.objects import ObjectKey
from reconciler.model.unknown import Unknown
from reconciler.policy.deleting.pruning import occupied_namespaces
from reconciler.policy.deleting.rules import (
    Candidate,
    Claim,
    Delete,
    DeletionTally,
    DeletionTerms,
    Keep,
    Motive,
    Ruling,
    judge_all,
    judge_deletion,
)

CONFLICT_RETRIES = 10


class DeletionGate:
    """Judges one app's deletions, and carries out those that pass when they are judged once more."""

    def __init__(
        self,
        app: Application,
        context: AppContext,
        live: LiveObjects,
        claims: Claims,
        check_lease: Callable[[], None],
        not_before: float,
        last_write: Callable[[], OwnWrite | None] | None = None,
    ) -> None:
        """Only a gate that is told of the app's `last_write` uses what a watch knows of other apps."""
        # Apps that an object was left to, to be reconciled afterwards.
        self.claimants: set[str] = set()
        self._context = context
        self._live = live
        self._claims = claims
        self._owned_claims = OwnedClaims(context)
        self._app = app
        self._check_lease = check_lease
        self._not_before = not_before
        self._last_write = last_write
        self._wants: dict[str, frozenset[ObjectKey]] = {}
        self._evidence: Evidence | None = None
        self._gathered: dict[frozenset[tuple[ObjectKey, str]], list[Candidate]] = {}
        self._unclaimed: dict[frozenset[tuple[ObjectKey, str]], list[Candidate]] = {}
        self._expires = 0.0

    def look_again(self, not_before: float) -> None:
        """What is known of other apps must be read after this time, as when one has just been written."""
        if not_before > self._not_before:
            self._not_before, self._expires, self._gathered, self._unclaimed = not_before, 0, {}, {}

    def holder(self, key: ObjectKey, owner: str | None) -> str:
        """The other app that owns this object and still wants it, if there is one."""
        if not owner or owner == self._context.name:
            return ""
        if owner not in self._wants:
            self._wants[owner] = self._claims.still_wants(owner, self._context, self._not_before)
        return owner if key in self._wants[owner] else ""

    def is_another_app(self, owner: str) -> bool:
        """Whether an object's mark names some other app that still exists."""
        with suppress(InputError):  # The mark may hold anything.
            return (
                owner not in ("", self._app.name) and self._claims.contexts.installation.application(owner) is not None
            )
        return False

    def judge(
        self,
        keys: Collection[ObjectKey],
        terms: DeletionTerms,
        so_far: DeletionTally,
        wanted: Collection[ObjectKey] = (),
    ) -> dict[ObjectKey, Ruling]:
        """A ruling on each of the objects that exists. `wanted` are those that the app itself wants."""
        if not keys:
            return {}
        seen = {key: each for key in keys if (each := self._live.seen[key])}
        own = Claim(self._context.name, "still deploys it, or something in it")
        ours = seen.keys() & {*wanted, *occupied_namespaces(wanted)}
        candidates = [Candidate(key=key, live=seen[key], claim=own, along=()) for key in ours]
        # What a mark protects, or is going already, costs no question about other apps.
        bare = (self._bare(key, seen[key]) for key in seen.keys() - ours)
        at_sight = judge_all(bare, terms, so_far).items()
        kept = {key: ruling for key, ruling in at_sight if isinstance(ruling, Keep) or seen[key].terminating}
        open_cases = {key: seen[key] for key in seen.keys() - ours - kept.keys()}
        candidates += self._likely_unclaimed(open_cases) or self._gather(open_cases)
        self.claimants |= {each.claim.app for each in candidates if isinstance(each.claim, Claim)} - {own.app}
        return {**kept, **judge_all(candidates, terms, so_far)}

    def claims_on(self, keys: Collection[ObjectKey]) -> dict[ObjectKey, Claim | Unknown | None]:
        """Who else has a stake in these objects, whatever protects them."""
        existing = {key: seen for key in keys if (seen := self._live.seen[key])}
        return {each.key: each.claim for each in self._gather(existing)}

    def judge_one(self, key: ObjectKey, terms: DeletionTerms) -> Ruling | None:
        """For a hook, or an object to recreate, as last read. None if it is gone."""
        seen = self._live.seen[key]
        return judge_deletion(self._afresh(key, seen, terms), terms, DeletionTally()) if seen else None

    def delete(self, permit: Delete, terms: DeletionTerms, propagation: str) -> Ruling:
        """Read the object and what bears on it again, and delete exactly what is then judged."""
        key, first = permit.candidate.key, permit.candidate.live
        for attempt in range(CONFLICT_RETRIES):
            self._live.reread(key, first.version)
            if (seen := self._live.seen[key]) is None:
                break
            if seen.uid != first.uid:
                return Keep("it has been replaced meanwhile", final=False)
            candidate = self._afresh(key, seen, terms)
            ruling = judge_deletion(candidate, terms, permit.others)
            if not isinstance(ruling, Delete):
                self.claimants |= {candidate.claim.app} if isinstance(candidate.claim, Claim) else set()
                self._unclaimed = {}  # The watch may have been behind.
                return ruling
            try:
                self._send(ruling, propagation)
            except Conflict:
                if attempt == CONFLICT_RETRIES - 1:
                    raise
            else:
                return ruling
        return permit

    def _send(self, permit: Delete, propagation: str) -> None:
        key, seen, api = permit.candidate.key, permit.candidate.live, self._context.cluster.api
        if not seen.terminating:
            self._check_lease()
            # A project must go at once: the app that deletes it may be in it, and could not be opened again.
            how = "Background" if key.is_project else propagation
            api.delete(key, uid=seen.uid, resource_version=seen.resource_version, version=seen.version, propagation=how)
            self._live.reread(key, seen.version)
        if key.is_project:
            self._release_project(key, seen.version)

    def _release_project(self, key: ObjectKey, version: str) -> None:
        """Argo CD's finalizer keeps a project until no app is in it."""
        metadata = (self._live.manifest(key, version) or {}).get("metadata", {})
        rest = [name for name in metadata.get("finalizers", ()) if name not in CASCADING_FINALIZERS]
        if len(rest) < len(metadata.get("finalizers", ())) and not self._facts().users_of(key):
            patch = {"metadata": {"resourceVersion": metadata["resourceVersion"], "finalizers": rest}}
            self._check_lease()
            with suppress(NotFound):
                self._context.cluster.api.patch(key, patch, version=version)
            self._live.reread(key, version)

    def _bare(self, key: ObjectKey, seen: LiveObject) -> Candidate:
        """With only the facts that cost no request."""
        return Candidate(key=key, live=seen, off_limits=self._context.off_limits(key), claim=None, along=())

    def _afresh(self, key: ObjectKey, seen: LiveObject, terms: DeletionTerms) -> Candidate:
        bare = self._bare(key, seen)
        if seen.terminating:
            return bare
        if not (terms.motive.recreates or terms.motive == Motive.HOOK_DONE) or key.is_namespace or key.deploys_others:
            return self._facts().candidate(key, seen)
        # An app that wants a hook's object, or one that is back at once, loses nothing. One that holds it would.
        holder = self.holder(key, seen.owner)
        claim = Claim(holder, "holds it") if holder else None
        return replace(bare, claim=claim, along=dependents_of(self._owned_claims, key, seen))

    def _likely_unclaimed(self, objects: dict[ObjectKey, LiveObject]) -> list[Candidate]:
        """All of them, if a watch shows that nobody else wants any. That only lets them go on to `delete`."""
        concerns_apps = any(key.is_namespace or key.deploys_others or key.is_project for key in objects)
        if not objects or not self._last_write or concerns_apps or (batch := _batch(objects)) in self._gathered:
            return []
        if batch not in self._unclaimed:
            fleet = self._claims.likely_fleet(self._not_before)
            found = self._evidence_in(fleet).candidates(objects.keys()) if fleet else []
            self._unclaimed = {batch: [] if any(each.claim is not None for each in found) else found}
        return self._unclaimed[batch]

    def _gather(self, objects: dict[ObjectKey, LiveObject]) -> list[Candidate]:
        batch = _batch(objects)
        if objects and batch not in self._gathered:
            self._gathered = {batch: self._facts().candidates(objects.keys())}
            # Asking many apps takes a while, and must not leave the answers expired before they are used.
            self._expires = time.time() + SNAPSHOT_SECONDS
        return self._gathered.get(batch, [])

    def _is_generated(self) -> bool:
        """Whether a parent app or a set has made the Application, and so may be what deleted it."""
        app = self._app
        return bool(
            app.raw["metadata"].get("ownerReferences") or self._context.settings.tracking.owner(app.key, app.raw)
        )

    def _facts(self) -> Evidence:
        if self._evidence is None or time.time() > self._expires:
            write = self._last_write() if self._last_write else None
            self._evidence = self._evidence_in(self._claims.fleet(self._not_before, write))
            self._expires = time.time() + SNAPSHOT_SECONDS
        return self._evidence

    def _evidence_in(self, fleet: Fleet) -> Evidence:
        return Evidence(
            contexts=self._claims.contexts,
            fleet=fleet,
            context=self._context,
            live=self._live,
            owned_claims=self._owned_claims,
            repositories=self._app.repositories,
            not_before=self._not_before,
            follows_a_commit=not self._app.deleted_at or self._is_generated(),
        )


def _batch(objects: dict[ObjectKey, LiveObject]) -> frozenset[tuple[ObjectKey, str]]:
    return frozenset((key, seen.resource_version) for key, seen in objects.items())
