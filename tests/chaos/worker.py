"""Loaded into each worker by `--include`. It labels requests, so that the audit log tells one reconcile from the next.

Files in the directory CHAOS_SWITCHES do more. `no-lock` takes the lock away, which the checker must notice. `freeze`
stops one worker at the worst moment: its lease is confirmed, and its write not yet sent.

Its connections come from the loopback address CHAOS_ADDRESS, so that a gateway can cut off this worker alone.
"""

import os
import re
import signal
import socket
from contextlib import suppress
from contextvars import ContextVar
from http.client import HTTPConnection
from pathlib import Path

from reconciler.store import keys
from reconciler.store.leases import Leases

_SWITCHES = Path(os.environ["CHAOS_SWITCHES"])
_MID_SYNC = re.compile(r"/configmaps/lasting-03\?(?!.*dryRun)")
_label = ContextVar("label", default="")
_in_mid_sync = ContextVar("in_mid_sync", default=False)
_begin, _check, _renew, _finish = Leases.begin, Leases.check, Leases._renew, Leases.finish
_putrequest, _putheader = HTTPConnection.putrequest, HTTPConnection.putheader
_connect = socket.socket.connect


def _unlocked():
    return (_SWITCHES / "no-lock").exists()


def _redis(leases):
    return leases._queueing.script("renew").registered_client


def begin(self, app, **options):
    work = _begin(self, app, **options)
    if not isinstance(work, str):
        _label.set(f" reconcile/{os.getpid()}/{work.began_at:.6f}")
    return work


def check(self, work):
    noted_at = _check(self, work)
    if _unlocked() and _redis(self).get(keys.lock(work.app)) == work.token:
        _redis(self).delete(keys.lock(work.app))
    if _in_mid_sync.get():
        with suppress(FileNotFoundError):
            (_SWITCHES / "freeze").rename(_SWITCHES / f"frozen {os.getpid()} {work.app}")
            signal.raise_signal(signal.SIGSTOP)
    return noted_at


def renew(self, app, token):
    return 0.0 if _unlocked() else _renew(self, app, token)


def finish(self, work, *args, **options):
    if _unlocked():
        _redis(self).set(keys.lock(work.app), work.token, ex=1)
    return _finish(self, work, *args, **options)


def putrequest(self, method, url, *args, **options):
    _in_mid_sync.set(method == "PATCH" and _MID_SYNC.search(url) is not None)
    return _putrequest(self, method, url, *args, **options)


def putheader(self, header, *values):
    return _putheader(self, header, *([values[0] + _label.get()] if header == "User-Agent" else values))


def connect(self, address):
    if self.family == socket.AF_INET:
        self.bind((os.environ["CHAOS_ADDRESS"], 0))
    return _connect(self, address)


socket.socket.connect = connect
Leases.begin, Leases.check, Leases._renew, Leases.finish = begin, check, renew, finish
HTTPConnection.putrequest, HTTPConnection.putheader = putrequest, putheader
