"""`reconciler notifications`."""

from reconciler.cli.output import Format, Output, note, show
from reconciler.cli.tables import table


def notifications(output: Output = Format.TEXT) -> None:
    """List recent notifications and whether each was delivered."""
    from reconciler.config import Config
    from reconciler.store.connection import reaching
    from reconciler.store.deliveries import Deliveries
    from reconciler.store.store import Store

    store = Store(Config.from_env().redis_url)
    with reaching(store.url):
        sent = Deliveries(store.redis).recent()
    rows = ((each.at, each.app, each.event, each.receiver, each.state, each.problem) for each in sent)
    headings = ("WHEN", "APP", "EVENT", "RECEIVER", "STATE", "PROBLEM")
    show(output, [each.to_json() for each in sent], lambda: table(headings, rows))
    if not sent:
        note("No notification has been sent lately.")
