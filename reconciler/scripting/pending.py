"""Requests that were sent and can be waited for."""

import time
from collections.abc import Callable, Mapping

from reconciler.errors import AppNotFound
from reconciler.model.reports import NOT_FOUND, Result
from reconciler.model.requests import Request
from reconciler.scripting.patience import Patience
from reconciler.store.store import Store

CHECK_SECONDS = 1.0


class Batch:
    """One request for each of several apps."""

    def __init__(self, store: Store, inbox: str, requests: Mapping[str, Request]) -> None:
        self._store = store
        self._inbox = inbox
        self._requests = requests
        self._results: dict[str, Result] = {}

    @property
    def apps(self) -> list[str]:
        return list(self._requests)

    @property
    def ids(self) -> dict[str, str]:
        """Each app's request id. A sync's id is also in its `status.operationState.operation.info`."""
        return {app: request.id for app, request in self._requests.items()}

    def wait(self, timeout: float | None = None, *, on_result: Callable[[Result], None] | None = None) -> list[Result]:
        """Every app's result, in the order of `apps`. A failure is a result whose `ok` is false.

        After TimedOut the requests still run, and `wait` may be called again.
        """
        patience = Patience(self._store, timeout)
        checked_at = time.monotonic()
        while self._open():
            with patience.riding_out_outages():
                self._collect(patience.remaining(CHECK_SECONDS), on_result)
                if self._open() and time.monotonic() - checked_at >= CHECK_SECONDS:
                    self._resend_lost(on_result)
                    patience.check_workers(self._open())
                    checked_at = time.monotonic()
            if still_open := self._open():
                patience.check_deadline(listed(still_open))
        return [self._results[app] for app in self._requests]

    def _open(self) -> list[str]:
        return [app for app in self._requests if app not in self._results]

    def _collect(self, seconds: float, on_result: Callable[[Result], None] | None) -> None:
        for answer in self._store.inboxes.receive(self._inbox, seconds):
            result = Result.model_validate(answer)
            if result.app not in self._results:
                self._results[result.app] = result
                if on_result:
                    on_result(result)

    def _resend_lost(self, on_result: Callable[[Result], None] | None) -> None:
        apps = {self._requests[app].id: app for app in self._open()}
        missing = [apps[request_id] for request_id in self._store.inboxes.missing(apps)]
        self._collect(0, on_result)
        self._store.queueing.submit((app, self._requests[app]) for app in missing if app not in self._results)


class Pending:
    """One request for one app."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        [(self.app, self.id)] = batch.ids.items()

    def wait(self, timeout: float | None = None) -> Result:
        [result] = self._batch.wait(timeout)
        if result.phase == NOT_FOUND:
            raise AppNotFound(result.message)
        return result


def listed(names: list[str], most: int = 3) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
