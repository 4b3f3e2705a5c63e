"""Loaded into each worker by `--include`. It labels requests, so that the audit log tells one reconcile from the next.

Files in the directory CHAOS_SWITCHES do more. `no-lock` takes the lock away, which the checker must notice. `freeze`
stops one worker at the worst moment: its lease is confirmed, and its write not yet sent.
"""

import os
import re
import signal
from contextlib import suppress
from contextvars import ContextVar
from http.client import HTTPConnection
from pathlib import Path

from reconciler.store import keys
from reconciler.store.leases import Leases

_SWITCHES = Path(os.environ["CHAOS_SWITCHES"])
_MID_SYNC = re.compile(r"/namespaces/([^/]+)/configmaps/lasting-03\?(?!.*dryRun)")
_label = ContextVar("label", default="")
_begin, _renew, _finish = Leases.begin, Leases._renew, Leases.finish
_putrequest, _putheader = HTTPConnection.putrequest, HTTPConnection.putheader


def _unlocked():
    return (_SWITCHES / "no-lock").exists()


def _redis(leases):
    return leases._queueing.script("renew").registered_client


def begin(self, app, **options):
    work = _begin(self, app, **options)
    if not isinstance(work, str):
        _label.set(f" reconcile/{os.getpid()}/{work.began_at:.6f}")
        if _unlocked():
            _redis(self).delete(keys.lock(app))
    return work


def renew(self, app, token):
    return _unlocked() or _renew(self, app, token)


def finish(self, work, *args, **options):
    if _unlocked():
        _redis(self).set(keys.lock(work.app), work.token, ex=1)
    return _finish(self, work, *args, **options)


def putrequest(self, method, url, *args, **options):
    if method == "PATCH" and (target := _MID_SYNC.search(url)):
        with suppress(FileNotFoundError):
            (_SWITCHES / "freeze").rename(_SWITCHES / f"frozen {os.getpid()} {target[1]}")
            os.kill(os.getpid(), signal.SIGSTOP)
    return _putrequest(self, method, url, *args, **options)


def putheader(self, header, *values):
    return _putheader(self, header, *([values[0] + _label.get()] if header == "User-Agent" else values))


Leases.begin, Leases._renew, Leases.finish = begin, renew, finish
HTTPConnection.putrequest, HTTPConnection.putheader = putrequest, putheader
