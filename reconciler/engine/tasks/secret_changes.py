"""After beat has seen a cluster or repository Secret change, finds the apps concerned and requeues them."""

import time
from collections.abc import Sequence

from reconciler.engine.services import Services
from reconciler.model.clusters import secret_version
from reconciler.model.reports import AppSummary
from reconciler.model.secret_data import secret_text
from reconciler.model.spec import IN_CLUSTER_NAME, IN_CLUSTER_SERVER, Destination
from reconciler.model.urls import repository_identity
from reconciler.model.verdicts import SyncState
from reconciler.store.broker import Lane
from reconciler.store.directory import SecretEntry, registry_of
from reconciler.store.queueing import Trigger


def follow_up(services: Services) -> None:
    directory, queueing = services.directory, services.store.queueing
    if services.route.is_aside or (count := directory.claim()) is None:
        return
    before, after = directory.entries(), _read(services)
    changed = {secret for secret in before.keys() | after.keys() if before.get(secret) != after.get(secret)}
    entries = [entry for secret in changed for entry in (before.get(secret), after.get(secret)) if entry]
    apps = services.store.summaries.all() if changed else []
    if not directory.is_written():  # In an empty Redis every Secret looks new, and beat queues every app anyway.
        apps = [app for app in apps if app.sync == SyncState.UNKNOWN]

    moved, registry = on_clusters(apps, entries), registry_of(after)
    services.pools.assign({app.name: registry.pool_of(_destination(app)) for app in moved})
    for secret in changed:
        services.isolation.breakers.close_outdated(secret, after[secret].version if secret in after else "", queueing)
    # Not as polls, which make do with a reading of the Secrets that is a little old.
    queueing.trigger((app.name for app in moved), Trigger("its cluster's Secret changed", Lane.EVENTS))
    fetching = (app.name for app in using_repositories(apps, entries))
    queueing.trigger(fetching, Trigger("a repository Secret changed", Lane.POLLS, ref_age=0))
    directory.write(after, count)


def on_clusters(apps: Sequence[AppSummary], entries: Sequence[SecretEntry]) -> list[AppSummary]:
    words = {word for entry in entries for word in (entry.name, entry.server) if word}
    words |= {IN_CLUSTER_NAME} if IN_CLUSTER_SERVER in words else set()
    return [app for app in apps if app.cluster in words or app.server in words]


def using_repositories(apps: Sequence[AppSummary], entries: Sequence[SecretEntry]) -> list[AppSummary]:
    """Any Unknown app too: what it lacks may be a chart's dependency or a remote base, which its spec does not name."""
    prefixes = tuple(entry.repository for entry in entries if entry.repository is not None)
    return [
        app
        for app in (apps if prefixes else ())
        if app.sync == SyncState.UNKNOWN
        or any(repository_identity(source.repo_url).startswith(prefixes) for source in app.sources)
    ]


def _destination(app: AppSummary) -> Destination:
    return Destination(server=app.server) if app.cluster == app.server else Destination(name=app.cluster)


def _read(services: Services) -> dict[str, SecretEntry]:
    now = time.time()
    entries = {
        each.secret: SecretEntry(
            version=each.version, name=each.name, server=each.server, pool=each.pool, problem=each.problem
        )
        for each in services.contexts.destinations.registry(now).clusters
        if each.secret
    }
    for secret in services.installation.repositories(now):
        if secret["kind"] == "Secret":
            place = repository_identity(secret_text(secret, "url")).partition("?")[0]
            entries[secret["metadata"]["name"]] = SecretEntry(version=secret_version(secret), repository=place)
    return entries
