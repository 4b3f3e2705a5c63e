"""One reconcile of one app:

load -> resolve revision -> render -> read live -> compare -> decide -> sync step -> health -> record
"""

import random
import time
from collections.abc import Callable
from contextlib import suppress

from reconciler.engine import findings, status_update, targeting
from reconciler.engine.answers import answers
from reconciler.engine.cascade import FINALIZERS, cascade, spec_for_deletion
from reconciler.engine.destinations import UnknownCluster
from reconciler.engine.driver import Driver
from reconciler.engine.failures import APP_ERRORS, AppError, is_outage
from reconciler.engine.healer import Healer
from reconciler.engine.inherit import inherited
from reconciler.engine.live_state import LiveState
from reconciler.engine.operations import Operations
from reconciler.engine.orphans import orphan_warnings
from reconciler.engine.record import Record
from reconciler.engine.scope import Scope
from reconciler.engine.services import Services
from reconciler.engine.survey import Survey, survey
from reconciler.engine.timing import Alarms, polling_is_on
from reconciler.engine.watching import Watching
from reconciler.engine.writer import Writer
from reconciler.errors import InvalidSpec, Unreachable
from reconciler.model import marks
from reconciler.model.application import REFRESH, REFRESH_TIMESTAMP, Application
from reconciler.model.describe import summarize
from reconciler.model.memo import Memo
from reconciler.model.objects import digest
from reconciler.model.status import Phase
from reconciler.model.times import format_time, parse_time
from reconciler.model.verdicts import HealthState, SyncState
from reconciler.store.leases import Outcome, Work
from reconciler.store.queueing import Trigger
from reconciler.sync import healing, requests
from reconciler.sync.decide import Decision, Facts, decide
from reconciler.sync.desired import Desired
from reconciler.sync.steps import SYNC_FAILED, SYNCED, several

HARD_CHECK_SECONDS = (1800, 3500)


