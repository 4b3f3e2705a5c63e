"""Finds the revisions that an app's spec means now, asking its repositories only when something calls for it."""

from dataclasses import dataclass

from reconciler.engine.compare.followers import wake_followers
from reconciler.engine.context.app_context import AppContext
from reconciler.model.application import REFRESH, Application
from reconciler.model.comparison_cache import ComparisonCache
from reconciler.model.polling import polling
from reconciler.model.promotion import promotion_of
from reconciler.model.times import parse_time
from reconciler.store.leases import Triggers
from reconciler.store.store import Store


@dataclass(frozen=True)
class ResolvedRevisions:
    """The revision of each source, and how fresh the lookups behind them are."""

    revisions: tuple[str, ...]
    # By Redis's clock: when the oldest lookup behind them began.
    resolved_at: float
    # By our own clock; 0 if no lookup was needed.
    newest_lookup: float = 0


def resolve_target(
    app: Application, context: AppContext, triggers: Triggers, cache: ComparisonCache, store: Store
) -> ResolvedRevisions:
    if (promotion := promotion_of(app)) and promotion.revisions:
        return ResolvedRevisions(promotion.revisions, 0)
    sources, sync = context.spec.all_sources, app.status.sync
    same_sources = bool(sync and sync.compared_to and sync.compared_to.all_sources == sources)
    compared = sync.all_revisions if sync and same_sources else ()
    asked_at = max(triggers.asked_at, cache.retry_at if cache.retry_at <= triggers.began_at else 0)
    if REFRESH in app.annotations or app.written_operation is not None or not same_sources:
        asked_at = max(asked_at, triggers.noted_at)
    if len(compared) == len(sources) and asked_at <= cache.resolved_at > 0:
        return ResolvedRevisions(compared, cache.resolved_at)

    not_before = triggers.local_time(asked_at or triggers.noted_at)
    slack, is_poll = polling(context.settings).lookup_slack, triggers.reason == "poll" and same_sources
    found = [context.resolve([source], not_before - slack(source, is_poll=is_poll))[0] for source in sources]
    recorded_at = triggers.local_time(parse_time(app.status.reconciled_at) + 1)
    if compared and any(
        f.revision != old and f.looked_up_at < recorded_at for f, old in zip(found, compared, strict=False)
    ):
        # Another worker may have seen a newer commit than this worker's last lookup. Never go back on that.
        found = context.resolve(sources, triggers.local_time(triggers.began_at))
    for source, resolved, before in zip(sources, found, compared, strict=False):
        if resolved.revision != before:
            wake_followers(store, context, source, before, resolved)
    times = [resolved.looked_up_at for resolved in found]
    resolved_at = max(asked_at, min(min(times) - triggers.clock_offset, triggers.began_at))
    return ResolvedRevisions(tuple(resolved.revision for resolved in found), resolved_at, max(times))
