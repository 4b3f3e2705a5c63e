"""The Celery app, so that `celery -A workers worker`, `beat` and `flower` all work."""

from workers.celery_app import app

__all__ = ["app"]
