"""Compares a desired state with the cluster."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from reconciler.engine.live_state import LiveState
from reconciler.engine.scope import Scope
from reconciler.model.memo import Seen, Verdict
from reconciler.model.objects import ObjectKey
from reconciler.sync import pruning
from reconciler.sync.desired import Desired

_TERMINATING = Verdict(in_sync=False, refused="it is being deleted")


@dataclass(frozen=True)
class Survey:
    desired: Desired
    verdicts: Mapping[ObjectKey, Verdict]
    extraneous: Mapping[ObjectKey, Seen]

    @cached_property
    def differing(self) -> dict[ObjectKey, Verdict]:
        return {key: verdict for key, verdict in self.verdicts.items() if not verdict.in_sync}

    @property
    def in_sync(self) -> bool:
        return not self.differing and all(seen.ignore_extraneous for seen in self.extraneous.values())


def survey(scope: Scope, live: LiveState, desired: Desired, inventory: Mapping[ObjectKey, str]) -> Survey:
    """Complete, or an error. Asking again after a sync costs nothing for objects that it left alone."""
    live.load({**inventory, **desired.versions})
    verdicts = {}
    for key, wanted in desired.objects.items():
        seen = live.seen[key]
        verdicts[key] = _TERMINATING if seen and seen.terminating else live.verdict(wanted, scope.handling(wanted))
    # An object that has become a hook, or is now marked Skip, is still in Git.
    in_git = {*desired.objects, *(hook.key for hook in desired.hooks)}
    return Survey(desired, verdicts, pruning.extraneous(scope.name, live.seen, in_git))
