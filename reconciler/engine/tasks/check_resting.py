"""The task that vouches for many apps at rest. Whatever it cannot vouch for, it hands to a reconcile."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from pydantic import ValidationError

from reconciler import metrics
from reconciler.engine.context.basis import basis_of
from reconciler.engine.failures import APP_ERRORS
from reconciler.engine.notify.answers import success
from reconciler.engine.services import Services
from reconciler.fan_out import within
from reconciler.model.polling import polling
from reconciler.model.reports import AppSummary
from reconciler.model.rest import Grounds, Rest
from reconciler.model.times import format_time
from reconciler.sources.context import RenderContext
from reconciler.store.connection import REDIS_ERRORS, explain
from reconciler.store.resting import Claimed, RestingApps, RestingBatch, Unchanged

# A repository that takes longer holds up the others in its batch. Its apps get reconciles, which know how to wait.
PATIENCE_SECONDS = 3.0
# Listing an Application costs the control cluster about a fifth of what reading it alone does.
LISTED_PER_READ = 5


def check_resting(services: Services, queue: str) -> str:
    """Returns the outcome in words."""
    resting, unchanged = RestingApps(services.store.queueing, queue), {}
    try:
        if not (batch := resting.claim()).apps:
            return "already done"
        try:
            with suppress(*APP_ERRORS):
                unchanged = _unchanged(services, batch)
        finally:
            stayed = resting.settle(batch, unchanged)
    except REDIS_ERRORS as error:
        return f"stopped: Redis is unreachable ({explain(error)})"
    metrics.VOUCHED.inc(stayed)
    others = len(batch.apps) - stayed
    return f"{stayed} unchanged" + (f", {others} handed to a reconcile" if others else "")


def _unchanged(services: Services, batch: RestingBatch) -> dict[str, Unchanged]:
    known: dict[str, tuple[Rest, AppSummary]] = {}
    for each in batch.apps:
        with suppress(ValidationError):
            rest, summary = Rest.model_validate_json(each.rest), AppSummary.model_validate_json(each.summary)
            if batch.began_at < rest.until and all(one.action == "refresh" and not one.hard for one in each.requests):
                known[each.app] = rest, summary
    sharing: dict[Grounds, list[Claimed]] = defaultdict(list)
    for each in batch.apps:
        if each.app in known:
            sharing[known[each.app][0].grounds].append(each)
    verdicts = within(PATIENCE_SECONDS, [partial(_hold, services, *group, batch) for group in sharing.items()])
    left = [each for apps, holds in zip(sharing.values(), verdicts, strict=True) if holds for each in apps]
    versions, checked_at, found = _versions(services, left, batch), format_time(batch.began_at), {}
    for each in left:
        rest, summary = known[each.app]
        if versions.get(each.app) == rest.version:
            answers = [(request, success(request, summary)) for request in each.requests]
            found[each.app] = Unchanged(rest.objects, summary.changed(checked_at=checked_at), answers)
    return found


def _hold(services: Services, grounds: Grounds, apps: Sequence[Claimed], batch: RestingBatch) -> bool:
    contexts, installation = services.contexts, services.installation
    not_before, is_poll = _noted_at(apps, batch), not any(each.requests for each in apps)
    with suppress(*APP_ERRORS, *REDIS_ERRORS):
        registration = contexts.destinations.find(
            grounds.destination, services.secrets_as_of(not_before, is_poll=is_poll)
        )
        if registration.pool != services.pool or services.isolation.breakers.reason(registration):
            return False
        cluster, repositories = (
            contexts.destinations.open(registration, not_before),
            installation.repositories(not_before),
        )
        settings = contexts.libraries.added_to(installation.settings(not_before))
        capabilities = cluster.api.capabilities() if grounds.asks_capabilities else None
        project = installation.rules(grounds.project, not_before)
        if basis_of(settings, project, cluster, repositories, capabilities) != grounds.basis:
            return False
        context = RenderContext(
            app_name="", project=project.name, namespace="", settings=settings, repositories=lambda: repositories
        )
        asked_at = max(each.asked_at or float(each.noted_at) for each in apps) + batch.clock_offset
        slack = polling(settings).lookup_slack
        return grounds.revisions == tuple(
            contexts.sources.resolve(source, context, not_before=asked_at - slack(source, is_poll=is_poll)).revision
            for source in grounds.sources
        )
    return False


def _versions(services: Services, apps: Sequence[Claimed], batch: RestingBatch) -> Mapping[str, str]:
    """A poll takes beat's word. Whoever asks for a refresh may have edited the Application a moment ago."""
    is_current = services.store.schedule.is_seeded()
    versions = {each.app: each.version for each in apps if is_current and not each.requests}
    if not (asked := [each for each in apps if each.app not in versions]):
        return versions
    not_before, shared = _noted_at(asked, batch), services.application_versions
    is_listed = shared.latest is not None and shared.latest[0] >= not_before
    if is_listed or batch.waiting * len(asked) / len(batch.apps) * LISTED_PER_READ >= batch.fleet:
        return {**shared.get(not_before)[1], **versions}
    read = filter(None, (services.installation.application(each.app) for each in asked))
    return versions | {app.name: app.version for app in read}


def _noted_at(apps: Sequence[Claimed], batch: RestingBatch) -> float:
    return max(float(each.noted_at) for each in apps) + batch.clock_offset
