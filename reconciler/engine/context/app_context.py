"""One app with all that governs it: its settings, project and cluster."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from propcache import cached_property

from reconciler.cluster.api import Cluster
from reconciler.config import Config
from reconciler.diff.rules import Handling
from reconciler.engine.context.capabilities import AppCapabilities
from reconciler.engine.context.destinations import Destinations, ResolvedCluster
from reconciler.engine.context.identity import ClusterIdentities
from reconciler.engine.context.installation import Installation
from reconciler.engine.context.libraries import Libraries
from reconciler.engine.context.namespaces import KnownNamespaces
from reconciler.engine.context.permissions import Permissions
from reconciler.engine.context.untracked import UntrackedObjects
from reconciler.errors import InvalidSpec
from reconciler.live.family import Family
from reconciler.model.application import Application
from reconciler.model.ignore import rules_for
from reconciler.model.objects import Manifest, ObjectKey, digest
from reconciler.model.settings import Settings
from reconciler.model.source import Source
from reconciler.model.spec import NamespaceMetadata, Spec, parse_options
from reconciler.model.status import Sourced
from reconciler.model.windows import Closed, closed
from reconciler.policy.desired import DesiredObject, DesiredState, Placement, prepare
from reconciler.sources.context import RenderContext
from reconciler.sources.plugins.evidence import had_no_plugin, lacks_a_plugin, plugin_is_missing
from reconciler.sources.results import Commit, Resolved
from reconciler.sources.secret_options import secret_options
from reconciler.sources.sources import Sources


@dataclass(frozen=True, kw_only=True)
class AppContext:
    """Answers what an app may do, how its objects are handled, and what its sources render to."""

    name: str
    # As it was read when the context was opened.
    app: Application
    spec: Spec
    settings: Settings
    cluster: ResolvedCluster
    permissions: Permissions
    sources: Sources
    repositories: Callable[[], Sequence[Manifest]]
    control_secret: Callable[[str], Manifest | None]
    capabilities: AppCapabilities
    has_namespace: Callable[[ObjectKey], bool]
    _earlier: list[tuple[Sourced, DesiredState]] = field(default_factory=list, init=False)

    def closed_window(self, now: float, *, manual: bool, running_since: float | None = None) -> Closed | None:
        """The sync window that blocks a sync now, if any. `running_since` is the start of one that was let begin."""
        project, bare_name = self.permissions.project, self.name.rpartition("_")[2]
        destination, aliases = self.spec.destination, (self.cluster.name, self.cluster.server)
        windows = [each for each in project.spec.sync_windows if each.applies_to(bare_name, destination, aliases)]
        return closed(windows, project.name, now, manual=manual, running_since=running_since)

    def is_excluded(self, group: str, kind: str) -> bool:
        """Whether `argocd-cm` keeps this kind from being watched, applied or pruned on the app's cluster."""
        return self.settings.exclusions.excludes(group, kind, self.cluster.server)

    def off_limits(self, key: ObjectKey) -> str:
        """Why the app must leave this object alone, or ""."""
        return "its kind is excluded" if self.is_excluded(key.group, key.kind) else self.permissions.forbids(key)

    def family(self) -> Family:
        """A fresh look at what the app's objects have made."""
        return Family(
            self.cluster.api,
            self.spec.destination.namespace,
            lambda key: self.is_excluded(key.group, key.kind) or bool(self.cluster.out_of_reach(key)),
        )

    @cached_property
    def options(self) -> dict[str, str]:
        return parse_options(self.spec.sync_policy.sync_options)

    @property
    def heals(self) -> bool:
        return bool(self.spec.automated and self.spec.automated.self_heal) or self.options.get("SelfHeal") == "true"

    @cached_property
    def render_context(self) -> RenderContext:
        return RenderContext(
            app_name=self.name,
            project=self.spec.project,
            namespace=self.spec.destination.namespace,
            settings=self.settings,
            capabilities=self.capabilities.ask,
            repositories=self.repositories,
            permits_repo=self.permissions.permits_repo,
            sops_keys=self.permissions.project.sops_keys,
            control_secret=self.control_secret,
            secret_options=secret_options(self.app.raw),
            had_no_plugin=had_no_plugin(self.app),
        )

    @property
    def namespace_metadata(self) -> NamespaceMetadata | None:
        creates = self.options.get("CreateNamespace") == "true"
        return self.spec.sync_policy.managed_namespace_metadata if creates else None

    @property
    def placement(self) -> Placement:
        return Placement(
            app=self.name,
            server=self.cluster.server,
            namespace=self.spec.destination.namespace,
            tracking=self.settings.tracking,
            is_namespaced=self._is_namespaced,
            is_excluded=self.is_excluded,
            namespace_metadata=digest(self.namespace_metadata.dump()) if self.namespace_metadata else "",
        )

    def resolve(self, sources: Sequence[Source], not_before: float) -> list[Resolved]:
        self.permissions.require_sources(sources)
        return [self.sources.resolve(source, self.render_context, not_before=not_before) for source in sources]

    def render(self, sources: Sequence[Source], revisions: Sequence[str], *, fresh: bool = False) -> DesiredState:
        """Raises InvalidSpec if the project forbids a source, an object or a hook."""
        self.permissions.require_sources(sources)
        rendered = self.sources.render(sources, revisions, self.render_context, fresh=fresh)
        if lacks_a_plugin(self.app, sources, rendered.source_types) and not self._predates_plugin(sources, revisions):
            raise plugin_is_missing(self.app)
        desired = prepare(
            rendered.objects,
            rendered.volatile,
            self.placement,
            sources=sources,
            revisions=revisions,
            source_types=rendered.source_types,
            notes=rendered.notes,
            shapes=rendered.shapes,
            floats=rendered.floats,
        )
        if self.capabilities.were_outdated(desired.objects):
            return self.render(sources, revisions, fresh=fresh)
        self.permissions.require_desired(desired)
        return desired

    def render_earlier(self, state: Sourced) -> DesiredState:
        """A state that was deployed. Several steps ask for it, and the first renders it."""
        for known, desired in self._earlier:
            if (known.all_revisions, known.all_sources) == (state.all_revisions, state.all_sources):
                return desired
        self._earlier.append((state, desired := self.render(state.all_sources, state.all_revisions)))
        return desired

    def render_latest(self, sources: Sequence[Source], not_before: float) -> DesiredState:
        return self.render(sources, [resolved.revision for resolved in self.resolve(sources, not_before)])

    def commit_of(self, state: Sourced) -> Commit | None:
        """Of its first Git source. It makes no request, so it is None where this worker has not fetched the commit."""
        pinned = zip(state.all_sources, state.all_revisions, strict=False)
        return next(filter(None, (self.sources.describe(*each, self.render_context) for each in pinned)), None)

    def handling(self, wanted: DesiredObject, options: Mapping[str, str] | None = None) -> Handling:
        """How an object is compared and healed. `options` are an operation's, where they replace the app's."""
        chosen = {**(self.options if options is None else options), **wanted.options}
        tracking = self.settings.tracking
        return Handling(
            ignore=rules_for(wanted.key, (*self.spec.ignore_differences, *self.settings.ignore_rules)),
            volatile=wanted.volatile,
            shapes=wanted.shapes,
            server_side=chosen.get("ServerSideApply") == "true",
            validate=chosen.get("Validate") != "false",
            strict=chosen.get("StrictDrift") == "true",
            masked_annotations=self.settings.masked_annotations,
            tracking_label=tracking.label_key if tracking.method != "label" else "",
        )

    def _predates_plugin(self, sources: Sequence[Source], revisions: Sequence[str]) -> bool:
        """Whether it is a state to roll back to, of an app whose plugin is installed and claims the latest."""
        status, state = self.app.status, (tuple(sources), tuple(revisions))
        if not (status.sync and status.sync.compared_to):
            return False
        if all((entry.all_sources, entry.all_revisions) != state for entry in status.history):
            return False
        compared = status.sync.compared_to.all_sources
        latest = self.sources.render(compared, status.sync.all_revisions, self.render_context)
        return not lacks_a_plugin(self.app, compared, latest.source_types)

    def _is_namespaced(self, group: str, kind: str) -> bool | None:
        resource = self.cluster.api.resource(group, kind)
        return resource.namespaced if resource else None


