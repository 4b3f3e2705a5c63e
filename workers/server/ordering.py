"""Accepts orders that the caller has the rights to, and follows them to their results."""

from collections.abc import Mapping, Sequence

from reconciler.client import calls, orders
from reconciler.client.direct.sender import RedisInbox
from reconciler.client.orders import Order, Receipt
from reconciler.client.patience import Patience
from reconciler.client.pending import failed_with, unanswered
from reconciler.errors import InputError, PermissionDenied, ReconcilerError
from reconciler.model import rights
from reconciler.model.error_reports import ErrorReport
from reconciler.model.objects import digest
from reconciler.model.reports import Result
from reconciler.model.requests import app_name
from reconciler.store.connection import reaching
from reconciler.store.receipts import Accepted, StoredReceipt
from workers.server.visit import Visit


def needed_for(order: Order) -> list[rights.Right]:
    """Besides `get`. Those of an action depend on the objects that it is for."""
    match order:
        case orders.Sync():
            return [rights.SYNC, *[rights.OVERRIDE] * bool(order.revisions), *[rights.APPROVE] * order.yes]
        case orders.Rollback():
            return [rights.ROLLBACK, *[rights.APPROVE] * order.yes]
        case orders.Terminate():
            return [rights.SYNC]
        case orders.Pause():
            return [rights.PAUSE]
        case orders.Resume():
            return [*[rights.PAUSE] * (order.pause or not order.hold), *[rights.ROLLBACK] * order.hold]
        case orders.Approve():
            return [rights.APPROVE]
        case orders.Refresh() | orders.Act():
            return []


class Submission:
    """The orders that one caller has sent under one key. Another caller's key never leads to them."""

    def __init__(self, visit: Visit, key: str) -> None:
        self._visit = visit
        self._key = key
        self._store = visit.transport.store
        self._inbox = digest([visit.permissions.caller.subject, key])
        self._stored = StoredReceipt(self._store.redis, self._inbox)

    def submit(self, given: Mapping[str, Order]) -> None:
        """Sending the same again does nothing. If the caller may do none of it, that is an error."""
        by_app = {app_name(app): order for app, order in given.items()}
        fingerprint = digest({app: [order.action, order.dump()] for app, order in by_app.items()})
        with reaching(self._store.url):
            if known := self._stored.accepted():
                if known.digest != fingerprint:
                    raise InputError("that Idempotency-Key was used for another request")
                return
            allowed, refused = self._sorted_out(by_app)
            if refused and not allowed and all(isinstance(each, PermissionDenied) for each in refused.values()):
                raise next(iter(refused.values()))
            Patience.on(self._visit.transport, None).await_workers(allowed)
            sent = self._visit.transport.sender.send(self._inbox, allowed, may_repeat=True)
            for app, order in allowed.items():
                self._audit(app, order, sent.ids.get(app, ""), sent.refused.get(app))
            refused |= sent.refused
            reasons = {app: ErrorReport.of(error) for app, error in refused.items()}
            results = [unanswered(app, "", by_app[app], error) for app, error in refused.items()]
            self._stored.create(Accepted(digest=fingerprint, ids=sent.ids, refused=reasons), sent.requests, results)

    def receipt(self) -> Receipt:
        with reaching(self._store.url):
            accepted = self._stored.existing()
            results = {each.app: each for each in reversed(self._stored.results())}
        done = len(results) == len(accepted.ids) + len(accepted.refused)
        return Receipt(
            key=self._key,
            done=done,
            ok=done and all(each.ok and not each.awaiting_approval for each in results.values()),
            ids=accepted.ids,
            refused=accepted.refused,
            results=tuple(reversed(results.values())),
        )

    def results(self, after: int, seconds: float) -> list[Result]:
        """Those after the first so many, waiting up to `seconds` for one."""
        with reaching(self._store.url):
            if not (found := self._stored.results(after)):
                self.collect(seconds)
            return found or self._stored.results(after)

    def collect(self, seconds: float) -> bool:
        """Takes what workers have answered, and sends again what Redis has lost. False once nothing is open."""
        with reaching(self._store.url):
            self._stored.existing()
            if not self._stored.is_open():
                return False
            if not (answered := RedisInbox(self._store, self._inbox, {}).receive((), seconds)):
                requests = self._stored.open_requests()
                answered = RedisInbox(self._store, self._inbox, requests).resend_lost(requests)
            self._stored.add(self._within_sight(answered))
            return self._stored.is_open()

    def _within_sight(self, results: Sequence[Result]) -> Sequence[Result]:
        """An app may have moved to another project since its order was accepted."""
        permissions = self._visit.permissions
        if permissions.sees_all_apps or not results:
            return results
        apps = self._visit.transport.call(calls.Summaries(apps=tuple(each.app for each in results)))
        hidden = {name for name, app in apps.items() if not permissions.sees(app)}
        denied = PermissionDenied(
            f"permission denied: the request ended, but {permissions.caller.name} may not see how"
        )
        return [
            Result(app=each.app, id=each.id, action=each.action, **failed_with(denied, str(denied)))
            if each.app in hidden
            else each
            for each in results
        ]

    def _sorted_out(self, by_app: Mapping[str, Order]) -> tuple[dict[str, Order], dict[str, ReconcilerError]]:
        projects = self._visit.projects(by_app)
        allowed: dict[str, Order] = {}
        refused: dict[str, ReconcilerError] = {}
        for app, order in by_app.items():
            try:
                self._visit.require(needed_for(order), app, projects.get(app))
                allowed[app] = self._within_rights(order, app, projects[app])
            except InputError as error:
                refused[app] = error
                self._audit(app, order, "", error)
        return allowed, refused

    def _within_rights(self, order: Order, app: str, project: str) -> Order:
        """An order whose effect depends on the app's state is held to what the caller may do."""
        allows = self._visit.permissions.allows
        match order:
            case orders.Deploy() if order.confirmed is not None and not allows(rights.APPROVE, project, app):
                return order.changed(keeps_budget=True)
            case orders.Resume() if not order.hold and not allows(rights.ROLLBACK, project, app):
                return order.changed(pause=True)
            case orders.Act(call=call):
                # The kind may be typed in any letter case, and the group left out.
                offered = self._visit.transport.call(calls.Actions(), app)
                kinds = sorted({(each.group, each.kind) for each in offered if call.on.admits(each.key)})
                kinds = kinds or [(call.on.group or "", call.on.kind)]
                self._visit.require([rights.to_run(group, kind, call.name) for group, kind in kinds], app, project)
                if len(kinds) == 1:
                    return order.changed(call=call.changed(on=call.on.changed(group=kinds[0][0])))
        return order

    def _audit(self, app: str, order: Order, request_id: str, error: ReconcilerError | None) -> None:
        if isinstance(order, orders.Act):  # Its parameters may be anything.
            order = order.changed(call=order.call.changed(parameters=dict.fromkeys(order.call.parameters, "")))
        if error or not isinstance(order, orders.Refresh):
            self._visit.audit(order.action, app, {**order.dump(), "id": request_id}, error)
