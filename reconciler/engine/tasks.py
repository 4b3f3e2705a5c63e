"""The reconcile task: take the app's lock, run one reconcile, and leave its outcome in Redis whatever happens."""

import random
from collections.abc import Callable

from reconciler import metrics
from reconciler.engine.admitted import PutBack, run_if_admitted, skipped
from reconciler.engine.answers import refuse_all
from reconciler.engine.failures import APP_ERRORS
from reconciler.engine.reconcile import Reconcile
from reconciler.engine.record import Superseded
from reconciler.engine.services import Services
from reconciler.errors import LeaseLost
from reconciler.model.application import is_skipped
from reconciler.model.memo import Memo
from reconciler.model.redact import safe_message
from reconciler.model.reports import NOT_FOUND, UNAVAILABLE
from reconciler.store.connection import REDIS_ERRORS, explain
from reconciler.store.leases import Outcome, Wake, Work

# A requested sync outlasts a control cluster that is away for this long.
SYNC_PATIENCE_SECONDS = 20.0

Progress = Callable[[str], None]


def reconcile_app(
    services: Services, app: str, progress: Progress, *, direct_reason: str = "", queued_at: str = ""
) -> str:
    """Returns the outcome in words. Only a fault of our own is raised."""
    try:
        work = services.leases.begin(app, direct_reason=direct_reason, queued_at=queued_at)
        if work == "busy":
            metrics.LOCK_BUSY.inc()
            return "another worker has it, and will go again"
        if isinstance(work, str):
            return "already done"
        metrics.LOCK_WAIT_SECONDS.observe(max(0.0, work.began_at - work.noted_at))
        try:
            return _locked(services, work, progress)
        finally:
            services.leases.abandon(work)
    except REDIS_ERRORS as error:
        return f"stopped: Redis is unreachable ({explain(error)})"
    except LeaseLost as error:
        return str(error)


def _locked(services: Services, work: Work, progress: Progress) -> str:
    try:
        outcome = _outcome(services, work, progress)
    except Superseded as error:
        outcome = Outcome(text=f"starting again: {error}", wake=Wake(0, "edited in mid-reconcile"))
    except APP_ERRORS as error:
        outcome = _unavailable(
            work, f"cannot read or write the Application: {safe_message(str(error))}", error.exit_code
        )
    except (LeaseLost, *REDIS_ERRORS):
        raise
    except Exception as error:
        # Its text might quote a manifest, so only its type goes to Redis.
        services.leases.finish(
            work, _unavailable(work, f"internal error ({type(error).__name__}); see the worker's log", 1)
        )
        raise
    if not isinstance(outcome, PutBack):
        services.leases.finish(work, outcome)
    return outcome.text


def _outcome(services: Services, work: Work, progress: Progress) -> Outcome | PutBack:
    app = services.installation.application(work.app)
    if app is None:
        if work.memo:
            services.store.followers.update(work.app, {}, before=Memo.model_validate_json(work.memo).follows)
        message = services.installation.not_found(work.app)
        return Outcome(text="gone", gone=True, answers=refuse_all(work.app, work.requests, NOT_FOUND, message, 2))
    if is_skipped(app.raw):
        return skipped(work, app)
    return run_if_admitted(services, work, app, lambda: Reconcile(services, work, app, progress).run())


def _unavailable(work: Work, message: str, exit_code: int) -> Outcome:
    """Scripts are told, since they must not hang. A sync that had begun is in the Application, and resumes."""
    told = [
        request
        for request in work.requests
        if request.action not in ("sync", "await") or abs(work.began_at - request.at) > SYNC_PATIENCE_SECONDS
    ]
    return Outcome(
        text=message,
        answers=refuse_all(work.app, told, UNAVAILABLE, message, exit_code),
        wake=Wake(random.uniform(5, 15) if len(told) == len(work.requests) else 2, "retrying after an error"),
    )
