"""Which objects a heal may touch, and how soon it may touch one again."""

from collections.abc import Mapping

from reconciler.model.ledger import Partial
from reconciler.model.memo import Change, Streak
from reconciler.model.objects import ObjectKey
from reconciler.sync.desired import Desired, Wanted

# A person may well undo a heal a few times. Only a controller keeps it up.
FIGHT_AFTER = 5
QUIET_SECONDS = 30.0
LONGEST_WAIT = 300.0


def safe_after_partial_sync(target: Desired, deployed: Desired | None, partial: Partial) -> dict[ObjectKey, Wanted]:
    """Objects that a heal may write while a sync is half done: it must neither undo that sync nor run ahead of it."""
    reached = partial.applied_wave if partial.digest == target.digest else None
    before: Mapping[ObjectKey, Wanted] = deployed.objects if deployed else {}
    return {
        key: wanted
        for key, wanted in target.objects.items()
        if (reached is not None and wanted.wave <= reached)
        or (key in before and before[key].fingerprint == wanted.fingerprint)
    }


def after_heal(streak: Streak | None, change: Change | None, now: float, error: str = "") -> Streak:
    """`change` is the first field that differed, or None for a missing object."""
    continues = streak is not None and not has_ended(streak, now) and _field(streak.change) == _field(change)
    count = streak.count + 1 if streak and continues and bool(streak.error) == bool(error) else 1
    strikes = count if error else count - FIGHT_AFTER + 1
    wait = min(LONGEST_WAIT, 2.0 ** min(strikes, 16)) if strikes > 0 else 0
    return Streak(count=count, last_at=now, wait_until=now + wait if wait else 0, change=change, error=error)


def ends_at(streak: Streak) -> float:
    return max(streak.last_at, streak.wait_until) + QUIET_SECONDS


def has_ended(streak: Streak, now: float) -> bool:
    return now > ends_at(streak)


def is_fight(streak: Streak) -> bool:
    return streak.count >= FIGHT_AFTER and not streak.error


def _field(change: Change | None) -> str | None:
    return change.path if change else None
