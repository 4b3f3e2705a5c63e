"""Stores the state of an app on its Application, and only when something has changed."""

import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any, NoReturn

from reconciler.cluster.errors import ApiError, Conflict, NotFound
from reconciler.engine.context.installation import Installation
from reconciler.engine.status import size
from reconciler.engine.status.unsaved import NotSaved, with_refusal
from reconciler.errors import ReconcilerError
from reconciler.model import state_annotation
from reconciler.model.application import BUSY_SIGN, STATE_ANNOTATION, Application, OwnWrite
from reconciler.model.objects import Manifest, digest
from reconciler.model.redact import safe_message
from reconciler.model.saved_state import EMPTY_STATE
from reconciler.model.status import Phase
from reconciler.model.times import format_time, parse_time
from reconciler.policy.app_state import AppState

CONFLICT_RETRIES = 5


class Superseded(ReconcilerError):
    """The Application changed under this reconcile in a way that matters. Another must start from what it is now."""


class StatusWriter:
    """The one writer of an Application during a reconcile. It carries on over other people's edits to the spec."""

    def __init__(
        self,
        app: Application,
        installation: Installation,
        check_lease: Callable[[], None],
        now: float,
        *,
        shows_busy: bool = False,
    ) -> None:
        self._shows_busy = shows_busy
        self.last_saved: AppState | None = None
        self.last_write: OwnWrite | None = None
        self._app = app
        self._latest = app
        self._installation = installation
        self._check_lease = check_lease
        self._now = now

    @property
    def stored(self) -> Application:
        """The Application as last read or written."""
        return self._latest

    def save_before_acting(self, state: AppState) -> None:
        """Save, and make sure that the spec behind what comes next still stands."""
        self._write(state, tolerate_edits=False)

    def save(self, state: AppState) -> None:
        self._write(state, tolerate_edits=True)

    def save_findings(self, state: AppState) -> None:
        """The last save of a reconcile, which has looked at the cluster after any operation that has ended.

        Argo CD's command, its notifications and Kargo trust nothing until `reconciledAt` has reached that end.
        """
        last = state.status.operation_state
        ended = parse_time(last.finished_at) if last and not last.running else 0.0
        self._write(state, tolerate_edits=True, covers=ended)

    def _write(self, state: AppState, *, tolerate_edits: bool, covers: float = 0.0) -> None:
        self.last_saved = state
        for _ in range(CONFLICT_RETRIES):
            if not tolerate_edits and self._latest.intent != self._app.intent:
                break
            manifest = self._manifest(state)
            if _same(manifest, self._latest.raw) and parse_time(self._latest.status.reconciled_at) >= int(covers):
                return
            manifest["status"]["reconciledAt"] = format_time(max(self._now, covers))
            manifest["metadata"].pop("managedFields", None)
            self._check_lease()
            sent_at = time.time()
            try:
                stored = self._installation.control.replace(manifest, validate=False)
            except (Conflict, NotFound):
                self._catch_up()
            except ApiError as error:
                if error.transient or error.status == HTTPStatus.UNAUTHORIZED:
                    raise
                self._give_up(error)
            else:
                before, self._latest = self._latest, Application(stored, self._installation.namespace)
                if self._latest.version != before.version:  # The server may have found nothing to change.
                    self.last_write = OwnWrite(self._latest.name, self._latest.version, sent_at)
                return
        raise Superseded(f"{self._app.name} was edited in mid-reconcile")

    def _give_up(self, refusal: ApiError) -> NoReturn:
        """The same write would be refused again, so a smaller one says why and ends the operation."""
        message = safe_message(f"the Application cannot be saved: {refusal}", 500)
        manifest = with_refusal(self._latest, message, self._now)
        if not _same(manifest, self._latest.raw):
            self._check_lease()
            with suppress(ApiError):  # The app's summary in Redis still says why.
                self._installation.control.replace(manifest, validate=False)
        raise NotSaved(message, Application(manifest, self._installation.namespace))

    def _catch_up(self) -> None:
        """Carry on from the stored Application, provided that nobody else has written what we write."""
        stored, ours = self._installation.application(self._app.name), self._latest
        if (
            stored is None
            or stored.uid != ours.uid
            or stored.raw.get("status") not in (ours.raw.get("status"), _terminating(ours))
            or stored.annotations.get(STATE_ANNOTATION) != ours.annotations.get(STATE_ANNOTATION)
        ):
            raise Superseded(f"{self._app.name} was changed or deleted in mid-reconcile")
        self._latest = stored

    def _manifest(self, state: AppState) -> Manifest:
        latest, edits = self._latest, state.annotations
        # An annotation that someone has set anew meanwhile is a new request, and stays.
        spent = {name for name in edits if latest.annotations.get(name) == self._app.annotations.get(name)}
        annotations = {name: value for name, value in latest.annotations.items() if name not in spent}
        annotations |= {name: value for name, value in edits.items() if value is not None}
        encoded, referred = state_annotation.encode(state.saved)
        if state.saved != EMPTY_STATE or STATE_ANNOTATION in annotations:
            annotations[STATE_ANNOTATION] = encoded
        finalizers = list(latest.finalizers)
        if (
            self._app.deleted_at or not latest.deleted_at
        ):  # If it was deleted meanwhile, the next reconcile sees to them.
            finalizers += sorted(state.finalizers.keys() - set(finalizers))
            finalizers = [name for name in finalizers if state.finalizers.get(name, True)]
        last = state.status.operation_state
        if last and last.running and (stored := latest.status.operation_state) and stored.phase == Phase.TERMINATING:
            last = last.changed(phase=Phase.TERMINATING)
        if last and last.sync_result:
            last = last.changed(sync_result=last.sync_result.changed(resources=tuple(state.results.values())))
        status = state.status.changed(
            operation_state=last,
            resources=tuple(state.inventory[key] for key in sorted(state.inventory)),
            reconciled_at=(latest.raw.get("status") or {}).get("reconciledAt", ""),
            controller_namespace=self._installation.namespace,
        )
        metadata = {**latest.raw["metadata"], "annotations": annotations, "finalizers": finalizers}
        manifest = {**latest.raw, "metadata": metadata, "status": status.dump()}
        if latest.written_operation is None or digest(latest.written_operation) == state.spent_operation:
            manifest.pop("operation", None)
            if state.running and self._shows_busy:
                manifest["operation"] = BUSY_SIGN
        return size.fitted(manifest, referred, self._now)


def _terminating(app: Application) -> Manifest | None:
    """Its status, had somebody asked for the running operation to end."""
    status, last = app.raw.get("status"), app.status.operation_state
    if status and last and last.running:
        return {**status, "operationState": {**status["operationState"], "phase": Phase.TERMINATING}}
    return status


def _same(ours: Manifest, stored: Manifest) -> bool:
    def parts(manifest: Manifest) -> tuple[Any, ...]:
        metadata = manifest["metadata"]
        notes = metadata.get("annotations") or {}
        return manifest.get("status") or {}, notes, metadata.get("finalizers") or [], "operation" in manifest

    return parts(ours) == parts(stored)
