"""Follows the control cluster by watch, and queues the apps that each change concerns."""

import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import structlog

from beat_schedule.sightings import news_in, sighting
from reconciler.cluster.api import Cluster
from reconciler.cluster.errors import UnknownKind
from reconciler.cluster.informer import follow
from reconciler.model.application import GROUP, Application
from reconciler.model.objects import Manifest, digest
from reconciler.model.polling import Polling, polling
from reconciler.model.settings import CONFIG_MAP, Settings
from reconciler.store.broker import Lane
from reconciler.store.queueing import Trigger
from reconciler.store.schedule import Sighting
from reconciler.store.store import Store

log = structlog.get_logger()


class Follower:
    def __init__(self, control: Cluster, namespace: str, store: Store, epoch: str) -> None:
        self.epoch = epoch
        # None until argocd-cm has been read: polling may be off.
        self.polling: Polling | None = None
        # Whether Redis lists every app.
        self.is_current = False
        self._control = control
        self._namespace = namespace
        self._store = store
        self._stop = threading.Event()
        self._has_settings = threading.Event()
        self._last_errors: dict[str, str] = {}
        # By app: its project, and the news last passed on.
        self._apps: dict[str, tuple[str, tuple[str, str]]] = {}
        self._projects: set[str] = set()

    def start(self) -> None:
        self._follow(
            "", "ConfigMap", self._settings_listed, self._settings_changed, field_selector=f"metadata.name={CONFIG_MAP}"
        )
        self._follow(GROUP, "Application", self._apps_listed, self._app_changed)
        self._follow(GROUP, "AppProject", self._projects_listed, self._project_changed)

    def stop(self) -> None:
        self._stop.set()

    def _follow(
        self,
        group: str,
        kind: str,
        on_list: Callable[[Iterable[Manifest]], None],
        on_event: Callable[[str, Manifest], None],
        **options: Any,
    ) -> None:
        run = partial(
            follow,
            self._control,
            group,
            kind,
            self._namespace,
            on_list=on_list,
            on_event=on_event,
            on_error=partial(self._failed, kind),
            on_alive=partial(self._recovered, kind),
            stop=self._stop,
            **options,
        )
        threading.Thread(target=run, name=f"follow-{kind}", daemon=True).start()

    def _failed(self, kind: str, error: Exception) -> None:
        if kind == "Application":
            self.is_current = False
        if self._last_errors.get(kind) != str(error):
            self._last_errors[kind] = str(error)
            advice = "; run `reconciler install`" if isinstance(error, UnknownKind) else ""
            log.warning("cannot follow the control cluster", kind=kind, error=f"{error}{advice}")

    def _recovered(self, kind: str) -> None:
        self._last_errors.pop(kind, None)
        if kind == "Application":
            self.is_current = True

    def _settings_listed(self, found: Iterable[Manifest]) -> None:
        self._settings_changed("ADDED", next(iter(found), {}))

    def _settings_changed(self, change: str, config_map: Manifest) -> None:
        data = {} if change == "DELETED" else config_map.get("data") or {}
        self.polling = polling(Settings(data))
        for problem in self.polling.problems:
            log.error("using the default", problem=problem)
        self._has_settings.set()
        rest = {key: value for key, value in data.items() if not key.startswith("timeout.reconciliation")}
        if self._store.schedule.is_edit(CONFIG_MAP, digest(rest)):
            self._requeue(list(self._apps), f"{CONFIG_MAP} changed")

    def _projects_listed(self, projects: Iterable[Manifest]) -> None:
        found = {project["metadata"]["name"]: project for project in projects}
        for name in self._projects - found.keys():
            self._project_changed("DELETED", {"metadata": {"name": name}})
        for project in found.values():
            self._project_changed("ADDED", project)

    def _project_changed(self, change: str, project: Manifest) -> None:
        name = project["metadata"]["name"]
        (self._projects.discard if change == "DELETED" else self._projects.add)(name)
        if self._store.schedule.is_edit(f"project {name}", "" if change == "DELETED" else digest(project.get("spec"))):
            self._requeue([app for app, (its, _) in list(self._apps.items()) if its == name], f"project {name} changed")

    def _requeue(self, apps: list[str], reason: str) -> None:
        self._store.queueing.trigger(apps, Trigger(reason, Lane.POLLS))

    def _apps_listed(self, manifests: Iterable[Manifest]) -> None:
        # Read first: an app that another beat adds during our list must not be taken for a deleted one.
        known = self._store.schedule.known_apps()
        self._has_settings.wait(5)
        listed: set[str] = set()

        def sightings() -> Iterator[Sighting]:
            for manifest in manifests:
                app = Application(manifest, self._namespace)
                listed.add(app.name)
                yield self._sighting(app, listed=True)

        self._store.schedule.observe(sightings())
        self._forget((known | self._apps.keys()) - listed)

    def _app_changed(self, change: str, manifest: Manifest) -> None:
        app = Application(manifest, self._namespace)
        if change == "DELETED":
            self._forget({app.name})
        elif app.name not in self._apps or self._apps[app.name][1] != news_in(app):
            self._store.schedule.observe([self._sighting(app, listed=False)])

    def _sighting(self, app: Application, *, listed: bool) -> Sighting:
        self._apps[app.name] = ((app.raw.get("spec") or {}).get("project") or "default", news_in(app))
        return sighting(app, self.polling or polling(Settings()), listed=listed)

    def _forget(self, apps: set[str]) -> None:
        self._store.schedule.forget(apps)
        for name in apps:
            self._apps.pop(name, None)