class AppContexts:
    """Opens scopes. One serves a whole process, and needs no Redis."""

    def __init__(self, config: Config, control: Cluster) -> None:
        self.installation = Installation(control, config.namespace, config.application_namespaces)
        self.destinations = Destinations(self.installation)
        self.identities = ClusterIdentities()
        self._namespaces = KnownNamespaces()
        self.untracked = UntrackedObjects(self.installation)
        self.sources = Sources(config.cache_dir, allow_file_repos=config.allow_file_repos)
        self.libraries = Libraries(self.sources, partial(self.installation.repositories, 0))

    def open(self, app: Application, not_before: float, spec: Spec | None = None) -> AppContext:
        """Raises InvalidSpec for an app that must not be reconciled as it stands."""
        spec = spec or app.spec
        cluster = self.destinations.resolve(spec.destination, not_before)
        settings = self.installation.settings(not_before)
        project = self.installation.rules(spec.project, not_before)
        home = app.key.namespace
        if home != self.installation.namespace and not project.admits_apps_from(home):
            raise InvalidSpec(f"project {project.name} does not list namespace {home} in sourceNamespaces")
        permissions = Permissions(
            project=project,
            cluster=cluster,
            namespace=spec.destination.namespace,
            own_repositories=partial(self.installation.repositories_of, project.name, not_before),
        )
        permissions.require_no_impersonation(settings)
        # An app that is being deleted has no source. It may go, leaving behind whatever it may not touch.
        if spec.all_sources:
            permissions.require_destination()
            permissions.require_sources(spec.all_sources)
        return AppContext(
            name=app.name,
            app=app,
            spec=spec,
            settings=self.libraries.added_to(settings),
            cluster=cluster,
            permissions=permissions,
            sources=self.sources,
            capabilities=AppCapabilities(cluster.api, app),
            repositories=partial(self.installation.repositories, not_before),
            control_secret=self.installation.secret,
            has_namespace=partial(self._namespaces.exists, cluster.api, not_before),
        )
