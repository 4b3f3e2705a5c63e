"""Copies the live value of each ignored field into a manifest, and nothing else."""

from typing import Any

from reconciler.diff.lists import pair_items
from reconciler.diff.paths import ABSENT, Marks, below, child, marks_of
from reconciler.model.objects import FieldPath


def keep_live(wanted: Any, live: Any, wanted_marks: Marks, live_marks: Marks) -> tuple[Any, Marks]:
    """`wanted` with each field marked on either side as it is live, absence included; and those fields in `live`."""
    kept: list[FieldPath] = []
    return _keep(wanted, live, wanted_marks, live_marks, (), kept), marks_of(kept)


def _keep(wanted: Any, live: Any, ours: Marks, theirs: Marks, path: FieldPath, kept: list[FieldPath]) -> Any:
    if ours is True or theirs is True:
        kept.append(path)
        return live
    if not ours and not theirs:
        return wanted
    if wanted is ABSENT and path and str(path[-1]).endswith("Probe"):
        return ABSENT  # Git dropped the probe, and one field of a probe is not valid alone.
    shape = live if wanted is ABSENT or wanted is None else wanted
    if isinstance(shape, dict):
        result = dict(wanted) if shape is wanted else {}
        for key in [step for step in {**ours, **theirs} if isinstance(step, str)]:
            result[key] = _keep(
                child(wanted, key), child(live, key), below(ours, key), below(theirs, key), (*path, key), kept
            )
        merged: Any = {key: value for key, value in result.items() if value is not ABSENT}
    elif isinstance(shape, list):
        items = live if isinstance(live, list) else []
        merged = _keep_items(wanted if shape is wanted else [], items, ours, theirs, path, kept)
    else:
        return wanted
    if merged or (shape is wanted and live is not ABSENT):
        return merged
    return ABSENT if wanted else wanted


def _keep_items(
    wanted: list[Any], live: list[Any], ours: Marks, theirs: Marks, path: FieldPath, kept: list[FieldPath]
) -> list[Any]:
    """An item that is new in Git is written whole, and one that left Git goes whole, unless it is itself ignored."""
    pairs = pair_items(wanted, live, ours, theirs)
    ignored = {j for j in range(len(live)) if below(theirs, j) is True}
    ignored |= {j for i, j in pairs.items() if below(ours, i) is True}
    rows: list[tuple[int | None, Any]] = []
    for i, item in enumerate(wanted):
        if (j := pairs.get(i)) is not None:
            rows.append((j, _keep(item, live[j], below(ours, i), below(theirs, j), (*path, j), kept)))
        elif below(ours, i) is not True:
            rows.append((None, item))
    if [j for j, _ in rows if j not in ignored] == [j for j in range(len(live)) if j not in ignored]:
        rows = [row for row in rows if row[0] not in ignored]  # Only ignored items moved, so the live order stands.
    for j in sorted(ignored - {j for j, _ in rows}):
        kept.append((*path, j))
        earlier = [(k, place) for place, (k, _) in enumerate(rows) if k is not None and k < j]
        rows.insert(max(earlier)[1] + 1 if earlier else 0, (j, live[j]))
    return [item for _, item in rows]
