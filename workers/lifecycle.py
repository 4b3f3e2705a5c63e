"""What a worker does beside its tasks: says that it is alive, wakes due apps, and stops gently."""

import atexit
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import structlog
from celery import signals

from reconciler.errors import ReconcilerError
from reconciler.store.connection import REDIS_ERRORS
from workers import heap, standby
from workers.intake import Intake

HEARTBEAT_SECONDS = 1.0
UPKEEP_SECONDS = 0.5
LAST_CHORE_SECONDS = 2.0

log = structlog.get_logger()

_NAME = f"{socket.gethostname()}-{os.getpid()}"


@signals.worker_init.connect  # type: ignore[untyped-decorator]
def _load_the_engine(**_: Any) -> None:
    import reconciler.engine.tasks.app_task  # noqa: F401

    heap.tune()


@signals.worker_ready.connect  # type: ignore[untyped-decorator]
def _start_chores(sender: Any, **_: Any) -> None:
    from reconciler.compat.celery import lend_slots
    from reconciler.engine.argocd.upkeep import ROUND_SECONDS, tend_cache
    from reconciler.engine.breakers.control_route import LOOK_SECONDS
    from reconciler.engine.notify.events import write_waiting
    from reconciler.engine.notify.outages import Outages
    from reconciler.engine.tasks.secret_changes import follow_up
    from reconciler.engine.tasks.upkeep import Upkeep
    from workers.runtime import services

    services().isolation.on_stalled = partial(lend_slots, sender)
    intake, waiting = Intake(sender), standby.Standby(services().store.presence, services().pool)
    waiting.look()
    if waiting.is_on:
        intake.pause()  # This is the loop's thread, and it has yet to fetch its first task.

    def on_duty(chore: Callable[[], None]) -> Callable[[], None]:
        return lambda: None if waiting.is_on else chore()

    chores = {
        "heartbeat": (_heartbeat, HEARTBEAT_SECONDS),
        "standby": (waiting.look, standby.LOOK_SECONDS),
        "route": (partial(_mind_the_intake, intake, waiting), LOOK_SECONDS),
        "upkeep": (on_duty(Upkeep(services()).run), UPKEEP_SECONDS),
        "secrets": (on_duty(partial(follow_up, services())), UPKEEP_SECONDS),
        "outages": (on_duty(Outages(services()).run), HEARTBEAT_SECONDS),
        "events": (partial(write_waiting, services()), UPKEEP_SECONDS),
        "heap": (heap.give_back, heap.GIVE_BACK_SECONDS),
    }
    if services().argocd:
        chores["argocd"] = (partial(tend_cache, services()), ROUND_SECONDS)
    for name, (chore, seconds) in chores.items():
        threading.Thread(target=_repeat, args=(name, chore, seconds), name=name, daemon=True).start()
    atexit.register(_let_chores_end, set(chores))


def _let_chores_end(names: set[str]) -> None:
    """One that is cut off may hold a turn, which the other workers would have to wait out."""
    from workers.runtime import services

    services().stopping.set()
    deadline = time.monotonic() + LAST_CHORE_SECONDS
    while time.monotonic() < deadline and any(thread.name in names for thread in threading.enumerate()):
        time.sleep(0.01)


@signals.worker_shutting_down.connect  # type: ignore[untyped-decorator]
def _hand_over(**_: Any) -> None:
    from workers.runtime import services

    services().stopping.set()


@signals.worker_shutdown.connect  # type: ignore[untyped-decorator]
def _leave(**_: Any) -> None:
    from workers.runtime import services

    services().stopping.set()
    with suppress(*REDIS_ERRORS):
        services().store.presence.leave(_NAME, services().pool)


def _heartbeat() -> None:
    from workers.runtime import services

    store = services().store
    store.presence.beat(_NAME, services().pool, services().route.problem)
    # Beat does this far more often. With it here too, a script's sync resumes even when beat is down.
    store.queueing.recover()


def _mind_the_intake(intake: Intake, waiting: standby.Standby) -> None:
    from workers.runtime import services

    route = services().route
    route.look()
    intake.keep(paused=route.is_aside or waiting.is_on)


def _repeat(name: str, chore: Callable[[], None], seconds: float) -> None:
    from workers.runtime import services

    stopping = services().stopping
    while not stopping.is_set():
        try:
            with suppress(*REDIS_ERRORS):
                chore()
        except ReconcilerError as error:
            log.warning("a chore failed and will be tried again", chore=name, error=str(error))
        except Exception:
            log.exception("internal error", chore=name)
        stopping.wait(seconds)
