"""urllib3's keep-alive connections, made to obey a Deadline without a thread to watch them."""

import http.client
import io
import socket
from contextvars import ContextVar
from typing import Any

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

from reconciler.net import single_file
from reconciler.net.deadline import Deadline

_TLS_RECORD_BYTES = 16384

# urllib3 builds connections and responses itself, so the deadline cannot be handed to them as an argument.
current_deadline: ContextVar[Deadline] = ContextVar("deadline")


class _TimedReader(io.RawIOBase):
    """Reads a socket within the deadline. `file` is only held, because it keeps the socket open."""

    def __init__(self, sock: socket.socket, file: io.IOBase) -> None:
        self._socket = sock
        self._file = file
        self._deadline = current_deadline.get()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            self._socket.settimeout(self._deadline.next_read())
            try:
                return self._socket.recv_into(buffer)
            except TimeoutError:
                if not self._deadline.keeps_waiting():
                    raise

    def close(self) -> None:
        self._file.close()
        super().close()


class _TimedResponse(http.client.HTTPResponse):
    """Reads the status line and headers, a proxy's too, within the same deadline as the body."""

    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp = io.BufferedReader(_TimedReader(sock, self.fp))  # type: ignore[arg-type,assignment,unused-ignore]


class _TimedConnection(HTTPConnection):
    """Keeps to the deadline while it sends, too: over TLS, each record would get the whole timeout anew."""

    response_class = _TimedResponse

    def send(self, data: Any) -> None:
        super().send(data[:_TLS_RECORD_BYTES])
        for start in range(_TLS_RECORD_BYTES, len(data), _TLS_RECORD_BYTES):
            self.sock.settimeout(current_deadline.get().next_wait())
            super().send(data[start : start + _TLS_RECORD_BYTES])

    def getresponse(self) -> Any:
        single_file.has_left()
        return super().getresponse()


class _TimedTlsConnection(_TimedConnection, HTTPSConnection):
    """The same over TLS."""

    def connect(self) -> None:
        super().connect()
        # The TLS context has checked all that was asked. Otherwise urllib3 warns of `insecure` on every request.
        self.is_verified = True


class _PlainPool(urllib3.HTTPConnectionPool):
    """Idle connections to one http:// server."""

    ConnectionCls = _TimedConnection


class _TlsPool(urllib3.HTTPSConnectionPool):
    """Idle connections to one https:// server."""

    ConnectionCls = _TimedTlsConnection


TIMED_POOLS = {"http": _PlainPool, "https": _TlsPool}
