"""One app with all that governs it: its settings, project and cluster."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from reconciler.cluster.api import Cluster
from reconciler.config import Config
from reconciler.diff.rules import Handling
from reconciler.engine.destinations import Destinations, ResolvedCluster
from reconciler.engine.installation import Installation
from reconciler.model.application import Application
from reconciler.model.ignore import rules_for
from reconciler.model.objects import Manifest, digest
from reconciler.model.project import require_unrestricted
from reconciler.model.settings import Settings
from reconciler.model.source import Source
from reconciler.model.spec import NamespaceMetadata, Spec, parse_options
from reconciler.model.windows import Closed
from reconciler.sources.context import RenderContext
from reconciler.sources.results import Resolved
from reconciler.sources.sources import Sources
from reconciler.sync.desired import Desired, Placement, Wanted, prepare


@dataclass(frozen=True, kw_only=True)
class Scope:
    name: str
    spec: Spec
    settings: Settings
    cluster: ResolvedCluster
    sources: Sources
    repositories: Callable[[], Sequence[Manifest]]

    def closed_window(self, now: float, *, manual: bool, running_since: float | None = None) -> Closed | None:
        """The sync window that blocks a sync now, if any. `running_since` is the start of one that was let begin."""
        return None

    def is_excluded(self, group: str, kind: str) -> bool:
        """Whether `argocd-cm` keeps this kind from being watched, applied or pruned on the app's cluster."""
        return False

    @cached_property
    def options(self) -> dict[str, str]:
        return parse_options(self.spec.sync_policy.sync_options)

    @cached_property
    def render_context(self) -> RenderContext:
        return RenderContext(
            app_name=self.name,
            project=self.spec.project,
            namespace=self.spec.destination.namespace,
            settings=self.settings,
            capabilities=self.cluster.api.capabilities,
            repositories=self.repositories,
        )

    @property
    def namespace_metadata(self) -> NamespaceMetadata | None:
        creates = self.options.get("CreateNamespace") == "true"
        return self.spec.sync_policy.managed_namespace_metadata if creates else None

    def resolve(self, sources: Sequence[Source], not_before: float) -> list[Resolved]:
        return [self.sources.resolve(source, self.render_context, not_before=not_before) for source in sources]

    def render(self, sources: Sequence[Source], revisions: Sequence[str], *, fresh: bool = False) -> Desired:
        rendered = self.sources.render(sources, revisions, self.render_context, fresh=fresh)
        placement = Placement(
            app=self.name,
            server=self.cluster.server,
            namespace=self.spec.destination.namespace,
            tracking=self.settings.tracking,
            is_namespaced=self._is_namespaced,
            namespace_metadata=digest(self.namespace_metadata.dump()) if self.namespace_metadata else "",
        )
        return prepare(
            rendered.objects,
            rendered.volatile,
            placement,
            sources=sources,
            revisions=revisions,
            source_types=rendered.source_types,
            notes=rendered.notes,
        )

    def render_latest(self, sources: Sequence[Source], not_before: float) -> Desired:
        return self.render(sources, [resolved.revision for resolved in self.resolve(sources, not_before)])

    def handling(self, wanted: Wanted, options: Mapping[str, str] | None = None) -> Handling:
        """How an object is compared and healed. `options` are an operation's, where they replace the app's."""
        chosen = {**(self.options if options is None else options), **wanted.options}
        tracking = self.settings.tracking
        return Handling(
            ignore=rules_for(wanted.key, (*self.spec.ignore_differences, *self.settings.ignore_rules)),
            volatile=wanted.volatile,
            validate=chosen.get("Validate") != "false",
            strict=chosen.get("StrictDrift") == "true",
            masked_annotations=self.settings.masked_annotations,
            tracking_label=tracking.label_key if tracking.method != "label" else "",
        )

    def _is_namespaced(self, group: str, kind: str) -> bool | None:
        resource = self.cluster.api.resource(group, kind)
        return resource.namespaced if resource else None


class Scopes:
    """Opens scopes. One serves a whole process, and needs no Redis."""

    def __init__(self, config: Config, control: Cluster) -> None:
        self.installation = Installation(control, config.namespace, config.application_namespaces)
        self.destinations = Destinations(self.installation)
        self.sources = Sources(config.cache_dir, allow_file_repos=config.allow_file_repos)

    def open(self, app: Application, not_before: float, spec: Spec | None = None) -> Scope:
        """Raises InvalidSpec for an app that must not be reconciled as it stands."""
        spec = spec or app.spec
        cluster = self.destinations.resolve(spec.destination, not_before)
        require_unrestricted(self.installation.project(spec.project, not_before))
        settings = self.installation.settings(not_before)
        return Scope(
            name=app.name,
            spec=spec,
            settings=settings,
            cluster=cluster,
            sources=self.sources,
            repositories=partial(self.installation.repositories, not_before),
        )
