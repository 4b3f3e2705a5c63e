"""The API for scripts."""

import builtins
import getpass
import os
import re
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import orjson

from reconciler.config import Config
from reconciler.errors import AppNotFound, InputError, ReconcilerError, Unreachable
from reconciler.model.application import REQUEST_PREFIX
from reconciler.model.reports import NOT_FOUND, UNAVAILABLE, AppDetails, AppDiff, AppSummary
from reconciler.model.requests import Action, ControlRequest, Request, Selection, app_name, parse_resource
from reconciler.model.selectors import parse_selector
from reconciler.scripting.goals import Goal
from reconciler.scripting.patience import Patience
from reconciler.scripting.pending import Batch, Pending, listed
from reconciler.scripting.questions import DEFAULT_TIMEOUT, ask
from reconciler.store.connection import reaching
from reconciler.store.queueing import Trigger
from reconciler.store.store import Store

if TYPE_CHECKING:
    from reconciler.scripting.control import Control

Names = Iterable[str]


class Client:
    """Needs only Redis, except where a method says that it uses your kubeconfig.

    Raises Unreachable when Redis or the workers do not answer, TimedOut, AppNotFound and InputError.
    """

    def __init__(self, redis_url: str | None = None, *, user: str | None = None) -> None:
        self._config = Config.from_env()
        self._store = Store(redis_url or self._config.redis_url)
        self._user = (user or _local_user())[:100]

    def list(self, *, selector: str = "", project: str = "", cluster: str = "") -> builtins.list[AppSummary]:
        selection = _selection(selector, project, cluster)
        with reaching(self._store.url):
            if self._store.schedule.is_seeded():
                return [app for app in self._store.summaries.all() if selection.admits(app)]
        return [AppSummary.model_validate(app) for app in ask(self._store, "list", selection=selection.dump())]

    def get(self, name: str) -> AppDetails:
        return AppDetails.model_validate(ask(self._store, "get", app=app_name(name)))

    def summaries(self, names: Names) -> dict[str, AppSummary]:
        """What Redis last heard of these apps. Those that it does not know are left out."""
        with reaching(self._store.url):
            return self._store.summaries.many(_instance_names(names))

    def exists(self, name: str) -> bool:
        try:
            return bool(self.summaries([name]) or self.get(name))
        except AppNotFound:
            return False

    def diff(self, name: str, *, revision: str = "", timeout: float | None = None) -> AppDiff:
        """What a sync would change now, with Secret values masked."""
        return AppDiff.model_validate(ask(self._store, "diff", app=app_name(name), revision=revision, timeout=timeout))

    def select(
        self,
        names: Names = (),
        *,
        selector: str = "",
        project: str = "",
        cluster: str = "",
        all_apps: bool = False,
        timeout: float | None = None,
    ) -> builtins.list[str]:
        """The named apps, or those that match. A worker asks the control cluster, since Redis may know only some."""
        named = _instance_names(names)
        filtered = bool(selector.strip() or project or cluster or all_apps)
        if bool(named) == filtered:
            raise InputError("name the apps, or select them by label, project, cluster or as all; not both")
        return named or ask(
            self._store, "select", selection=_selection(selector, project, cluster).dump(), timeout=timeout
        )

    def refresh(self, name: str, *, hard: bool = False) -> Pending:
        """Compare with Git now. An app with an automated policy then acts on what it finds."""
        return Pending(self.refresh_many([name], hard=hard))

    def refresh_many(
        self, names: Names = (), *, hard: bool = False, timeout: float | None = None, **selection: Any
    ) -> Batch:
        """`selection` takes the keywords of `select`. `timeout` bounds only choosing and sending."""
        return self._send(self._served(names, timeout, selection), "refresh", hard=hard)

    def sync(
        self,
        name: str,
        *,
        prune: bool = False,
        dry_run: bool = False,
        force: bool = False,
        revision: str | Sequence[str] = "",
        resources: Iterable[str] = (),
    ) -> Pending:
        """Deploy. `resources` are `GROUP:KIND:[NAMESPACE/]NAME`. A `revision` (one per source) uses your kubeconfig."""
        batch = self.sync_many(
            [name], prune=prune, dry_run=dry_run, force=force, revision=revision, resources=resources
        )
        return Pending(batch)

    def sync_many(
        self,
        names: Names = (),
        *,
        prune: bool = False,
        dry_run: bool = False,
        force: bool = False,
        revision: str | Sequence[str] = "",
        resources: Iterable[str] = (),
        timeout: float | None = None,
        **selection: Any,
    ) -> Batch:
        """`selection` takes the keywords of `select`. `timeout` bounds only choosing and sending."""
        chosen = tuple(map(parse_resource, [resources] if isinstance(resources, str) else resources))
        options: dict[str, Any] = {"prune": prune, "dry_run": dry_run, "force": force, "resources": chosen}
        apps = self._served(names, timeout, selection)
        if not revision:
            return self._send(apps, "sync", **options)
        return self._send_through_cluster(
            apps, revisions=[revision] if isinstance(revision, str) else revision, **options
        )

    def wait(self, name: str, *, health: bool = False, revision: str = "", timeout: float | None = None) -> AppSummary:
        """Refresh, then wait until the app is Synced with no sync running, and if asked Healthy and at `revision`."""
        return self.wait_many([name], health=health, revision=revision, timeout=timeout)[0]

    def wait_many(
        self,
        names: Names = (),
        *,
        sync: bool = True,
        health: bool = False,
        revision: str = "",
        timeout: float | None = None,
        on_change: Callable[[Mapping[str, str]], None] | None = None,
        **selection: Any,
    ) -> builtins.list[AppSummary]:
        """`on_change` is given each app that is not there yet, with the reason."""
        patience = Patience(self._store, timeout)
        apps = self._served(names, timeout, selection)
        goal = Goal(synced=sync, healthy=health, revision=revision)
        goals = {app: self._resolved(goal, app, patience) for app in apps}
        # Without this, a pipeline that has just pushed would pass on the status of the previous commit.
        self._look_again(apps, patience)
        return self._until(goals, patience, on_change)

    def _served(self, names: Names, timeout: float | None, selection: Mapping[str, Any]) -> builtins.list[str]:
        """The chosen apps, once a worker is there for them."""
        patience = Patience(self._store, timeout)
        apps = self.select(names, timeout=timeout, **selection)
        patience.await_workers(apps)
        return apps

    def _look_again(self, apps: Sequence[str], patience: Patience) -> None:
        for result in self._send(apps, "refresh").wait_with(patience):
            if result.phase == NOT_FOUND:
                raise AppNotFound(result.message)
            if result.phase == UNAVAILABLE:
                raise Unreachable(result.message)

    def _until(
        self, goals: Mapping[str, Goal], patience: Patience, on_change: Callable[[Mapping[str, str]], None] | None
    ) -> builtins.list[AppSummary]:
        reached: dict[str, AppSummary] = {}
        unmet = dict.fromkeys(goals, "no status yet")
        refreshed_at = time.monotonic()
        while unmet:
            with patience.riding_out_outages():
                summaries = self._store.summaries.many(builtins.list(unmet))
                now = {app: goals[app].unmet(summaries[app]) if app in summaries else unmet[app] for app in unmet}
                reached |= {app: summaries[app] for app, why in now.items() if not why}
                if on_change and now != unmet:
                    on_change({app: why for app, why in now.items() if why})
                unmet = {app: why for app, why in now.items() if why}
                if unmet and time.monotonic() - refreshed_at > max(2.0, len(unmet) / 20):
                    # Polling may be off or slow, and the awaited commit may have been pushed only now.
                    patience.check_workers(unmet)
                    self._store.queueing.trigger(unmet, Trigger(f"{self._user} is waiting", ref_age=2))
                    if gone := [app for app in unmet if app not in summaries]:
                        self._look_again(gone, patience)  # Either they were deleted or Redis was wiped.
                    refreshed_at = time.monotonic()
            if unmet:
                patience.check_deadline(listed([f"{app} ({why})" for app, why in unmet.items()]))
                time.sleep(patience.remaining(max(0.1, len(unmet) / 2000)))
        return [reached[app] for app in goals]

    def _resolved(self, goal: Goal, app: str, patience: Patience) -> Goal:
        if not goal.revision or re.fullmatch(r"[0-9a-fA-F]{7,64}", goal.revision):
            return goal
        timeout = patience.remaining(DEFAULT_TIMEOUT)
        return replace(goal, revision=ask(self._store, "resolve", app=app, revision=goal.revision, timeout=timeout))

    def _send(self, apps: Sequence[str], action: Action, **options: Any) -> Batch:
        inbox = uuid.uuid4().hex
        return self._submit(inbox, {app: Request(**self._envelope(action, inbox), **options) for app in apps}, {})

    def _send_through_cluster(self, apps: Sequence[str], **options: Any) -> Batch:
        inbox = uuid.uuid4().hex
        waiting, refused = {}, {}
        for app in apps:
            request = ControlRequest(**self._envelope("sync", ""), **options)
            waiting[app] = Request(id=request.id, action="await", by=self._user, at=request.at, reply_to=inbox)
            try:
                self._control.annotate(app, {REQUEST_PREFIX + request.id: orjson.dumps(request.dump()).decode()})
            except ReconcilerError as error:
                # Once one app has been told, the caller needs its result more than an exception.
                if len(waiting) == 1 and not isinstance(error, AppNotFound):
                    raise
                refused[app] = error
        return self._submit(inbox, waiting, refused)

    def _envelope(self, action: Action, inbox: str) -> dict[str, Any]:
        return {"id": uuid.uuid4().hex[:20], "action": action, "by": self._user, "at": time.time(), "reply_to": inbox}

    def _submit(self, inbox: str, requests: Mapping[str, Request], refused: Mapping[str, ReconcilerError]) -> Batch:
        with reaching(self._store.url):
            self._store.queueing.submit((app, request) for app, request in requests.items() if app not in refused)
        return Batch(self._store, inbox, requests, refused)

    @cached_property
    def _control(self) -> "Control":
        from reconciler.scripting.control import Control

        return Control(self._config)


def _instance_names(names: Names) -> list[str]:
    return list(dict.fromkeys(map(app_name, [names] if isinstance(names, str) else names)))


def _selection(selector: str, project: str, cluster: str) -> Selection:
    parse_selector(selector)
    return Selection(selector=selector, project=project, cluster=cluster)


def _local_user() -> str:
    with suppress(OSError, KeyError):
        return os.environ.get("RECONCILER_USER") or getpass.getuser()
    return "script"
