"""What beat makes of one Application: whether it is news, how urgent, and when its first poll is due."""

import random

from reconciler.model.application import REFRESH, REFRESH_TIMESTAMP, REQUEST_PREFIX, Application
from reconciler.model.describe import summarize
from reconciler.model.objects import digest
from reconciler.model.polling import Polling
from reconciler.store.broker import Lane
from reconciler.store.queueing import Trigger
from reconciler.store.schedule import Sighting


def news_in(app: Application) -> tuple[str, str]:
    """Digests of what people have set, and of what they are asking for. Our own writes change neither."""
    if not app.demands:
        return app.intent, ""
    asking = {
        k: v for k, v in app.annotations.items() if k in (REFRESH, REFRESH_TIMESTAMP) or k.startswith(REQUEST_PREFIX)
    }
    return app.intent, digest([app.demands, asking, app.written_operation])


def sighting(app: Application, polling: Polling, *, listed: bool, is_known: bool = False) -> Sighting:
    """An app that `is_known` has a summary already, and making one is most of the cost."""
    intent, demands = news_in(app)
    is_new = not app.raw.get("status")
    reason = ", ".join(app.demands) or ("deleted" if app.deleted_at else "edited")
    # A restart or a wiped Redis makes every app look new at once. They must not crowd out real events.
    routine = listed and not is_new and not app.deleted_at
    lane = Lane.REQUESTS if demands else Lane.POLLS if routine else Lane.EVENTS
    return Sighting(
        app=app.name,
        version=app.version,
        intent=intent,
        demands=demands,
        listed=listed,
        first_poll=polling.interval + random.uniform(0, polling.jitter),
        trigger=Trigger(reason, lane, ref_age=0, hard=app.annotations.get(REFRESH) == "hard"),
        first_reason=reason if demands or app.deleted_at else "new" if is_new else "beat started",
        summary=None if is_known else summarize(app),
    )
