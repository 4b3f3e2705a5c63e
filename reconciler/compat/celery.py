"""Lets a task that is stalled on a cluster stop counting as a slot, and has a busy worker send its events in batches.

Celery's thread pool cannot grow, so this replaces its executor, and sets the consumer's prefetch count directly.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from celery.concurrency.thread import TaskPool
from celery.worker.consumer import Consumer
from kombu.common import ignore_errors

# Threads are started only when needed.
SPARE_THREADS = 256
EVENT_BATCH_SECONDS = 0.2


class ElasticPool(TaskPool):  # type: ignore[misc]
    """How many tasks run is set by the consumer's prefetch count, not by the number of threads."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.executor = ThreadPoolExecutor(max_workers=self.limit + SPARE_THREADS)


class BatchingConsumer(Consumer):  # type: ignore[misc]
    """Celery wakes its loop and publishes for each of a task's three events. Here one timer sends all that came."""

    _flush_at = 0.0

    def on_send_event_buffered(self) -> None:
        """Called by any thread. A time and not a flag, since losing Redis may drop the timer."""
        if self.hub and (now := time.monotonic()) >= self._flush_at:
            self._flush_at = now + EVENT_BATCH_SECONDS
            self.hub.call_soon(lambda: self.hub.call_later(EVENT_BATCH_SECONDS, self._flush_events))

    def shutdown(self) -> None:
        """The tasks have ended, and so has the loop whose timer would have told Flower."""
        ignore_errors(self, self._flush_events)
        super().shutdown()


def lend_slots(consumer: Any, stalled: int) -> None:
    qos, hub = getattr(consumer, "qos", None), consumer.hub
    if qos is None or hub is None or not isinstance(consumer.pool, ElasticPool):
        return
    # Not an increment, since the consumer starts counting afresh whenever it reconnects.
    wanted = consumer.initial_prefetch_count + min(stalled, SPARE_THREADS)
    if qos.value != wanted:
        qos.value = wanted
        hub.call_soon(lambda: None)  # The event loop applies it when it next wakes.
