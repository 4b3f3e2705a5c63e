"""Which other apps have a stake in an object. Asked before deleting one and before taking one over.

The answers come from the control cluster and Git, never from Redis: a wiped Redis must not cause a wrong prune.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from reconciler.cluster.errors import Forbidden
from reconciler.engine.context.app_context import AppContext, AppContexts
from reconciler.engine.deletion.neighbours import Neighbour, Wishes, may_reach, wishes_of
from reconciler.engine.deletion.roster import Roster
from reconciler.engine.failures import APP_ERRORS
from reconciler.errors import InputError, Unreachable
from reconciler.model.application import OwnWrite
from reconciler.model.objects import ObjectKey
from reconciler.model.unknown import Unknown
from reconciler.policy.deleting.pruning import occupied_namespaces
from reconciler.policy.deleting.rules import Claim
from reconciler.shared_read import SharedRead

SNAPSHOT_SECONDS = 5.0

T = TypeVar("T")


@dataclass
class _Stakes:
    """What some apps on one cluster have a stake in, by object, and those of them that cannot say."""

    by_key: dict[ObjectKey, list[tuple[str, Claim | Unknown]]] = field(default_factory=lambda: defaultdict(list))
    broken: list[tuple[Neighbour, Unknown]] = field(default_factory=list)
    # Apps that may be on this cluster too, where its identity or theirs cannot be read. They are yet to be asked.
    unplaced: list[Neighbour] = field(default_factory=list)

    def add(self, app: str, keys: Collection[ObjectKey], stake: Claim | Unknown) -> None:
        for key in {*keys, *occupied_namespaces(keys)}:
            self.by_key[key].append((app, stake))


class Fleet:
    """Every Application at one moment, with what has been learned of them since. Shared by the tasks of a worker."""

    def __init__(self, contexts: AppContexts, apps: Mapping[str, Neighbour], read_at: float) -> None:
        """Whatever is learned of the apps is read after `read_at`."""
        self._contexts = contexts
        self._read_at = read_at
        self.apps = apps
        self._groups: dict[tuple[str, str], list[Neighbour]] = defaultdict(list)
        self._listing: dict[ObjectKey, list[Neighbour]] = defaultdict(list)
        self._answers: dict[Hashable, SharedRead[Any]] = {}
        for other in self.apps.values():
            if not other.being_deleted:
                self._enter(other)

    def updated(self, apps: Mapping[str, Neighbour]) -> "Fleet":
        """The same apps a moment later. Asking for their wishes is the costly part, so unchanged ones keep theirs."""
        later = Fleet(self._contexts, apps, self._read_at)
        for name, other in apps.items():
            if self.apps.get(name) is other and (wishes := self._answers.get(other.key)):
                later._answers[other.key] = wishes
        return later

    def claim_on(
        self,
        context: AppContext,
        key: ObjectKey,
        uid: str,
        repositories: frozenset[str],
        ignoring: Collection[str],
        *,
        outages_hold: bool,
    ) -> Claim | Unknown | None:
        """The stake of any app but those `ignoring`. A Namespace is wanted by whoever has objects in it.

        Every app's status is read. Sources are asked only of apps that the object can have moved to: those that are
        new, that use its namespace, or that share one of `repositories`. Without `outages_hold`, a shared repository
        that does not answer is no reason to wait.
        """
        namespace = key.name if key.is_namespace else key.namespace
        groups = [("new", ""), ("namespace", namespace), *(("repository", each) for each in repositories)]
        asked = [self._stakes(context, group) for group in groups]
        unplaced = (other for each in asked for other in each.unplaced)
        asked.append(self._ask(other for other in unplaced if self._sees(other, context, key, uid)))
        stakes = [stake for each in asked for app, stake in each.by_key.get(key, ()) if app not in ignoring]
        stakes += self._listed_by_others(context, key, uid, ignoring)
        if stakes:
            return next((stake for stake in stakes if isinstance(stake, Claim)), stakes[0])
        for other, doubt in (broken for each in asked for broken in each.broken):
            could_want = other.name not in ignoring and self._could_want(other, namespace, repositories)
            if could_want is True or (isinstance(could_want, Unknown) and outages_hold):
                return doubt
        return None

    def _enter(self, other: Neighbour) -> None:
        groups = [("namespace", each) for each in other.namespaces] + [("repository", r) for r in other.repositories]
        for group in [*groups, ("new", "")] if other.is_new else groups:
            self._groups[group].append(other)
        for key in other.listed:
            self._listing[key].append(other)

    def _stakes(self, context: AppContext, group: tuple[str, str]) -> _Stakes:
        def ask_those_on_the_cluster() -> _Stakes:
            apps = self._groups.get(group, ())
            places = [(other, shares_cluster(other, context, self._contexts, self._read_at)) for other in apps]
            unplaced = [other for other, same in places if isinstance(same, Unknown)]
            return replace(self._ask(other for other, same in places if same is True), unplaced=unplaced)

        return self._once((context.cluster.server, group), ask_those_on_the_cluster)

    def _ask(self, apps: Iterable[Neighbour]) -> _Stakes:
        stakes = _Stakes()
        for other in apps:
            if isinstance(wishes := self._wishes(other), Unknown):
                stakes.broken.append((other, wishes))
                stakes.add(other.name, other.listed, Claim(other.name, "wants it"))
                continue
            stakes.add(other.name, wishes.wanted, Claim(other.name, "wants it"))
            passing = Unknown(f"{other.name} has deployed it, and has yet to sync")
            lasting = Claim(other.name, "has deployed it")
            stakes.add(other.name, wishes.deployed, passing if wishes.catching_up else lasting)
        return stakes

    def _wishes(self, other: Neighbour) -> Wishes | Unknown:
        return self._once(other.key, lambda: wishes_of(other, self._contexts, self._read_at))

    def _listed_by_others(
        self, context: AppContext, key: ObjectKey, uid: str, ignoring: Collection[str]
    ) -> Iterator[Claim]:
        for other in self._listing.get(key, ()):
            if other.name in ignoring:
                continue
            same = shares_cluster(other, context, self._contexts, self._read_at)
            is_here = self._sees(other, context, key, uid) if isinstance(same, Unknown) else same
            if is_here and not self._gave_up(other, key):
                yield Claim(other.name, "wants it")

    def _gave_up(self, other: Neighbour, key: ObjectKey) -> bool:
        wishes = self._wishes(other)
        return isinstance(wishes, Wishes) and wishes.catching_up and key not in wishes.wanted

    def _sees(self, other: Neighbour, context: AppContext, key: ObjectKey, uid: str) -> bool:
        """Where a cluster's identity may not be read, the object's own uid tells whether it is the same one."""
        cluster = self._contexts.destinations.resolve(other.destination, self._read_at)

        def look() -> bool:
            # Ours answers, so a cluster that does not is another. Nor can an app deploy what it may not read.
            with suppress(Unreachable, Forbidden, InputError):
                theirs = cluster.api.get(key)
                return theirs is not None and theirs["metadata"]["uid"] == uid
            return False

        return self._once((context.cluster.server, cluster.server, uid), look)

    def _could_want(self, other: Neighbour, namespace: str, repositories: frozenset[str]) -> bool | Unknown:
        """A broken app holds up only the deletions that it could have a claim on."""
        if namespace in other.namespaces:
            return True
        if not (shared := other.repositories & repositories):
            return False
        question = (other.key, namespace, shared)
        return self._once(question, lambda: may_reach(other, namespace, shared, self._contexts, self._read_at))

    def _once(self, question: Hashable, answer: Callable[[], T]) -> T:
        known: T = self._answers.setdefault(question, SharedRead(answer, math.inf, failure_age=1.0)).get(0)
        return known


class _Snapshot(NamedTuple):
    """A fleet, and the time that nothing in it is older than."""

    fleet: Fleet
    as_of: float


def _is_fresh(moment: float, not_before: float) -> bool:
    return moment >= max(not_before, time.time() - SNAPSHOT_SECONDS)


def _if_fresh(snapshot: _Snapshot | None, not_before: float) -> _Snapshot | None:
    return snapshot if snapshot and _is_fresh(snapshot.as_of, not_before) else None


class Claims:
    """Where a worker's tasks ask about other apps."""

    def __init__(self, contexts: AppContexts, *, keeps_watch: bool = False) -> None:
        self.contexts = contexts
        self._keeps_watch = keeps_watch
        self._roster: Roster | None = None
        self._listed: SharedRead[Fleet] = SharedRead(self._list, SNAPSHOT_SECONDS, failure_age=1.0)
        # Tasks share the latest of each.
        self._proven: _Snapshot | None = None
        self._likely: _Snapshot | None = None

    def fleet(self, not_before: float, write: OwnWrite | None = None) -> Fleet:
        """Complete and no older than `not_before`, or it raises. A recent write of the caller's may spare a list."""
        if proven := _if_fresh(self._proven, not_before):
            return proven.fleet
        roster = self._roster
        if roster and write and _is_fresh(write.sent_at, not_before) and roster.catches_up_with(write):
            if likely := _if_fresh(self._likely, not_before):
                proven = _Snapshot(likely.fleet.updated(roster.apps()), min(likely.as_of, write.sent_at))
            else:
                proven = _Snapshot(Fleet(self.contexts, roster.apps(), time.time()), write.sent_at)
            self._proven = proven
            return proven.fleet
        return self._listed.get(not_before)

    def likely_fleet(self, not_before: float) -> Fleet | None:
        """As a watch has it, which may lag. Nothing may be deleted or given up on its word."""
        if known := _if_fresh(self._proven, not_before) or _if_fresh(self._likely, not_before):
            return known.fleet
        if (roster := self._roster) is None or not roster.is_alive():
            return None
        now = time.time()
        likely = self._likely = _Snapshot(Fleet(self.contexts, roster.apps(), now), now)
        return likely.fleet

    def _list(self) -> Fleet:
        began, old = time.time(), self._roster
        roster = self._roster = Roster(self.contexts.installation, old.apps() if old else {})
        proven = self._proven = _Snapshot(Fleet(self.contexts, roster.apps(), began), began)
        if old:
            old.stop()
        if self._keeps_watch:
            roster.follow()
        return proven.fleet

    def still_wants(self, owner: str, context: AppContext, not_before: float) -> frozenset[ObjectKey]:
        """What the app that an object's mark names wants on this cluster. Nothing, if that app is gone."""
        app = None
        with suppress(InputError):  # The mark may hold anything.
            app = self.contexts.installation.application(owner)
        if app is None or app.deleted_at:
            return frozenset()
        other = Neighbour.of(app)
        # Its mark is on this cluster, so in doubt this is its cluster.
        return frozenset(() if shares_cluster(other, context, self.contexts, not_before) is False else other.listed)


def shares_cluster(other: Neighbour, context: AppContext, contexts: AppContexts, not_before: float) -> bool | Unknown:
    """Whether the other app's destination is the cluster of `context`, under whatever URL."""
    try:
        theirs = contexts.destinations.resolve(other.destination, not_before)
    except InputError:
        return False  # It has no cluster to deploy to.
    if theirs.server == context.cluster.server:
        return True
    our_uid = contexts.identities.of(context.cluster.api)
    if other.cluster and other.cluster.server == theirs.server:
        their_uid = other.cluster.uid
    else:
        try:
            their_uid = contexts.identities.of(theirs.api)
        except APP_ERRORS as error:
            return Unknown(str(error))
    return our_uid == their_uid if our_uid and their_uid else Unknown("a cluster's identity may not be read")
