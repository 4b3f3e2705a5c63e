"""Reverts drift to the deployed state. A heal runs no hooks, waits for no health and prunes nothing."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from reconciler.engine.failures import APP_ERRORS, stop_for
from reconciler.engine.record import Record
from reconciler.engine.survey import Survey, survey
from reconciler.engine.writer import Writer
from reconciler.errors import InputError, Unreachable
from reconciler.model.memo import Streak, Verdict
from reconciler.model.objects import ObjectKey
from reconciler.sync import healing
from reconciler.sync.desired import Desired, Wanted
from reconciler.sync.plan import plan
from reconciler.sync.steps import NotOurs


@dataclass(frozen=True, kw_only=True)
class Healed:
    wanted: Wanted
    verdict: Verdict
    created: bool
    error: str = ""


@dataclass(kw_only=True)
class Healer:
    writer: Writer
    record: Record
    streaks: dict[str, Streak]
    clock: Callable[[], float]
    progress: Callable[[str], None]
    # What the heal went back to, and what it did.
    basis: Desired | None = None
    healed: list[Healed] = field(default_factory=list)

    def heal(self, found: Survey | None, *, everything: bool) -> None:
        """`found` compares the target, if it rendered. Without `everything`, only finish what a sync had to leave."""
        deployed = self.record.ledger.deployed
        owed = set(deployed.skipped) if deployed else set()
        if not everything and not owed:
            return
        drift = {key: entry for key, entry in self._drift(found).items() if everything or key.id in owed}
        ready = {key: entry for key, entry in drift.items() if self._may_write(key)}
        if ready:
            self._write(ready)
        if deployed and owed and self.basis:
            done = {entry.wanted.key.id for entry in self.healed if not entry.error}
            left = tuple(key.id for key in drift if key.id in owed - done)
            self.record.ledger = self.record.ledger.changed(deployed=deployed.changed(skipped=left))

    def _drift(self, found: Survey | None) -> dict[ObjectKey, tuple[Wanted, Verdict]]:
        ledger = self.record.ledger
        if found and not found.differing:
            return {}
        if ledger.partial:
            if not found:
                return {}
            self.basis = found.desired
            safe = healing.safe_after_partial_sync(found.desired, self._deployed(found), ledger.partial)
            return {key: (safe[key], verdict) for key, verdict in found.differing.items() if key in safe}
        if (deployed := self._deployed(found)) is None:
            return {}
        self.basis = deployed
        differing = survey(self.writer.scope, self.writer.live, deployed, {}).differing
        # An object that someone has already brought to the target is no drift.
        matching = found.verdicts.keys() - found.differing.keys() if found else set()
        return {key: (deployed.objects[key], verdict) for key, verdict in differing.items() if key not in matching}

    def _deployed(self, found: Survey | None) -> Desired | None:
        deployed, scope = self.record.ledger.deployed, self.writer.scope
        if deployed is None or deployed.destination != scope.spec.destination:
            return None
        if found and found.desired.digest == deployed.digest:
            return found.desired
        with suppress(InputError):
            return scope.render(deployed.all_sources, deployed.all_revisions)
        return None

    def _may_write(self, key: ObjectKey) -> bool:
        seen, streak = self.writer.live.seen[key], self.streaks.get(key.id)
        if seen and (seen.terminating or self.writer.holder(key, seen.owner)):
            return False
        return streak is None or streak.wait_until <= self.clock()

    def _write(self, ready: Mapping[ObjectKey, tuple[Wanted, Verdict]]) -> None:
        assert self.basis
        scope, objects = self.writer.scope, [wanted for wanted, _ in ready.values()]
        if any(key not in self.record.inventory for key in ready):
            self.record.track(objects)
            self.record.save_before_acting()
        namespace = self.writer.namespace_to_create(self.basis, scope.options)
        if namespace and not self.writer.namespace_exists(namespace):
            self.writer.ensure_namespace(namespace)
        tasks = [task for stage in plan(objects, defined_kinds=self.basis.defined_kinds) for task in stage.tasks]
        for count, task in enumerate(tasks, 1):
            self.progress(f"healing {count}/{len(tasks)}")
            with suppress(NotOurs):
                self._write_one(*ready[task.wanted.key])

    def _write_one(self, wanted: Wanted, verdict: Verdict) -> None:
        created, error = self.writer.live.seen[wanted.key] is None, ""
        try:
            handling = replace(self.writer.handling(wanted, self.writer.scope.options), healing=True)
            self.writer.apply(wanted, handling, may_take=False)
        except Unreachable:
            raise
        except APP_ERRORS as refusal:
            error = stop_for(refusal, wanted.key).message
        change = next(iter(verdict.changes or verdict.added), None)
        self.streaks[wanted.key.id] = healing.after_heal(self.streaks.get(wanted.key.id), change, self.clock(), error)
        self.healed.append(Healed(wanted=wanted, verdict=verdict, created=created, error=error))
