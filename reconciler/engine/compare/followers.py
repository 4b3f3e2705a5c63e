"""Which refs an app follows, and how the first app to see one move tells the rest: those that it changes come first."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from reconciler.engine.context.app_context import AppContext
from reconciler.engine.failures import APP_ERRORS
from reconciler.errors import SourceError
from reconciler.model.set_reports import QUEUE_PREFIX
from reconciler.model.source import Source
from reconciler.model.urls import repository_identity
from reconciler.sources.files import Files
from reconciler.sources.origins import is_git
from reconciler.sources.results import Resolved
from reconciler.store.broker import Lane
from reconciler.store.queueing import LULL_SECONDS, MOST_URGENT_REFRESHES, Trigger
from reconciler.store.store import Store


def follows(sources: tuple[Source, ...]) -> dict[str, tuple[str, ...]]:
    found: dict[str, tuple[str, ...]] = {}
    for source in sources:
        repository = repository_identity(source.repo_url)
        found[repository] = (*found.get(repository, ()), _target(source))
    return found


def wake_followers(store: Store, context: AppContext, source: Source, before: str, resolved: Resolved) -> None:
    repository, target = repository_identity(source.repo_url), _target(source)
    if not store.followers.first_to_see(repository, target, resolved.revision, resolved.looked_up_at):
        return
    following = store.followers.of(repository).items()
    others = [name for name, targets in following if target in targets and name != context.name]
    if len(others) <= MOST_URGENT_REFRESHES:
        store.queueing.trigger(others, Trigger("new commit", Lane.POLLS, ref_age=_age(resolved)))
        return
    # Only this app is told the news, so all are told before it reads any commit, which may put it aside.
    store.queueing.defer(others, ref_age=_age(resolved))
    changed = _changed(store, context, source, others, before, resolved.revision)
    changed |= {name for name in others if name.startswith(QUEUE_PREFIX)}  # A set has no folder to go by.
    if len(changed) > MOST_URGENT_REFRESHES:  # Among the events, so many would hold up every heal.
        store.queueing.defer(changed, ref_age=_age(resolved), head_start=LULL_SECONDS)
    else:
        store.queueing.trigger(changed, Trigger("new commit", ref_age=_age(resolved)))


def _age(lookup: Resolved) -> float:
    """Old enough to let the lookup that saw the move serve every follower."""
    return max(0.0, time.time() - lookup.looked_up_at) + 0.05


def _target(source: Source) -> str:
    return f"{source.chart}@{source.target_revision}" if source.chart else source.target_revision or "HEAD"


def _changed(store: Store, context: AppContext, source: Source, apps: Sequence[str], old: str, new: str) -> set[str]:
    """Those with a folder that differs. It sets only the order, since an app may read files outside its folder."""
    if is_git(source):
        paths = store.summaries.paths_in(repository_identity(source.repo_url), apps)
        look = partial(_contents, {path for each in paths.values() for path in each})
        with suppress(*APP_ERRORS):
            was, now = (context.sources.read(source, commit, context.render_context, look) for commit in (old, new))
            return {app for app, each in paths.items() if any(was.get(path) != now.get(path) for path in each)}
    return set()


def _contents(paths: set[str], files: Files) -> Mapping[str, str]:
    found = {}
    for path in paths:
        with suppress(SourceError):  # That app will report it.
            if entry := files.find(path):
                found[path] = entry[1].id
    return found
