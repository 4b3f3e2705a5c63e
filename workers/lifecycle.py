"""What a worker does beside its tasks: says that it is alive, wakes due apps, and stops gently."""

import os
import socket
import threading
from contextlib import suppress
from typing import Any

from celery import signals

from reconciler.store.connection import REDIS_ERRORS

HEARTBEAT_SECONDS = 1.0

_NAME = f"{socket.gethostname()}-{os.getpid()}"


@signals.worker_init.connect  # type: ignore[untyped-decorator]
def _load_the_engine(**_: Any) -> None:
    import reconciler.engine.tasks  # noqa: F401


@signals.worker_ready.connect  # type: ignore[untyped-decorator]
def _start_heartbeat(**_: Any) -> None:
    threading.Thread(target=_heartbeat, name="heartbeat", daemon=True).start()


@signals.worker_shutting_down.connect  # type: ignore[untyped-decorator]
def _hand_over(**_: Any) -> None:
    from workers.runtime import services

    services().stopping.set()


@signals.worker_shutdown.connect  # type: ignore[untyped-decorator]
def _leave(**_: Any) -> None:
    from workers.runtime import services

    services().stopping.set()
    with suppress(*REDIS_ERRORS):
        services().store.presence.leave(_NAME)


def _heartbeat() -> None:
    from workers.runtime import services

    store, stopping = services().store, services().stopping
    while not stopping.is_set():
        with suppress(*REDIS_ERRORS):
            store.presence.beat(_NAME)
            # Beat does this far more often. With it here too, a script's sync resumes even when beat is down.
            store.queueing.recover()
        stopping.wait(HEARTBEAT_SECONDS)
