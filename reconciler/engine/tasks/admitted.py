"""The step between reading an Application and reconciling it: may this task touch the app's cluster, here and now?"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import structlog
from pydantic import ValidationError

from reconciler import metrics
from reconciler.engine.breakers.admission import no_worker
from reconciler.engine.context.destinations import Pin
from reconciler.engine.notify.answers import cancel_all
from reconciler.engine.services import Services
from reconciler.errors import InputError, LeaseLost
from reconciler.fan_out import widened
from reconciler.model.application import SKIP_RECONCILE, Application
from reconciler.model.clusters import Registration
from reconciler.model.describe import summarize
from reconciler.model.redact import redact
from reconciler.model.spec import Destination
from reconciler.store.broker import Lane
from reconciler.store.leases import Outcome, Triggers, Wake
from reconciler.waits import WAITS, Postponed


@dataclass(frozen=True)
class PutBack:
    """The lock is released already, and the app will be queued again with all that was asked of it."""

    text: str


def run_if_admitted(
    services: Services, triggers: Triggers, app: Application, reconcile: Callable[[], Outcome]
) -> Outcome | PutBack:
    if (found := _locate(services, triggers, app)) is None:
        return reconcile()  # It finds the same fault, and reports it on the app.
    (cluster, pin), isolation = found, services.isolation
    structlog.contextvars.bind_contextvars(cluster=cluster.name)
    if pin is None:
        return skipped(triggers, app, f" on the Secret of cluster {cluster.name}", (cluster.name, cluster.server))
    verdict = isolation.admit(triggers, cluster)
    if verdict.kind == "lost":
        raise LeaseLost(f"stopped: the lock on {triggers.app} was lost")
    if verdict.kind == "parked":
        return PutBack(f"waiting for its turn on cluster {cluster.name}")
    if verdict.kind == "rerouted":
        return PutBack(f"passed on to {f'pool {cluster.pool}' if cluster.pool else 'the workers of no pool'}")
    if verdict.kind != "admitted":
        with services.contexts.destinations.pinned(replace(pin, refusal=verdict.reason or no_worker(cluster))):
            return _refused(reconcile(), cluster)
    started = time.monotonic()
    try:
        with (
            services.contexts.destinations.pinned(pin),
            isolation.guard_of(cluster).running_task(),
            WAITS.seated(isolation.seat(triggers, cluster)),
            widened(lambda: isolation.calls_at_once(cluster)),
        ):
            return reconcile()
    except Postponed as postponed:
        return Outcome(text=str(postponed), wake=Wake(postponed.seconds, triggers.reason))
    finally:
        seconds = time.monotonic() - started
        metrics.RECONCILE_SECONDS.labels(cluster.name).observe(seconds)
        metrics.APP_RECONCILE.labels(app.key.namespace, redact(cluster.server)).observe(seconds)


def skipped(triggers: Triggers, app: Application, where: str = "", cluster: tuple[str, str] | None = None) -> Outcome:
    message = f"not reconciled, because of the annotation {SKIP_RECONCILE}{where}"
    answers = cancel_all(triggers.app, triggers.requests, "Error", message, 1)
    summary = summarize(app, reason=message, cluster=cluster).changed(skipped=True)
    return Outcome(text=message, summary=summary, answers=answers)


def _locate(services: Services, triggers: Triggers, app: Application) -> tuple[Registration, Pin | None] | None:
    """None if the app has no usable cluster. A paused cluster gets no pin."""
    destinations, not_before = services.contexts.destinations, triggers.local_time(triggers.noted_at)
    as_of = services.secrets_as_of(not_before, is_poll=triggers.lane == Lane.POLLS and not triggers.requests)
    for moment in dict.fromkeys((as_of, not_before)):
        with suppress(InputError, ValidationError):
            destination = Destination.model_validate((app.raw.get("spec") or {}).get("destination") or {})
            cluster = destinations.find(destination, moment)
            return cluster, None if cluster.paused else Pin(destination, destinations.open(cluster, not_before))
    return None


def _refused(outcome: Outcome, cluster: Registration) -> Outcome:
    """The app is requeued when its cluster is back, so only a sync or a deletion needs a timer."""
    if summary := outcome.summary:
        outcome.summary = summary.changed(cluster=cluster.name, server=cluster.server)
        if not (summary.deleting or (summary.operation and not summary.operation.finished_at)):
            outcome.wake = outcome.wake if outcome.wake and outcome.wake.seconds == 0 else None
    return outcome
