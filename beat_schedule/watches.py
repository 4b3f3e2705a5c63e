"""The watches that one beat keeps on the control cluster."""

import threading
from collections.abc import Iterable
from functools import partial
from typing import Any, Protocol

import structlog

from reconciler.cluster.api import Cluster
from reconciler.cluster.errors import UnknownKind
from reconciler.cluster.informer import follow
from reconciler.model.objects import Manifest

log = structlog.get_logger()


class Listener(Protocol):
    def listed(self, manifests: Iterable[Manifest], /) -> None:
        """Every object. Iterating may raise, so the list is complete only at its end."""

    def changed(self, change: str, manifest: Manifest, /) -> None:
        """ADDED, MODIFIED or DELETED."""


class Watches:
    def __init__(self, control: Cluster) -> None:
        self._control = control
        self._stop = threading.Event()
        # By kind: its last error, or "" while it is up to date.
        self._errors: dict[str, str] = {}

    def add(self, group: str, kind: str, namespace: str, listener: Listener, **options: Any) -> None:
        run = partial(
            follow,
            self._control,
            group,
            kind,
            namespace,
            on_list=listener.listed,
            on_event=listener.changed,
            on_error=partial(self._failed, kind),
            on_alive=partial(self._errors.__setitem__, kind, ""),
            stop=self._stop,
            **options,
        )
        threading.Thread(target=run, name=f"follow-{kind}", daemon=True).start()

    def is_current(self, kind: str) -> bool:
        return self._errors.get(kind) == ""

    def stop(self) -> None:
        self._stop.set()

    def _failed(self, kind: str, error: Exception) -> None:
        message = str(error) or type(error).__name__
        if self._errors.get(kind) != message:
            self._errors[kind] = message
            advice = "; run `reconciler install`" if isinstance(error, UnknownKind) else ""
            log.warning("cannot follow the control cluster", kind=kind, error=f"{message}{advice}")
