"""What an app does by itself: gathers the facts for each automatic decision, and begins the operation it calls for."""

from collections.abc import Callable
from dataclasses import dataclass, field

from propcache import cached_property

from reconciler.engine.dependencies import Dependencies
from reconciler.engine.findings import Raised
from reconciler.engine.gates import Gates
from reconciler.engine.operations import Operations
from reconciler.engine.record import Record
from reconciler.engine.status_update import health_of
from reconciler.engine.survey import Survey
from reconciler.engine.sync_work import over_budget
from reconciler.engine.timing import DEFAULT_DEADLINE, Alarms, sync_deadline
from reconciler.engine.writer import Writer
from reconciler.model.objects import ObjectKey
from reconciler.model.promotion import promotion_of
from reconciler.model.spec import Automated
from reconciler.model.verdicts import Health, HealthState
from reconciler.sync import requests
from reconciler.sync.decide import Decision, Facts, decide
from reconciler.sync.fallback import Rollback, needed_rollback


@dataclass(kw_only=True)
class Autopilot:
    record: Record
    operations: Operations
    writer: Writer
    gates: Gates
    dependencies: Dependencies
    alarms: Alarms
    clock: Callable[[], float]
    # Set by `settle`: why the target is not being deployed, and the conditions that say so.
    why_not: str = ""
    raised: list[Raised] = field(default_factory=list)

    @cached_property
    def policy(self) -> Automated | None:
        """A staged rollout syncs its apps, whether or not their template says so."""
        return self.writer.scope.spec.automated or (Automated() if promotion_of(self.record.app) else None)

    @property
    def heals(self) -> bool:
        return bool(self.policy and self.policy.self_heal) or self.writer.scope.options.get("SelfHeal") == "true"

    def namespace_differs(self, found: Survey) -> bool:
        deployed = self.record.ledger.deployed
        return found.desired.placement.namespace_metadata not in ("", deployed.namespace_metadata if deployed else "")

    def begin_if_due(self, found: Survey | None) -> None:
        spec = self.writer.scope.spec
        decision = self._decide(found)[0] if found else None
        if found and decision and decision.action in ("sync", "prune"):
            operation = requests.automatic(spec, found.desired, decision.reason, prune_only=decision.action == "prune")
            self.operations.begin(operation)
        elif found and (rollback := self._rollback(found)):
            ledger = self.record.ledger
            assert ledger.deployed
            if ledger.partial and ledger.failure:
                bad = ledger.failure.digest
            else:
                bad = (
                    found.desired.content if found.desired.digest == ledger.deployed.digest else ledger.deployed.digest
                )
            why = f"it was rolled back automatically: {rollback.why}"[:300]
            # Held from the start, so that a rollback which itself fails is not begun again and again.
            self.record.ledger = ledger.changed(held=bad, held_because=why, fallback=None)
            self.operations.begin(requests.automatic_rollback(spec, rollback.to))

    def settle(self, found: Survey) -> None:
        """With no operation running: record what is deployed, and say why nothing more is being done."""
        if not self.record.ledger.holds_back(found.desired.digest, found.desired.content):
            self.record.ledger = self.record.ledger.changed(held="", held_because="")
        decision, unapproved = self._decide(found)
        deployed = self.record.ledger.deployed
        self.record.await_approval(unapproved)
        if decision.action == "adopt":
            swept = bool(deployed and deployed.digest == found.desired.digest and deployed.pruned)
            self.operations.mark_deployed(found.desired, pruned=swept or not found.extraneous)
        elif decision.action != "none":
            self.alarms.after(1, decision.reason)
        else:
            self.why_not = decision.reason
            self.raised += [("SyncError", f"not syncing because {decision.reason}")] if decision.alarm else []
            self.alarms.at(decision.wake_at, "trying a failed sync again")
        self.raised += [("DependencyError", self._dependency_problem)] if self._dependency_problem else []
        if self._rolls_back:
            self._follow_trial(found)

    def _decide(self, found: Survey) -> tuple[Decision, set[ObjectKey]]:
        scope, desired, policy = self.writer.scope, found.desired, self.policy
        prunable: set[ObjectKey] = set()
        if policy and policy.prune:
            candidates = {key: seen for key, seen in found.extraneous.items() if not seen.terminating}
            prunable = candidates.keys() - self.writer.spared(candidates, desired, scope.options).keys()
        unapproved = over_budget(prunable, found, self.writer, self.record) if desired.objects else set()
        facts = Facts(
            policy=policy,
            ledger=self.record.ledger,
            digest=desired.digest,
            content=desired.content,
            desired=len(desired.objects),
            differing=len(found.differing) + self.namespace_differs(found),
            # One that is marked IgnoreExtraneous leaves the app Synced, so it starts nothing.
            prunable=sum(not found.extraneous[key].ignore_extraneous for key in prunable - unapproved),
            now=self.clock(),
        )
        decision = decide(facts)
        deployed = self.record.ledger.deployed
        if self.record.ledger.holds_back(desired.digest, desired.content):
            unapproved = set()  # The revision that it is held at may need them.
        elif decision.action != "adopt" and not (deployed and deployed.digest == desired.digest):
            unapproved &= self.record.awaiting_approval  # The rest are offered once the sync has applied its part.
        # Asked only now, since the answer can cost requests.
        if decision.action in ("sync", "prune") and (blocked := self._blocked(found)):
            decision = Decision("none", blocked)
        return decision, unapproved

    def _blocked(self, found: Survey) -> str:
        if closed := self.gates.automatic:
            self.alarms.at(closed.recheck_at, "a pause or sync window has ended")
            return closed.message
        if (promotion := promotion_of(self.record.app)) and not promotion.revisions:
            return f"the rollout of {promotion.set} has not reached it: {promotion.waits_for}".rstrip(": ")
        return self._dependency_problem or self.dependencies.unmet(self.writer.scope, found.desired)

    @cached_property
    def _dependency_problem(self) -> str:
        return self.dependencies.problem()

    @property
    def _rolls_back(self) -> bool:
        return self.writer.scope.options.get("AutoRollback") == "true"

    @property
    def _trial_seconds(self) -> float:
        """A trial ends even where syncs have no deadline."""
        return sync_deadline(self.writer.scope.settings) or DEFAULT_DEADLINE

    def _rollback(self, found: Survey) -> Rollback | None:
        if not self._rolls_back or self.gates.automatic:
            return None
        deadline = self._trial_seconds
        rollback = needed_rollback(self.record.ledger, self._health(found), self.clock(), deadline)
        return rollback if rollback and rollback.to.destination == self.writer.scope.spec.destination else None

    def _follow_trial(self, found: Survey) -> None:
        ledger = self.record.ledger
        deployed = ledger.deployed
        if self._rollback(found):
            self.alarms.after(0, "rolling back")
        elif deployed and not deployed.healthy and not ledger.partial:
            if self._health(found).status == HealthState.HEALTHY:
                self.record.ledger = ledger.changed(deployed=deployed.changed(healthy=True))
            elif (due := deployed.since + self._trial_seconds) > self.clock():
                self.alarms.at(due, "a revision's deadline")

    def _health(self, found: Survey) -> Health:
        """Of what is live. An object that the target would add, or that was deleted by hand, is no revision's fault."""
        live = self.writer.live.seen
        return health_of(self.record.app, {key: live[key] for key in (*found.verdicts, *found.extraneous) if live[key]})
