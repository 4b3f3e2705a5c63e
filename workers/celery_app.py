"""Configures Celery for workers, beat and Flower."""

import os
from typing import Any

from celery import signals
from kombu import Queue

from reconciler import logs
from reconciler.config import Config
from reconciler.store.broker import Lane, celery_app
from workers.flower.launch import prepare_if_flower

# Reconciles mostly wait on servers, so threads serve better than processes and share one set of caches.
THREADS = 8


def queues_of(pool: str) -> list[Queue]:
    return [Queue(lane.queue(pool), routing_key=lane.queue(pool)) for lane in Lane]


app = celery_app(Config.from_env().redis_url)
app.conf.update(
    include=["workers.tasks", "workers.lifecycle", "workers.argocd_guard", "workers.observability", "workers.notifier"],
    task_queues=queues_of(os.environ.get("RECONCILER_POOL", "").strip()),
    worker_pool="reconciler.compat.celery:ElasticPool",
    worker_consumer="reconciler.compat.celery:BatchingConsumer",
    worker_concurrency=THREADS,
    # With late acks and no prefetch, a busy worker holds no message that an idle one could take.
    task_acks_late=True,
    worker_prefetch_multiplier=1,
    worker_cancel_long_running_tasks_on_connection_loss=False,
    worker_enable_prefetch_count_reduction=False,
    worker_send_task_events=True,
    worker_redirect_stdouts=False,
    beat_scheduler="beat_schedule.scheduler:ReconcileScheduler",
)
app.conf.broker_transport_options["queue_order_strategy"] = "workers.lane_cycle:LaneCycle"
app.set_default()


def _configure_logging(loglevel: int | None = None, **_: Any) -> None:
    logs.configure(loglevel if loglevel and loglevel < 20 else None)


signals.setup_logging.connect(_configure_logging)
prepare_if_flower()
