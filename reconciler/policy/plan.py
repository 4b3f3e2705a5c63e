"""Puts the work of one sync in order: by phase, then wave, then kind, then name."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from reconciler.model import marks
from reconciler.model.comparison_cache import LiveObject
from reconciler.model.objects import ObjectKey
from reconciler.policy.desired import DesiredObject

# What others need comes before them.
_KINDS = """
    Namespace NetworkPolicy ResourceQuota LimitRange PodSecurityPolicy PodDisruptionBudget
    ServiceAccount Secret ConfigMap
    StorageClass PersistentVolume PersistentVolumeClaim
    CustomResourceDefinition
    ClusterRole ClusterRoleBinding Role RoleBinding
    Service DaemonSet Pod ReplicationController ReplicaSet Deployment HorizontalPodAutoscaler StatefulSet Job CronJob
    IngressClass Ingress APIService
"""
_KIND_RANK = {kind: rank for rank, kind in enumerate(_KINDS.split())}

_PRUNE_LAST = "PruneLast"
_PHASES = (marks.PRE_SYNC, marks.SYNC, _PRUNE_LAST, marks.POST_SYNC, marks.SYNC_FAIL)


class Position(NamedTuple):
    """Where a stage comes in a sync. Positions sort in the order in which they run."""

    rank: int
    wave: int

    @property
    def name(self) -> str:
        return _PHASES[self.rank]

    @property
    def phase(self) -> str:
        return marks.SYNC if self.name == _PRUNE_LAST else self.name

    def __str__(self) -> str:
        name = self.name
        return f"wave {self.wave}" if name == marks.SYNC else f"{name} wave {self.wave}" if self.wave else name


def position(phase: str, wave: int = 0) -> Position:
    return Position(_PHASES.index(phase), wave)


@dataclass(frozen=True)
class Task:
    """One object to apply, or one hook to start."""

    wanted: DesiredObject
    hook: bool = False


@dataclass(frozen=True)
class Stage:
    """One wave of one phase. Its prunes go first, so that a renamed object frees its port or host name."""

    position: Position
    tasks: tuple[Task, ...] = ()
    prunes: tuple[ObjectKey, ...] = ()
    # Where children are renamed, the new ones must exist first, to adopt the objects of the old.
    prunes_last: bool = False

    @property
    def has_hooks(self) -> bool:
        return any(task.hook for task in self.tasks)


def kind_order(key: ObjectKey) -> tuple[int, str, ObjectKey]:
    return _KIND_RANK.get(key.kind, len(_KIND_RANK)), key.name, key


def plan(
    objects: Iterable[DesiredObject],
    hooks: Iterable[tuple[str, DesiredObject]] = (),
    prunes: Mapping[ObjectKey, Position] | None = None,
    defined_kinds: Mapping[tuple[str, str], ObjectKey] | None = None,
    *,
    prunes_follow: Collection[ObjectKey] = (),
) -> list[Stage]:
    """Nothing is pruned until the objects of `prunes_follow` have been written."""
    placed = [(position(marks.SYNC, wanted.wave), Task(wanted)) for wanted in objects]
    # Clean-up after a failure must not wait on itself, so SyncFail hooks all start together.
    placed += [
        (position(phase, 0 if phase == marks.SYNC_FAIL else hook.wave), Task(hook, hook=True)) for phase, hook in hooks
    ]
    tasks: dict[Position, list[Task]] = defaultdict(list)
    for place, task in _prerequisites_first(placed, defined_kinds or {}):
        tasks[place].append(task)
    doomed: dict[Position, list[ObjectKey]] = defaultdict(list)
    followed = [place for place, task in placed if task.wanted.key in prunes_follow]
    for key, place in _containers_last(prunes or {}).items():
        doomed[max([place, *followed])].append(key)
    return [
        Stage(place, tuple(tasks[place]), tuple(sorted(doomed[place], key=_deletion_rank)), bool(followed))
        for place in sorted({*tasks, *doomed})
    ]


def independent_runs(objects: Iterable[DesiredObject]) -> list[list[DesiredObject]]:
    """One wave's objects in order, cut into runs that may each be written all at once: those of one kind.

    Some go alone. A Service or an Ingress may take a port or host that the one before gives up, an app may do so with
    objects, and a generated password is copied from the sibling that was written first.
    """

    def run_of(wanted: DesiredObject) -> object:
        key = wanted.key
        return key if key.kind in ("Service", "Ingress") or key.deploys_others or wanted.siblings else key.group_kind

    return [list(run) for _, run in groupby(objects, run_of)]


def deletion_order(objects: Mapping[ObjectKey, LiveObject]) -> list[list[ObjectKey]]:
    """How an app's objects go with it: each group once the one before is gone.

    Waves go from the highest. In each, custom resources go first, while their operator is there to release them.
    Namespaces follow their contents, and projects their apps.
    """
    groups: dict[tuple[int, int, bool], list[ObjectKey]] = defaultdict(list)
    for key in sorted(objects, key=_deletion_rank):
        outlasts = 2 if key.is_project else int(key.is_namespace)
        groups[outlasts, 0 if outlasts else -objects[key].wave, not key.is_custom].append(key)
    return [groups[place] for place in sorted(groups)]


def _deletion_rank(key: ObjectKey) -> tuple[bool, int, ObjectKey]:
    return key.is_project, -kind_order(key)[0], key


def in_waves(hooks: Iterable[DesiredObject]) -> list[list[DesiredObject]]:
    """The order of delete hooks, which run outside any sync."""
    waves: dict[int, list[DesiredObject]] = defaultdict(list)
    for hook in sorted(hooks, key=lambda hook: (hook.wave, kind_order(hook.key))):
        waves[hook.wave].append(hook)
    return list(waves.values())


def prune_position(seen: LiveObject, prune_waves: Sequence[int], options: Mapping[str, str]) -> Position:
    """What was made last goes first: waves are mirrored among those that hold prunes."""
    if (seen.options.get("PruneLast") or options.get("PruneLast")) == "true" or seen.wave not in prune_waves:
        return position(_PRUNE_LAST)
    return position(marks.SYNC, prune_waves[-1 - prune_waves.index(seen.wave)])


def _containers_last(prunes: Mapping[ObjectKey, Position]) -> dict[ObjectKey, Position]:
    """A Namespace takes its contents with it, so it waits for them, and a project waits for its apps."""
    places = dict(prunes)
    for key, place in prunes.items():
        if (namespace := ObjectKey("", "Namespace", "", key.namespace)) in places:
            places[namespace] = max(places[namespace], place)
    last_app = max((place for key, place in prunes.items() if key.deploys_others), default=None)
    places |= {key: max(place, last_app) for key, place in prunes.items() if key.is_project and last_app}
    return places


def _prerequisites_first(
    placed: list[tuple[Position, Task]], defined_kinds: Mapping[tuple[str, str], ObjectKey]
) -> list[tuple[Position, Task]]:
    """Sorted, with a Namespace or CRD pulled ahead of the first task that needs it."""
    placed.sort(key=lambda entry: (entry[0], kind_order(entry[1].wanted.key)))
    waiting = {task.wanted.key: task for _, task in placed if not task.hook}
    ordered = []
    for place, task in placed:
        key = task.wanted.key
        for needed in (ObjectKey("", "Namespace", "", key.namespace), defined_kinds.get((key.group, key.kind))):
            if needed in waiting:
                ordered.append((place, waiting.pop(needed)))
        if task.hook or waiting.pop(key, None) is not None:
            ordered.append((place, task))
    return ordered