class Reconcile:
    def __init__(self, services: Services, work: Work, app: Application, progress: Callable[[str], None]) -> None:
        self._services = services
        self._work = work
        self._app = app
        self._progress = progress
        self._not_before = work.local_time(work.noted_at)
        self._memo = Memo.load(work.memo, app.uid)
        self._streaks = {key: s for key, s in self._memo.streaks.items() if not healing.has_ended(s, work.began_at)}
        self._record = Record(app, services.installation, lambda: services.leases.check(work), work.began_at)
        self._operations = Operations(self._record, self._clock)
        self._alarms = Alarms(self._clock)
        self._raised: list[findings.Raised] = []
        self._problem: AppError | None = None
        self._writer: Writer | None = None
        self._revisions: tuple[str, ...] = ()
        self._target: Desired | None = None
        self._found: Survey | None = None
        self._why_not = ""
        self._healed = ""

    def run(self) -> Outcome:
        self._record.spent_annotations |= {REFRESH, REFRESH_TIMESTAMP}
        self._attempt(self._open)
        if self._writer and not self._app.deleted_at:
            self._attempt(self._compare)
        self._operate()
        if self._app.deleted_at:
            self._delete()
        elif self._writer:
            self._attempt(self._heal)
            self._attempt(self._tidy_and_compare_again)
        return self._conclude()

    def _clock(self) -> float:
        """Redis's time, the same on every worker."""
        return time.time() - self._work.clock_offset

    def _attempt(self, step: Callable[[], None]) -> None:
        """The first problem is the app's condition. Later steps do what they still can."""
        try:
            step()
        except APP_ERRORS as error:
            self._problem = self._problem or error
            self._found = None

    def _open(self) -> None:
        app, services, memo = self._app, self._services, self._memo
        spec = spec_for_deletion(app) if app.deleted_at and not self._record.running else None
        scope = services.scopes.open(app, self._not_before, spec)
        basis = digest([scope.cluster.server, dict(scope.settings.data)])
        self._hard = self._is_hard_check(scope)
        remembered = memo.objects if memo.basis == basis and not self._hard else {}
        self._memo = memo.changed(basis=basis, objects=remembered)
        self._watching = Watching(services.store, scope, self._work)
        confirmed = self._watching.confirmed(self._record.inventory) if remembered else {}
        live = LiveState(scope.cluster.api, scope.settings, remembered, confirmed)
        self._writer = Writer(scope, live, services.claims, self._record.check_lease, self._not_before)

    def _is_hard_check(self, scope: Scope) -> bool:
        memo, now = self._memo, self._work.began_at
        asked = self._work.hard_at > memo.hard_at or self._app.annotations.get(REFRESH) == "hard"
        self._search_not_before = self._not_before if asked else 0.0
        return asked or (0 < memo.hard_due <= now and polling_is_on(scope.settings))

    def _compare(self) -> None:
        assert self._writer
        scope, record, store = self._writer.scope, self._record, self._services.store
        if (follows := targeting.follows(scope.spec.all_sources)) != self._memo.follows:
            store.followers.update(scope.name, follows, before=self._memo.follows)
            self._memo = self._memo.changed(follows=follows)
        aim = targeting.aim(self._app, scope, self._work, self._memo, store)
        self._revisions = aim.revisions
        # A neighbour's revision must be no older than ours, or an object moving to it would look unwanted.
        self._writer.not_before = max(self._not_before, aim.newest_lookup)
        self._memo = self._memo.changed(resolved_at=aim.resolved_at)
        self._target = scope.render(scope.spec.all_sources, aim.revisions, fresh=self._hard)
        strays = self._services.tracked_objects(scope, self._search_not_before) if self._hard else {}
        self._found = survey(scope, self._writer.live, self._target, {**strays, **record.inventory_versions})
        record.track_strays(self._found.extraneous)
        if not record.ledger.deployed and not record.ledger.partial and (old := inherited(self._app, scope)):
            self._operations.mark_deployed(old, pruned=True)
        if record.ledger.held not in ("", self._target.digest):
            record.ledger = record.ledger.changed(held="")

    def _operate(self) -> None:
        record, operations, sent = self._record, self._operations, self._work.requests
        driver = Driver(
            record=record,
            operations=operations,
            writer=self._writer,
            target=self._target,
            problem=self._problem,
            clock=self._clock,
            progress=self._progress,
            must_yield=self._services.stopping.is_set,
            not_before=self._not_before,
        )
        if record.running:
            terminate = any(request.action == "terminate" for request in sent)
            driver.interrupt_if_due(terminate=terminate, others_wait=bool(operations.queued(sent)))
        if operations.concluded:
            record.save()  # Before another operation takes its place.
        if not record.running and (queued := operations.queued(sent)):
            operations.begin_requested(queued[0])
        elif not record.running:
            self._attempt(self._decide_and_begin)
        if record.running:
            was_unknown = self._app.status.sync is not None and self._app.status.sync.status == SyncState.UNKNOWN
            driver.advance(cluster_is_back=was_unknown and self._found is not None)
        if record.running and driver.waiting:
            self._alarms.for_waiting(driver.waiting, parse_time(operations.state.started_at), "resuming a sync")
            self._alarms.after(driver.seconds_to_deadline(), "a sync's deadline")
        elif operations.queued(sent):
            self._alarms.after(0, "the next requested sync")

    def _decide(self, found: Survey) -> Decision:
        assert self._writer
        scope, ledger, desired = self._writer.scope, self._record.ledger, found.desired
        policy = scope.spec.automated
        candidates = {key: seen for key, seen in found.extraneous.items() if not seen.terminating}
        spared = self._writer.spared(candidates, desired, scope.options) if policy and policy.prune else {}
        facts = Facts(
            policy=policy,
            ledger=ledger,
            digest=desired.digest,
            content=desired.content,
            desired=len(desired.objects),
            differing=len(found.differing) + self._namespace_differs(desired),
            prunable=len(candidates) - len(spared),
            now=self._clock(),
        )
        return decide(facts)

    def _namespace_differs(self, desired: Desired) -> bool:
        deployed = self._record.ledger.deployed
        return desired.placement.namespace_metadata not in ("", deployed.namespace_metadata if deployed else "")

    def _decide_and_begin(self) -> None:
        if self._found and self._writer:
            decision = self._decide(self._found)
            if decision.action in ("sync", "prune"):
                spec, desired = self._writer.scope.spec, self._found.desired
                operation = requests.automatic(spec, desired, decision.reason, prune_only=decision.action == "prune")
                self._operations.begin(operation)

    def _heal(self) -> None:
        assert self._writer
        record, spec = self._record, self._writer.scope.spec
        if isinstance(self._problem, Unreachable) or self._runs_another_revision():
            return
        if self._found:  # A sync may just have changed both the cluster and what counts as deployed.
            self._found = survey(self._writer.scope, self._writer.live, self._found.desired, record.inventory_versions)
        healer = Healer(
            writer=self._writer, record=record, streaks=self._streaks, clock=self._clock, progress=self._progress
        )
        healer.heal(self._found, everything=bool(spec.automated and spec.automated.self_heal))
        if not healer.healed or not healer.basis:
            return
        errors = [entry.error for entry in healer.healed if entry.error]
        self._healed = several(errors) or f"healed {several([str(entry.wanted.key) for entry in healer.healed])}"
        # The record of a sync that is running, has just ended or has failed matters more than that of a heal.
        if not (record.running or self._operations.concluded or record.ledger.failure):
            self._operations.begin(requests.heal(spec, healer.basis, [entry.wanted.key for entry in healer.healed]))
            self._operations.pin(healer.basis)
            for entry in healer.healed:
                message = entry.error or ("created" if entry.created else "configured")
                record.report(
                    entry.wanted.key, entry.wanted.version, marks.SYNC, SYNC_FAILED if entry.error else SYNCED, message
                )
            self._operations.conclude(Phase.FAILED if errors else Phase.SUCCEEDED, self._healed)

    def _runs_another_revision(self) -> bool:
        run = self._record.ledger.run
        return run is not None and (self._target is None or run.content != self._target.content)

    def _tidy_and_compare_again(self) -> None:
        assert self._writer
        record, writer = self._record, self._writer
        writer.live.load(record.inventory_versions)
        if not record.running:
            for key, seen in list(writer.live.seen.items()):
                if seen and seen.hook_finalizer and seen.owner == self._app.name:
                    writer.release_hook(key, seen.version)
        if not self._found:
            return
        found = self._found = survey(writer.scope, writer.live, self._found.desired, record.inventory_versions)
        self._raised += findings.warnings(found, writer)
        self._raised += orphan_warnings(self._services.scopes, writer.scope, self._search_not_before)
        if not record.running:
            self._settle(self._decide(found), found)
        elif self._operations.waits_to_retry:
            self._raised.append(("SyncError", self._operations.state.message))

    def _settle(self, decision: Decision, found: Survey) -> None:
        deployed, desired = self._record.ledger.deployed, found.desired
        unchanged = deployed is not None and deployed.digest == desired.digest
        if decision.action == "adopt":
            pruned = not found.extraneous or bool(deployed and unchanged and deployed.pruned)
            self._operations.mark_deployed(desired, pruned=pruned)
            self._record.ledger = self._record.ledger.changed(held="")
        elif decision.action != "none":
            self._alarms.after(1, decision.reason)
        else:
            self._why_not = decision.reason
            self._raised += [("SyncError", f"not syncing because {decision.reason}")] if decision.alarm else []
            self._alarms.at(decision.wake_at, "trying a failed sync again")

    def _delete(self) -> None:
        record, ours = self._record, FINALIZERS.keys() & set(self._app.finalizers)
        if record.running or self._operations.queued(self._work.requests) or not ours:
            return
        try:
            if self._writer is None and not isinstance(self._problem, UnknownCluster):
                raise self._problem or InvalidSpec("the app cannot be opened")
            waiting = cascade(self._writer, record) if self._writer else None
        except APP_ERRORS as error:
            self._raised.append(("DeletionError", str(error)))
            self._why_not = str(error)
            self._alarms.patiently(parse_time(self._app.deleted_at), "retrying a deletion", at_least=2)
        else:
            if waiting:
                self._why_not = waiting.message
                self._alarms.for_waiting(waiting, parse_time(self._app.deleted_at), "resuming a deletion")
            else:
                record.spent_finalizers |= ours

    def _conclude(self) -> Outcome:
        record, now = self._record, self._clock()
        self._update_status(now)
        wrote = record.save()
        self._remember(now)
        self._wake_neighbours(wrote)
        if self._app.deleted_at:
            reason = f"Deleting: {self._why_not}" if self._why_not else "Deleted"
        else:
            reason = findings.explanation(record, self._found, self._why_not, self._streaks)
        cluster = self._writer.scope.cluster if self._writer else None
        summary = summarize(
            record.stored,
            reason=reason,
            cluster=(cluster.name, cluster.server) if cluster else None,
            checked_at=format_time(now),
        )
        exit_code = self._problem.exit_code if self._problem else 0
        did = [f"sync {state.phase}: {state.message}" for state in self._operations.concluded]
        return Outcome(
            text=" - ".join([f"{summary.reason} ({summary.health})", *([self._healed] if self._healed else did)]),
            summary=summary,
            memo=self._memo.text(),
            answers=list(answers(self._work.requests, record.stored, summary, self._operations.concluded, exit_code)),
            wake=self._alarms.earliest(),
        )

    def _update_status(self, now: float) -> None:
        record, writer, found = self._record, self._writer, self._found
        if self._problem:
            kind = "InvalidSpecError" if isinstance(self._problem, InvalidSpec) else "ComparisonError"
            self._raised.insert(0, (kind, str(self._problem)))
        self._raised += findings.heal_trouble(self._streaks, {key.id: key for key in record.inventory})
        status_update.set_conditions(record, self._raised, now)
        if self._app.deleted_at:
            return
        if writer and found:
            in_sync = found.in_sync and not self._namespace_differs(found.desired)
            state = SyncState.SYNCED if in_sync else SyncState.OUT_OF_SYNC
            status_update.set_sync(record, state, writer.scope.spec, self._revisions)
            status_update.set_compared(record, found, writer.live, now)
        else:
            status_update.set_sync(record, SyncState.UNKNOWN, writer.scope.spec if writer else None, self._revisions)
            readable = writer is not None and record.inventory.keys() <= writer.live.seen.keys()
            status_update.set_uncompared(record, writer.live.seen if writer and readable else None, now)
        record.status = record.status.changed(controller_namespace=self._services.config.namespace)

    def _remember(self, now: float) -> None:
        memo, health = self._memo, self._record.status.health
        outages = memo.outages + 1 if self._problem and is_outage(self._problem) else 0
        if outages and memo.retry_at > now:  # Woken by something else, while the next try is still to come.
            outages, retry_at = memo.outages, memo.retry_at
        else:
            retry_at = now + min(2.0 ** min(outages, 8), 120) * random.uniform(1, 1.25) if outages else 0
        memo = memo.changed(streaks=self._streaks, outages=outages, retry_at=retry_at)
        self._alarms.at(retry_at, "retrying after an outage")
        if self._writer:
            if self._hard or not memo.hard_due:
                memo = memo.changed(hard_at=self._work.began_at, hard_due=now + random.uniform(*HARD_CHECK_SECONDS))
            if polling_is_on(self._writer.scope.settings):
                self._alarms.at(memo.hard_due, "hourly hard check")
            memo = memo.changed(objects=self._writer.live.to_remember() or memo.objects)
        for streak in self._streaks.values():
            if streak.wait_until:
                self._alarms.at(
                    streak.wait_until if streak.wait_until > now else healing.ends_at(streak), "healing again"
                )
        going = self._writer is not None and any(seen and seen.terminating for seen in self._writer.live.seen.values())
        watched = self._writer is not None and self._watching.follow(self._writer.live.seen)
        if (health.status == HealthState.PROGRESSING or going) and not watched:
            self._alarms.patiently(parse_time(health.last_transition_time), "following a rollout")
        self._memo = memo

    def _wake_neighbours(self, wrote: bool) -> None:
        if self._writer and wrote and self._writer.neighbours:
            with suppress(*APP_ERRORS):
                self._services.store.queueing.trigger(
                    self._writer.neighbours, Trigger(f"an object moved to or from {self._app.name}")
                )
