"""Loaded into each worker by `--include`. It labels requests, so that the audit log tells one reconcile from the next.

While the file named by CHAOS_NO_LOCK exists, it also takes the lock away, which the checker must notice.
"""

import os
from contextvars import ContextVar
from http.client import HTTPConnection

from reconciler.store import keys
from reconciler.store.leases import Leases

_label = ContextVar("label", default="")
_begin, _renew, _finish, _putheader = Leases.begin, Leases._renew, Leases.finish, HTTPConnection.putheader


def _unlocked():
    return os.path.exists(os.environ["CHAOS_NO_LOCK"])


def begin(self, app, **options):
    work = _begin(self, app, **options)
    if not isinstance(work, str):
        _label.set(f" reconcile/{os.getpid()}/{work.began_at:.6f}")
        if _unlocked():
            self._queueing.script("renew").registered_client.delete(keys.lock(app))
    return work


def renew(self, app, token):
    return _unlocked() or _renew(self, app, token)


def finish(self, work, *args, **options):
    if _unlocked():
        self._queueing.script("renew").registered_client.set(keys.lock(work.app), work.token, ex=1)
    return _finish(self, work, *args, **options)


def putheader(self, header, *values):
    return _putheader(self, header, *([values[0] + _label.get()] if header == "User-Agent" else values))


Leases.begin, Leases._renew, Leases.finish, HTTPConnection.putheader = begin, renew, finish, putheader
