"""Keep-alive connections whose reads share one deadline.

A socket timeout starts again with every byte, so a server that drips could hold a worker's thread for ever.
"""

import http.client
import io
import socket
import ssl
import tempfile
import time
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

from reconciler.cluster.connection import Connection
from reconciler.cluster.credentials import Credentials
from reconciler.errors import InputError

_IDLE_CONNECTIONS = 64


@dataclass
class Deadline:
    at: float

    @classmethod
    def after(cls, seconds: float) -> "Deadline":
        return cls(time.monotonic() + seconds)

    def remaining(self) -> float:
        if (seconds := self.at - time.monotonic()) <= 0:
            raise TimeoutError
        return seconds


# urllib3 builds the response object itself, so the deadline cannot be handed to it as an argument.
current_deadline: ContextVar[Deadline] = ContextVar("deadline")


class _Reader(io.RawIOBase):
    def __init__(self, sock: socket.socket, raw: io.RawIOBase) -> None:
        self._socket = sock
        self._raw = raw
        self._deadline = current_deadline.get()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._socket.settimeout(self._deadline.remaining())
        return self._raw.readinto(buffer)

    def close(self) -> None:
        self._raw.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp = io.BufferedReader(_Reader(sock, self.fp.detach()))  # type: ignore[arg-type,assignment,unused-ignore]


class _PlainConnection(HTTPConnection):
    response_class = _Response


class _TlsConnection(HTTPSConnection):
    response_class = _Response


class _PlainPool(urllib3.HTTPConnectionPool):
    ConnectionCls = _PlainConnection


class _TlsPool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _TlsConnection

    def _validate_conn(self, conn: Any) -> None:
        """Connect, without urllib3's warning on every request to a cluster whose owner chose `insecure`."""
        if conn.is_closed:
            conn.connect()


def open_pool(connection: Connection, credentials: Credentials) -> urllib3.PoolManager:
    options: dict[str, Any] = {"maxsize": _IDLE_CONNECTIONS}
    if connection.server.startswith("https:"):
        options["ssl_context"] = _tls_context(connection, credentials)
        options["cert_reqs"] = "CERT_NONE" if connection.insecure else "CERT_REQUIRED"
        if connection.tls_server_name:
            options["server_hostname"] = connection.tls_server_name
    manager = _proxied(connection.proxy_url, options) if connection.proxy_url else urllib3.PoolManager(**options)
    manager.pool_classes_by_scheme = {"http": _PlainPool, "https": _TlsPool}  # type: ignore[attr-defined,unused-ignore]
    return manager


def _proxied(proxy_url: str, options: dict[str, Any]) -> urllib3.PoolManager:
    try:
        url = urllib3.util.parse_url(proxy_url)
        headers = urllib3.make_headers(proxy_basic_auth=unquote(url.auth)) if url.auth else None
        return urllib3.ProxyManager(url._replace(auth=None).url, proxy_headers=headers, **options)
    except ValueError:
        raise InputError("a cluster's proxy must be an http:// or https:// URL") from None


def _tls_context(connection: Connection, credentials: Credentials) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Like Go, trust what the kubeconfig names even if it is not a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if connection.insecure:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif connection.certificate_authority:
            context.load_verify_locations(cadata=connection.certificate_authority.decode("ascii", "ignore"))
        else:
            context.load_default_certs()
        if credentials.certificate:
            # The ssl module takes a key only from a file. This one is private and gone at once.
            with tempfile.NamedTemporaryFile() as file:
                file.write(credentials.certificate + b"\n" + credentials.key)
                file.flush()
                context.load_cert_chain(file.name, password=b"")
    except (ssl.SSLError, ValueError):
        raise InputError("a cluster's CA, client certificate or key is not valid PEM, or they do not match") from None
    return context
