"""Keeps Flower listening for events through a Redis outage.

Left alone, Flower doubles its pause after each failure, without limit, and stays blind long after Redis is back.
"""

import logging
from typing import Any

import flower.events
from celery.events import EventReceiver

from reconciler.store.connection import explain


def keep_listening() -> None:
    flower.events.EventReceiver = _receiver_once_connected


def _receiver_once_connected(connection: Any, **options: Any) -> Any:
    connection.ensure_connection(lambda error, _pause: logging.warning("waiting for Redis: %s", explain(error)))
    return EventReceiver(connection, **options)
