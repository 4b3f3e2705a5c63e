"""The Celery settings that senders and workers share, and the names of queues and tasks."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from celery import Celery

from reconciler.store.connection import SOCKET_TIMEOUT

RECONCILE_TASK = "reconciler.reconcile"
QUERY_TASK = "reconciler.query"


class Lane(IntEnum):
    """Most urgent first."""

    REQUESTS = 0
    EVENTS = 1
    POLLS = 2

    def queue(self, pool: str = "") -> str:
        return f"reconciler.{self.name.lower()}{f'.{pool}' if pool else ''}"


class Message(NamedTuple):
    """A reconcile that Redis has marked as queued and that must now be published."""

    app: str
    queue: str
    reason: str


def celery_app(redis_url: str) -> Celery:
    app = Celery("reconciler", set_as_current=False)
    app.conf.update(
        broker_url=redis_url,
        broker_connection_timeout=SOCKET_TIMEOUT,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options={
            "socket_timeout": SOCKET_TIMEOUT,
            "socket_connect_timeout": SOCKET_TIMEOUT,
            "socket_keepalive": True,
            "priority_steps": [0],
            "max_retries": 1,
            "interval_start": 0,
        },
        task_publish_retry_policy={"max_retries": 1, "interval_start": 0},
        task_default_queue=Lane.REQUESTS.queue(),
        task_serializer="json",
        accept_content=["json"],
        task_ignore_result=True,
    )
    return app


def publish(celery: Celery, messages: Sequence[Message]) -> None:
    if not messages:
        return
    with celery.producer_or_acquire() as producer, producer.batch():
        for message in messages:
            shown = {"app": message.app, "reason": message.reason}
            celery.send_task(
                RECONCILE_TASK,
                kwargs={**shown, "queued": True},
                kwargsrepr=repr(shown),
                queue=message.queue,
                producer=producer,
            )


def messages_in(reply: Iterable[Any]) -> list[Message]:
    return [Message(*row) for row in reply]
