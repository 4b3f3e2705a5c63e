"""Keeps workers and beat from running beside Argo CD's application controller."""

import os
import sys
import threading
from contextlib import suppress
from typing import Any

from celery import signals

from reconciler.cluster.api import Cluster
from reconciler.cluster.argocd import BesideArgoCD, refuse_beside_argocd, refuse_once_argocd_starts
from reconciler.cluster.connection import Connection
from reconciler.config import Config
from reconciler.errors import ReconcilerError


def guard(**_: Any) -> None:
    """Ends this process if the controller has replicas, now or later."""
    config = Config.from_env()
    control = Cluster(Connection.control(), timeout=config.cluster_timeout)
    with suppress(ReconcilerError):  # After an outage the watch below finds out.
        try:
            refuse_beside_argocd(control, config.namespace)
        except BesideArgoCD as refusal:
            _leave(refusal)
    threading.Thread(target=_keep_watch, args=(control, config.namespace), name="argocd-guard", daemon=True).start()


def _keep_watch(control: Cluster, namespace: str) -> None:
    try:
        refuse_once_argocd_starts(control, namespace)
    except BesideArgoCD as refusal:
        _leave(refusal)


def _leave(refusal: BesideArgoCD) -> None:
    """At once: a gentle stop would go on writing, and every sync survives a crash."""
    print(f"error: {refusal}", file=sys.__stderr__, flush=True)
    os._exit(refusal.exit_code)


signals.worker_init.connect(guard)
signals.beat_init.connect(guard)
