"""What a worker reads from the control cluster."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from reconciler.cluster.api import Cluster
from reconciler.cluster.errors import UnknownKind
from reconciler.cluster.informer import WatchedKind
from reconciler.errors import AppNotFound, InvalidSpec
from reconciler.model import globs
from reconciler.model.application import GROUP, VERSION, Application, application_key
from reconciler.model.command_parameters import PARAMETERS_MAP, CommandParameters
from reconciler.model.objects import Manifest, ObjectKey, labels_of
from reconciler.model.project import Project, parse_project
from reconciler.model.secret_data import secret_text
from reconciler.model.selectors import selects
from reconciler.model.settings import CONFIG_MAP, SECRET_TYPE, Settings
from reconciler.model.urls import normal_url
from reconciler.shared_read import SharedRead
from reconciler.user_code.lua_pool import run_script

# Under load, settings are read once in this long. A change made before a task was asked for is always seen.
MAX_AGE_SECONDS = 2.0

TRUST_MAPS = ("argocd-ssh-known-hosts-cm", "argocd-tls-certs-cm")


class Scope(NamedTuple):
    """The namespaces whose Applications are ours. The others may be globs."""

    home: str
    others: tuple[str, ...]

    @property
    def watched(self) -> WatchedKind:
        return WatchedKind(GROUP, "Application", "" if self.others else self.home)

    def apps_among(self, manifests: Iterable[Manifest]) -> Iterator[Application]:
        for raw in manifests:
            if any(globs.matches_name(each, raw["metadata"]["namespace"]) for each in (self.home, *self.others)):
                yield Application(raw, self.home)


class Installation:
    """Our Applications, settings, projects and repository Secrets. Tasks share recent reads of all but the first."""

    def __init__(self, control: Cluster, namespace: str, other_namespaces: tuple[str, ...] = ()) -> None:
        self._configured_namespaces = other_namespaces
        self._repositories = SharedRead(self._read_repositories, MAX_AGE_SECONDS)
        self.control = control
        self.namespace = namespace
        self._parsed = Settings()
        self._settings = SharedRead(self._read_settings, MAX_AGE_SECONDS)
        self._projects: dict[str, SharedRead[Manifest | None]] = {}
        self._parsed_projects: dict[str, tuple[str, Project | str]] = {}

    def handles(self, namespace: str) -> bool:
        """No is said only on a fresh read, since the app is then forgotten."""
        return namespace == self.namespace or any(
            globs.matches_name(pattern, namespace) for since in (0, time.time()) for pattern in self._others(since)
        )

    def application(self, name: str) -> Application | None:
        key = application_key(name, self.namespace)
        raw = self.control.get(key, VERSION) if self.handles(key.namespace) else None
        return Application(raw, self.namespace) if raw else None

    def existing_application(self, name: str) -> Application:
        if app := self.application(name):
            return app
        raise AppNotFound(self.not_found(name))

    def not_found(self, name: str) -> str:
        key = application_key(name, self.namespace)
        if not self.handles(key.namespace):
            return (
                f"namespace {key.namespace} is not served, so no Application there is reconciled: add it to "
                "RECONCILER_APPLICATION_NAMESPACES (the chart's applicationNamespaces)"
            )
        return f"there is no Application {key.name} in namespace {key.namespace}"

    def applications(self, *, selector: str = "", metadata_only: bool = False) -> Iterator[Application]:
        """Every app, a page at a time."""
        with suppress(UnknownKind):
            scope = self.scope()
            for page in self.control.pages(*scope.watched, label_selector=selector, metadata_only=metadata_only):
                yield from scope.apps_among(page.items)

    def scope(self) -> Scope:
        return Scope(self.namespace, self._others(0))

    def settings(self, not_before: float) -> Settings:
        return self._settings.get(not_before)

    @property
    def last_settings(self) -> Settings:
        """As they were last read, however long ago, so that a chore costs an idle worker no request."""
        return self._settings.latest or self._settings.get(0)

    def project(self, name: str, not_before: float) -> Manifest:
        if name not in self._projects:
            read = partial(self.control.get, ObjectKey(GROUP, "AppProject", self.namespace, name), VERSION)
            self._projects[name] = SharedRead(read, MAX_AGE_SECONDS)
        if project := self._projects[name].get(not_before):
            return project
        advice = "; `reconciler install` creates it" if name == "default" else ""
        raise InvalidSpec(f"project {name} does not exist in namespace {self.namespace}{advice}")

    def rules(self, name: str, not_before: float) -> Project:
        """A project with all that it inherits from global ones. Raises InvalidSpec."""
        project = self._parsed_project(name, not_before)
        for other, selector in self.settings(not_before).global_projects:
            if other != name and selects(selector, project.labels):
                try:
                    project = project.inheriting(self._parsed_project(other, not_before))
                except InvalidSpec as error:
                    raise InvalidSpec(f"project {name} inherits through globalProjects, but {error}") from None
        return project

    def repositories_of(self, project: str, not_before: float) -> frozenset[str]:
        """The normal URLs of the `repository` Secrets that name this project."""
        return frozenset(
            normal_url(secret_text(secret, "url"))
            for secret in self.repositories(not_before)
            if labels_of(secret).get(SECRET_TYPE) == "repository" and secret_text(secret, "project") == project
        )

    def repositories(self, not_before: float) -> list[Manifest]:
        """The `repository` and `repo-creds` Secrets, and the ConfigMaps of SSH hosts and certificates."""
        return self._repositories.get(not_before)

    def secret(self, name: str) -> Manifest | None:
        return self.control.get(ObjectKey("", "Secret", self.namespace, name), "v1")

    def _others(self, not_before: float) -> tuple[str, ...]:
        return self.settings(not_before).parameters.application_namespaces(self.namespace, self._configured_namespaces)

    def _parsed_project(self, name: str, not_before: float) -> Project:
        manifest = self.project(name, not_before)
        version, known = manifest["metadata"]["resourceVersion"], self._parsed_projects.get(name)
        if known is None or known[0] != version:
            try:
                known = (version, parse_project(manifest))
            except InvalidSpec as error:
                known = (version, str(error))
            self._parsed_projects[name] = known
        if isinstance(known[1], str):
            raise InvalidSpec(known[1])
        return known[1]

    def _read_repositories(self) -> list[Manifest]:
        selector = f"{SECRET_TYPE} in (repository,repo-creds)"
        secrets = self.control.list("", "Secret", self.namespace, label_selector=selector).items
        trust = (self.control.get(ObjectKey("", "ConfigMap", self.namespace, name), "v1") for name in TRUST_MAPS)
        return [*secrets, *filter(None, trust)]

    def _read_settings(self) -> Settings:
        maps = (
            self.control.get(ObjectKey("", "ConfigMap", self.namespace, n), "v1") for n in (CONFIG_MAP, PARAMETERS_MAP)
        )
        data, parameters = ((found or {}).get("data") or {} for found in maps)
        if (read := Settings(data, run_script, CommandParameters(parameters))) != self._parsed:
            self._parsed = read
        return self._parsed
