"""The one set of services in a worker process, made on first use so that it is never shared across a fork."""

import os
import threading
from functools import partial

from reconciler.config import Config
from reconciler.engine.services import Services
from reconciler.model.application import Application
from reconciler.model.unknown import Unknown

_lock = threading.Lock()
_by_process: dict[int, Services] = {}


def services() -> Services:
    with _lock:
        if os.getpid() not in _by_process:
            made = _by_process[os.getpid()] = Services(Config.from_env())
            made.wanted_by_set = partial(_wanted_by_set, made)
        return _by_process[os.getpid()]


def _wanted_by_set(shared: Services, app: Application) -> bool | Unknown:
    # Imported here, so that a worker which never meets a set never loads them.
    from reconciler.appsets.deletion.wanted import wanted_by_set

    return wanted_by_set(shared, app)
