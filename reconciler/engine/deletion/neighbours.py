"""What one other app wants, by its status and by its sources as they are now."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import orjson
from pydantic import ValidationError

from reconciler.diff.secret_fields import SECRET_FIELDS
from reconciler.engine.context.app_context import AppContext, AppContexts
from reconciler.engine.failures import APP_ERRORS
from reconciler.errors import InputError
from reconciler.model.application import STATE_ANNOTATION, Application
from reconciler.model.objects import ObjectKey
from reconciler.model.promotion import PROMOTION
from reconciler.model.redact import safe_message
from reconciler.model.saved_state import ClusterRecord
from reconciler.model.spec import Destination
from reconciler.model.unknown import Unknown
from reconciler.model.urls import repository_identity
from reconciler.model.verdicts import SyncState
from reconciler.sources.files import join


@dataclass(frozen=True, slots=True, kw_only=True)
class Neighbour:
    """The little that is kept of each Application, so that ten thousand fit in memory."""

    name: str
    key: ObjectKey
    version: str
    project: str
    destination: Destination
    cluster: ClusterRecord | None
    repositories: frozenset[str]
    # The uids of the sets that own it.
    owners: tuple[str, ...]
    being_deleted: bool
    # What its status lists as wanted, and at which revisions; none if its last comparison failed or is outdated.
    listed: tuple[ObjectKey, ...]
    revisions: tuple[str, ...]
    # Its spec has not been compared yet, so its status says nothing of it.
    is_new: bool
    packed: bytes

    @classmethod
    def of(cls, app: Application) -> "Neighbour":
        spec, status = app.raw.get("spec") or {}, app.raw.get("status") or {}
        revisions: tuple[str, ...] = ()
        is_new, destination = False, Destination()
        with suppress(InputError, ValidationError):  # An app that cannot be read deploys nothing new.
            destination = Destination.model_validate(spec.get("destination") or {})
            sync, now = app.status.sync, (app.spec.all_sources, destination)
            is_new = not sync or bool((to := sync.compared_to) and (to.all_sources, to.destination) != now)
            revisions = sync.all_revisions if sync and not is_new and sync.status != SyncState.UNKNOWN else ()
        needed = (STATE_ANNOTATION, PROMOTION, SECRET_FIELDS)
        kept = {name: app.annotations[name] for name in needed if name in app.annotations}
        metadata = {"name": app.key.name, "namespace": app.key.namespace, "annotations": kept}
        return cls(
            name=app.name,
            key=app.key,
            version=app.version,
            project=str(spec.get("project") or "default"),
            destination=destination,
            cluster=app.saved.cluster,
            repositories=app.repositories,
            owners=tuple(each.get("uid", "") for each in app.raw["metadata"].get("ownerReferences") or ()),
            being_deleted=bool(app.deleted_at),
            listed=tuple(
                ObjectKey(*(entry.get(part, "") for part in ObjectKey._fields))
                for entry in status.get("resources") or ()
                if not entry.get("requiresPruning") and not entry.get("hook")
            ),
            revisions=revisions,
            is_new=is_new,
            packed=orjson.dumps({"metadata": metadata, "spec": spec}),
        )

    @property
    def namespaces(self) -> set[str]:
        return {self.destination.namespace, *(key.namespace for key in self.listed)} - {""}


@dataclass(frozen=True)
class Wishes:
    """What an app wants now, and what it still has deployed from an earlier revision."""

    wanted: Collection[ObjectKey]
    deployed: Collection[ObjectKey] = ()
    # It is about to sync by itself, and will then give up what it no longer wants.
    catching_up: bool = False


def wishes_of(other: Neighbour, contexts: AppContexts, not_before: float) -> Wishes | Unknown:
    """A commit that moves an object to an app may not have reached its status yet, so its sources are asked."""
    app = Application(orjson.loads(other.packed), contexts.installation.namespace)
    try:
        context = contexts.open(app, not_before)
        sources, deployed = context.spec.all_sources, app.saved.deployed
        revisions = tuple(resolved.revision for resolved in context.resolve(sources, not_before))
        wanted = other.listed if revisions == other.revisions else context.render(sources, revisions).objects.keys()
        held_back = app.saved.held or app.saved.failure or PROMOTION in app.annotations
        if context.spec.automated and not held_back:
            return Wishes(wanted, other.listed, catching_up=True)
        if deployed and deployed.all_revisions != other.revisions:
            with suppress(InputError):  # A revision that no longer renders can be neither healed to nor synced.
                old = context.render(deployed.all_sources, deployed.all_revisions)
                return Wishes(wanted, {*other.listed, *old.objects})
        return Wishes(wanted, other.listed)
    except APP_ERRORS as error:
        return Unknown(
            f"{other.name} may want it, and must first be mended or deleted: {safe_message(str(error), 200)}"
        )


def may_reach(
    other: Neighbour, namespace: str, repositories: Collection[str], contexts: AppContexts, not_before: float
) -> bool | Unknown:
    """Whether a commit to these repositories can have given a broken app an object in a namespace that is new to it.

    It must then name that namespace: in its spec, in its folder, or in a file that it takes from elsewhere. Any app may
    have been given a cluster-scoped object, whose `namespace` is "".
    """
    app = Application(orjson.loads(other.packed), contexts.installation.namespace)
    if namespace and namespace.encode() in orjson.dumps(app.raw["spec"]):
        return True
    try:
        context = contexts.open(app, not_before)
        return _files_mention(context, namespace, repositories, not_before)
    except InputError:
        return False  # It deploys nothing until its spec is mended.
    except APP_ERRORS as error:
        return Unknown(str(error))


def _files_mention(context: AppContext, namespace: str, repositories: Collection[str], not_before: float) -> bool:
    shared = [source for source in context.spec.all_sources if repository_identity(source.repo_url) in repositories]
    revisions = [resolved.revision for resolved in context.resolve(shared, not_before)]
    # A value file is relative to its chart, or with a leading `/` or `$name/` to the root of a repository.
    value_files = [
        name.partition("/")[2] if name.startswith("$") else join(source.path, name)
        for source in context.spec.all_sources
        for name in (source.helm.value_files if source.helm else ())
    ]
    return any(
        context.sources.may_mention(
            source,
            revision,
            context.render_context,
            [*([source.path] if source.path or not source.ref else []), *value_files],
            namespace,
        )
        for source, revision in zip(shared, revisions, strict=True)
    )
