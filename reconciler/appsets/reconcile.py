"""One reconcile of one set:

generate -> read live -> plan -> advance the rollout -> judge deletions -> record -> write Applications -> report
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache

import orjson
from pydantic import Field, ValidationError

from reconciler.appsets import reporting
from reconciler.appsets.approvals import Describer, newly_given, record_with
from reconciler.appsets.definition import AppSet
from reconciler.appsets.deletion.drops import DropGate
from reconciler.appsets.generate.applications import SET_LABEL, Generated
from reconciler.appsets.inputs import SetInputs, Tools
from reconciler.appsets.plan import removal
from reconciler.appsets.plan.changes import AppChange, SetPlan, all_at_once, changes_to
from reconciler.appsets.plan.dropping import DropRulings, asked_deletions, drops_of
from reconciler.appsets.plan.membership import Dropped, drop_notes, dropped, grace_period, member_notes
from reconciler.appsets.remote.answers import Heard, Recall
from reconciler.appsets.rollout.advance import Progress, RolloutFacts, advance
from reconciler.appsets.rollout.members import Member, members, promoted
from reconciler.appsets.rollout.releases import Release, read_state, state_text
from reconciler.appsets.step_changes import StepChanges
from reconciler.appsets.writer import SetWriter
from reconciler.engine.compare.followers import follows
from reconciler.engine.failures import APP_ERRORS, AppError
from reconciler.engine.services import Services
from reconciler.engine.status.writer import Superseded
from reconciler.engine.timing import DEFAULT_DEADLINE, Alarms, sync_deadline
from reconciler.errors import InvalidSpec
from reconciler.model import pauses
from reconciler.model.application import RESOURCES_FINALIZER, Application
from reconciler.model.base import Model
from reconciler.model.command_parameters import PARAMETERS_MAP, SET_CONTROLLER
from reconciler.model.redact import safe_message
from reconciler.model.set_reports import (
    APPROVALS,
    APPROVED_PREFIX,
    AWAITING,
    ROLLOUT,
    SET_REFRESH,
    Approval,
    ApprovalRecord,
    Awaiting,
    MemberReport,
    SetReport,
    projects_of,
)
from reconciler.model.times import format_time, parse_time
from reconciler.model.words import several
from reconciler.policy.deleting.rules import Delete, Undecided
from reconciler.store.dependents import Dependents
from reconciler.store.leases import Outcome, Triggers
from reconciler.store.outbox import Outbox
from reconciler.store.records import Records
from reconciler.store.sets import SetReports
from reconciler.user_code.jq_pool import jq_paths

RETRY_SECONDS = 30.0
MOST_PROBLEMS = 50
DRY_RUN = f"{SET_CONTROLLER}dryrun"


class SetMemo(Model):
    """What a set keeps in Redis between reconciles. It only saves work, so it may be lost."""

    follows: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    revisions: dict[str, str] = Field(default_factory=dict)
    # The uid of the set, once all that it owns has its label.
    labelled: str = ""
    # What each question to a service last gave, and the time before which no answer counts.
    heard: dict[str, Heard] = Field(default_factory=dict)
    ask_after: float = 0


def memo_of(triggers: Triggers) -> SetMemo:
    with suppress(ValidationError):
        return SetMemo.model_validate_json(triggers.memo)
    return SetMemo()


class SetReconcile:
    """One reconcile of one set, under its lock."""

    def __init__(self, services: Services, tools: Tools, triggers: Triggers, appset: AppSet) -> None:
        self._services = services
        self._triggers = triggers
        self._set = appset
        self._memo = memo_of(triggers)
        self._alarms = Alarms(triggers.now)
        self._reports = SetReports(services.store.redis)
        self._writer = SetWriter(appset, services.installation.control, self._before_write)
        asked_at = triggers.noted_at if SET_REFRESH in appset.annotations else triggers.asked_at or triggers.noted_at
        if SET_REFRESH in appset.annotations:
            self._memo = self._memo.changed(ask_after=triggers.noted_at)
        self._inputs = SetInputs(
            appset,
            services.contexts,
            tools,
            not_before=triggers.local_time(triggers.noted_at),
            refs_not_before=triggers.local_time(asked_at),
            last_seen=self._memo.revisions,
            recall=Recall(
                not_before=self._memo.ask_after,
                heard=self._memo.heard,
                last_news=cache(services.store.followers.last_push),
                clock=triggers.now,
            ),
        )
        self._report = SetReport(
            name=appset.name,
            projects=projects_of(appset.raw),
            selector=f"{SET_LABEL}={appset.label}",
            checked_at=format_time(triggers.began_at),
        )
        self._problems: list[str] = []
        # Why each app that is no longer generated is still there.
        self._staying: dict[str, str] = {}
        self._generated = False
        # By token: what a notification says of the change that waits.
        self._details: dict[str, str] = {}

    def run(self) -> Outcome:
        try:
            if self._set.parameters.flag(DRY_RUN, default=False):
                raise InvalidSpec(
                    f"no app is changed: {PARAMETERS_MAP} sets {DRY_RUN}; try `reconciler appset preview`"
                )
            if self._set.deleted_at:
                self._dissolve()
            else:
                self._converge()
        except APP_ERRORS as error:
            self._note(error)
            # Nothing has changed, so what was last known still holds.
            self._report = (self._reports.get(self._set.name) or self._report).changed(
                checked_at=self._report.checked_at
            )
        return self._conclude()

    def _before_write(self) -> None:
        if self._services.stopping.is_set():
            raise Superseded("this worker is stopping")
        self._services.leases.check(self._triggers)

    def _note(self, error: AppError) -> None:
        self._problems.insert(0, str(error))
        if not isinstance(error, InvalidSpec):
            self._alarms.after(RETRY_SECONDS, "retrying after an error")

    def _converge(self) -> None:
        appset, writer = self._set, self._writer
        steps, generated = appset.steps, self._inputs.generate()
        self._generated = True
        planned = self._plan(generated)
        self._problems += planned.problems
        if planned.taken:  # The end of an app that is not the set's own does not wake it.
            self._alarms.after(RETRY_SECONDS, "a name may have become free")
        if steps:
            progress = self._advance(planned)
            changes = changes_to(planned.live, promoted(appset, planned, progress.given, progress.signatures, jq_paths))
        else:
            progress, changes = Progress(), all_at_once(appset, planned, jq_paths)
            self._report = self._report.changed(apps=tuple(MemberReport(name=n) for n in sorted(planned.wanted)))
        now = self._triggers.now()
        drops = drops_of(appset, planned, now)
        gate = DropGate(
            appset=appset,
            planned=planned,
            claims=self._services.claims,
            settings=self._inputs.settings,
            now=now,
            not_before=self._triggers.local_time(self._triggers.began_at),
        )
        rulings = gate.judge(drops, self._due(planned, drops, progress))
        asked = [rulings.approval] if rulings.approval else []
        unapproved = [each for each in asked if each.token not in appset.approved]
        if planned.spared:  # The question stands until the result can be trusted again.
            unapproved = asked_deletions(appset)
        # The record comes first: the apps follow from it, so a worker that dies among them loses nothing.
        self._record(progress, [*unapproved, *progress.approvals])
        if removal.deletes_in_reverse(appset):
            writer.set_finalizer(RESOURCES_FINALIZER, present=True)
        writer.note(planned.live, drop_notes(planned.live, drops))
        writer.apply(changes)
        own = {name: app for name, app in (planned.live | writer.written).items() if appset.owns(app)}
        writer.note(own, member_notes(own, {*planned.surplus, *planned.spared}))
        if not (writer.refused or writer.must_repeat or planned.problems or planned.surplus):
            self._memo = self._memo.changed(labelled=appset.uid)
        self._delete(gate, rulings)
        # An approval is spent once what it named is gone, or no longer asked for.
        needed = {each.token for each in asked}
        writer.annotate(dict.fromkeys(APPROVED_PREFIX + token for token in appset.approved.keys() - needed))

    def _plan(self, generated: Generated) -> SetPlan:
        if self._set.steps:  # Before they are read, so that a change in between still wakes us.
            self._wait_on([app["metadata"]["name"] for app in generated.apps])
        return self._inputs.plan(generated, thorough=self._memo.labelled != self._set.uid)

    def _wait_on(self, apps: Sequence[str]) -> None:
        Dependents(self._services.store.redis).add(self._triggers.app, apps)

    def _advance(self, planned: SetPlan) -> Progress:
        appset, settings, now = self._set, self._inputs.settings, self._triggers.now()
        self._wait_on(planned.spared)
        found = list(members(appset, planned, settings, now, jq_paths))
        newest = self._newest(found)
        apps = planned.wanted | planned.leaving | planned.live
        changes = StepChanges(appset, apps, self._services.contexts, self._triggers.local_time(self._triggers.noted_at))
        facts = RolloutFacts(
            uid=appset.uid,
            steps=appset.steps,
            members=found,
            state=read_state(appset.annotations.get(ROLLOUT, "")),
            newest=newest,
            now=now,
            approved=appset.approved,
            content_of=changes.content_of,
            incomplete={appset.step_of(app) for name, app in planned.skipped.items() if name not in planned.live},
            patience=sync_deadline(settings) or DEFAULT_DEADLINE,
        )
        progress = advance(facts)
        describer = Describer(appset, changes, progress.state.releases, self._details)
        progress.approvals = list(map(describer.described, progress.approvals))
        self._alarms.at(min(progress.wake_at, default=None), "a soak, pause or deadline has ended")
        self._report = self._report.changed(
            apps=tuple(reporting.member_report(member, *progress.given[member.name]) for member in found),
            steps=tuple(progress.steps),
            newest=tuple(dict.fromkeys(newest.revisions.values()))[:20] if newest else (),
        )
        return progress

    def _newest(self, found: Sequence[Member]) -> Release | None:
        try:
            return self._inputs.release({member.name: member.spec for member in found if member.step})
        except APP_ERRORS as error:
            self._note(error)
            return None

    def _record(self, progress: Progress, approvals: Sequence[Approval]) -> None:
        appset, stored = self._set, self._set.annotations.get(ROLLOUT)
        if appset.steps and (stored is None or read_state(stored) != progress.state):
            stored = state_text(progress.state)
        awaiting = orjson.dumps(Awaiting(approvals=tuple(approvals)).dump()).decode() if approvals else None
        # The outbox drops repeats, so sending first loses none and doubles none.
        redis, at = self._services.store.redis, self._report.checked_at
        given = newly_given(appset, at)
        record = ApprovalRecord(given=record_with(appset, given))
        Outbox(redis).put(reporting.notices(appset, approvals, progress.halts, self._details, at))
        Records(redis).put(reporting.records(appset, given))
        recorded = {APPROVALS: orjson.dumps(record.dump()).decode()} if given else {}
        self._writer.annotate({ROLLOUT: stored if appset.steps else None, AWAITING: awaiting, **recorded})
        self._report = self._report.changed(approvals=tuple(approvals), approved=record.given)

    def _due(self, planned: SetPlan, drops: Mapping[str, Dropped], progress: Progress) -> set[str]:
        """The dropped apps whose time has come. Its note must be stored first: the app's cascade goes by it."""
        due, now = set(), self._triggers.now()
        for name, note in drops.items():
            ends = parse_time(note.since) + grace_period(self._inputs.settings)
            if ends > now or dropped(planned.live[name]) != note:
                self._alarms.at(ends, "a grace period has ended")
                self._staying[name] = f"its grace period lasts until {format_time(ends)}"
            elif self._inputs.answers.oldest < ends:  # One wrong answer must delete nothing.
                self._memo = self._memo.changed(ask_after=max(ends, self._memo.ask_after))
                self._alarms.after(0, "confirming a deletion")
                self._staying[name] = "its generator is being asked again"
            elif not progress.may_drop(name):
                self._staying[name] = "not every step has taken a release without it"
            else:
                due.add(name)
        return due

    def _delete(self, gate: DropGate, rulings: DropRulings) -> None:
        permits = [ruling for ruling in rulings.by_app.values() if isinstance(ruling, Delete)]
        changes = {
            p.candidate.key.name: removal.deletion(self._set, gate.planned.live[p.candidate.key.name]) for p in permits
        }
        if any(change.after for change in changes.values()):
            self._remove(list(changes.values()))
            return
        for name, first in rulings.by_app.items():
            ruling = gate.judge_again(first, rulings.terms) if isinstance(first, Delete) else first
            if isinstance(ruling, Delete):
                self._writer.apply([changes[name]])
                continue
            self._staying[name] = ruling.why
            if isinstance(ruling, Undecided):
                self._problems.append(f"{name} is not deleted yet: {ruling.why}")
            if isinstance(ruling, Undecided) or ruling is not first:
                self._alarms.after(RETRY_SECONDS, "asking again whether an app may be deleted")
            app = Application(gate.planned.live[name], self._set.key.namespace)
            if pause := pauses.pause_of(app, gate.settings, gate.now):
                self._alarms.at(pauses.ends(pause), "a pause has ended")

    def _remove(self, changes: Sequence[AppChange]) -> None:
        """Updates go alone, so that an approval still names the same apps when their deletions follow."""
        updates = [change for change in changes if change.after]
        self._writer.apply(updates or changes)
        if updates and not self._writer.refused:
            self._alarms.after(0, "deleting its Applications")

    def _dissolve(self) -> None:
        remaining: list[str] = []
        if RESOURCES_FINALIZER in self._set.finalizers:
            changes, remaining = removal.dissolution(self._set, self._inputs.applications())
            self._remove(changes)
            if remaining:
                self._alarms.after(RETRY_SECONDS, "resuming a deletion")
            else:
                self._writer.set_finalizer(RESOURCES_FINALIZER, present=False)
        self._report = self._report.changed(state="Deleting", message=several(remaining))

    def _conclude(self) -> Outcome:
        appset, writer, inputs = self._set, self._writer, self._inputs
        problems = tuple(map(self._set.presentable, [*self._problems, *writer.refused][:MOST_PROBLEMS]))
        staying = tuple(MemberReport(name=name, message=safe_message(why)) for name, why in self._staying.items())
        report = self._report.changed(problems=problems, dropped=staying)
        if problems or not appset.deleted_at:
            report = reporting.with_verdict(report)
        if not appset.deleted_at:
            writer.annotate({SET_REFRESH: None})
            writer.set_conditions(reporting.conditions(appset, report, generated=self._generated))
        self._services.leases.check(self._triggers)
        self._reports.put(report)
        if writer.must_repeat or writer.refused:
            self._alarms.after(RETRY_SECONDS if writer.refused else 0.5, "writing its Applications again")
        self._alarms.after(inputs.requeue_after, "requeueAfterSeconds")
        self._alarms.at(inputs.answers.expires, "asking a generator again")
        followed = follows(tuple(inputs.followed.values())) | dict.fromkeys(inputs.answers.topics, ())
        followed = self._memo.follows | followed if problems else followed
        if followed != self._memo.follows:
            self._services.store.followers.update(self._triggers.app, followed, before=self._memo.follows)
        heard = inputs.answers.heard if self._generated else self._memo.heard | inputs.answers.heard
        memo = self._memo.changed(follows=followed, revisions=inputs.revisions, heard=heard)
        did = ", ".join(f"{action}d {count}" for action, count in Counter(c.action for c in writer.done).items())
        return Outcome(
            text=" - ".join(filter(None, (report.state, report.message, did))),
            memo=memo.model_dump_json(),
            wake=self._alarms.earliest(),
        )
