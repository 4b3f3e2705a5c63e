"""Structured logs on standard error: readable on a terminal, one JSON object a line anywhere else."""

import logging
import os
import re
import sys
import threading
from typing import Any

import structlog

from reconciler.errors import InputError
from reconciler.model.redact import redact

_IN_QUERY = re.compile(r"(?<=[?&]password=)[^&\s'\"\\]+")


def configure(level: int | str | None = None) -> None:
    style = os.environ.get("RECONCILER_LOG_FORMAT") or ("text" if sys.stderr.isatty() else "json")
    level = level or os.environ.get("RECONCILER_LOG_LEVEL", "info").upper()
    if style not in ("text", "json"):
        raise InputError("RECONCILER_LOG_FORMAT must be text or json")
    if isinstance(level, str) and level not in logging.getLevelNamesMapping():
        raise InputError("RECONCILER_LOG_LEVEL must be debug, info, warning or error")
    shared: list[Any] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True, key="time"),
        # Plain tracebacks: one that showed local variables would show Secrets.
        structlog.processors.format_exc_info,
    ]
    renderer = (
        structlog.processors.JSONRenderer()
        if style == "json"
        else structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), timestamp_key="time", repr_native_str=True)
    )
    handler = logging.StreamHandler(sys.__stderr__)
    handler.setFormatter(_Formatter(processor=renderer, foreign_pre_chain=shared))
    logging.basicConfig(handlers=[handler], level=level, force=True)
    logging.captureWarnings(True)
    threading.excepthook = _thread_failed
    if logging.getLogger().level > logging.DEBUG:
        # We log each task's outcome ourselves, with its app.
        for name in ("celery.app.trace", "celery.worker.strategy"):
            logging.getLogger(name).setLevel(logging.WARNING)
    for name in ("git", "urllib3", "kubernetes"):  # At debug level they print commands and requests.
        logging.getLogger(name).setLevel(logging.WARNING)
    structlog.configure(
        processors=[structlog.stdlib.filter_by_level, *shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
        cache_logger_on_first_use=True,
    )


class _Formatter(structlog.stdlib.ProcessorFormatter):
    """Redacts the finished line, so that a URL inside a list, an exception or a library's message is covered too."""

    def format(self, record: logging.LogRecord) -> str:
        line = super().format(record)
        return _IN_QUERY.sub("**", redact(line)) if "://" in line else line


def _thread_failed(failure: threading.ExceptHookArgs) -> None:
    if failure.exc_type is not SystemExit:
        thread = failure.thread.name if failure.thread else ""
        structlog.get_logger().error("a thread ended with an error", thread=thread, exc_info=failure.exc_value)
