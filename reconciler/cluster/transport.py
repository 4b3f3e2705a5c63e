"""JSON over HTTP to one API server: signing in, deadlines, and turning failures into our errors."""

import copy
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any
from urllib.parse import urlencode

import orjson
import urllib3
from urllib3.exceptions import HTTPError, NewConnectionError, ProtocolError

from reconciler.cluster.connection import Connection
from reconciler.cluster.credentials import Credentials
from reconciler.cluster.errors import ApiError, ClusterUnreachable, NotFound, error_from
from reconciler.cluster.pool import Deadline, current_deadline, open_pool
from reconciler.errors import InputError
from reconciler.model.objects import Manifest
from reconciler.model.redact import redact, safe_message

JSON = "application/json"

Query = Mapping[str, Any]
# Called with the method and path of each call but a watch. The call's error, if any, passes through the context.
Observer = Callable[[str, str], AbstractContextManager[object]]


@dataclass(frozen=True)
class _Session:
    credentials: Credentials
    pool: urllib3.PoolManager


@dataclass
class _SignIn:
    lock: threading.Lock = field(default_factory=threading.Lock)
    session: _Session | None = None


class Transport:
    def __init__(self, connection: Connection, timeout: float, observer: Observer | None) -> None:
        self.server = redact(connection.server).rstrip("/")
        self._connection = connection
        self._timeout = timeout
        self._observer: Observer = observer or (lambda method, path: nullcontext())
        self._sign_in = _SignIn()

    def variant(self, timeout: float, observer: Observer | None) -> "Transport":
        other = copy.copy(self)
        other._timeout, other._observer = timeout, observer or self._observer
        return other

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Query | None = None,
        body: object = None,
        content_type: str = JSON,
        accept: str = JSON,
    ) -> Manifest:
        headers = {"Accept": accept} if body is None else {"Accept": accept, "Content-Type": content_type}
        data = _encode(body)
        with self._observer(method, path), self._reachable():
            response = self._open(method, self._url(path, query), headers, data, Deadline.after(self._timeout))
            return self._decode(response.read())

    def stream(
        self, path: str, *, query: Query, accept: str, seconds: float, on_open: Callable[[], None] | None = None
    ) -> Iterator[Manifest]:
        """One JSON document a line, from a server that was asked to finish within `seconds`."""
        deadline = Deadline.after(self._timeout)
        with self._reachable():
            response = self._open("GET", self._url(path, query), {"Accept": accept}, None, deadline)
            deadline.at += seconds
            try:
                if on_open:
                    on_open()
                pending = b""
                while chunk := response.read1(65536):
                    *lines, pending = (pending + chunk).split(b"\n")
                    yield from (self._decode(line) for line in lines if line.strip())
            finally:
                response.close()
                response.release_conn()

    def close(self) -> None:
        if self._sign_in.session:
            self._sign_in.session.pool.clear()

    def _url(self, path: str, query: Query | None) -> str:
        given = {name: value for name, value in (query or {}).items() if value not in ("", None)}
        return f"{self.server}{path}?{urlencode(given)}" if given else self.server + path

    def _open(
        self, method: str, url: str, headers: dict[str, str], data: bytes | None, deadline: Deadline
    ) -> urllib3.BaseHTTPResponse:
        session = self._signed_in(deadline)
        response = _send(session, method, url, headers, data, deadline)
        if response.status == 401:
            response.read(cache_content=True)
            renewed = self._signed_in(deadline, refused=session)
            if renewed.credentials != session.credentials:
                response = _send(renewed, method, url, headers, data, deadline)
        if not 200 <= response.status < 300:
            raise self._refusal(response)
        return response

    def _signed_in(self, deadline: Deadline, refused: _Session | None = None) -> _Session:
        seen = self._sign_in.session
        if seen and seen is not refused and time.time() < seen.credentials.expires_at:
            return seen
        if not self._sign_in.lock.acquire(timeout=deadline.remaining()):
            raise TimeoutError
        try:
            if self._sign_in.session is None or self._sign_in.session is seen:
                self._sign_in.session = self._renewed(seen, self._connection.credentials(deadline.remaining()))
            return self._sign_in.session
        finally:
            self._sign_in.lock.release()

    def _renewed(self, old: _Session | None, credentials: Credentials) -> _Session:
        if not (credentials.authorization.isascii() and credentials.authorization.isprintable()):
            raise InputError(f"the token for {self.server} holds a line break or another character that tokens lack")
        if old and old.credentials.certificate == credentials.certificate:
            return replace(old, credentials=credentials)
        return _Session(credentials, open_pool(self._connection, credentials))

    def _refusal(self, response: urllib3.BaseHTTPResponse) -> ApiError:
        with suppress(ValueError):
            status = orjson.loads(response.data)
            if isinstance(status, dict) and status.get("kind") == "Status":
                return error_from(response.status, status)
        # The API server answers an unknown path in plain text, but marks every reply of its own.
        if response.status == 404 and "Audit-Id" in response.headers:
            return NotFound(404, "NotFound", "the server could not find the requested resource")
        message = f"{self.server} answered HTTP {response.status}, and not as a Kubernetes API server does"
        if response.status in (401, 403):
            return error_from(response.status, {"message": message})
        return ApiError(response.status, "", message)

    def _decode(self, data: bytes) -> Manifest:
        with suppress(ValueError):
            if isinstance(document := orjson.loads(data), dict):
                return document
        raise ClusterUnreachable(f"{self.server} did not answer with JSON: is it a Kubernetes API server?")

    @contextmanager
    def _reachable(self) -> Iterator[None]:
        try:
            yield
        except (HTTPError, OSError) as error:
            raise ClusterUnreachable(f"cannot reach the cluster at {self.server}: {self._cause(error)}") from None

    def _cause(self, error: Exception) -> str:
        if isinstance(error, NewConnectionError):
            return getattr(error.__cause__, "strerror", None) or "no connection"
        if isinstance(error, TimeoutError | urllib3.exceptions.TimeoutError):
            return f"no answer within {self._timeout:g}s"
        return "the connection broke" if isinstance(error, ProtocolError) else safe_message(str(error), limit=300)


def _send(
    session: _Session, method: str, url: str, headers: dict[str, str], data: bytes | None, deadline: Deadline
) -> urllib3.BaseHTTPResponse:
    headers = {**headers, "User-Agent": _user_agent()}
    if session.credentials.authorization:
        headers["Authorization"] = session.credentials.authorization
    current_deadline.set(deadline)

    def attempt() -> urllib3.BaseHTTPResponse:
        timeout = urllib3.Timeout(total=deadline.remaining())
        return session.pool.urlopen(
            method, url, False, body=data, headers=headers, timeout=timeout, retries=False, preload_content=False
        )

    try:
        return attempt()
    except ProtocolError:
        # The server may close an idle connection just as we use it. Only what changes nothing is safe to resend.
        if method != "GET" and "dryRun=All" not in url.partition("?")[2].split("&"):
            raise
        return attempt()


# The server reads an apply's JSON as YAML, which refuses these or folds them as line breaks.
_UNSAFE_IN_YAML = re.compile("[\\x7f-\\x9f\\u2028\\u2029\\ufeff\\ufffe\\uffff]")


def _encode(body: object) -> bytes | None:
    try:
        if body is None or isinstance(body, bytes):
            return body
        data = orjson.dumps(body)
    except TypeError as error:
        raise InputError(f"the object cannot be sent as JSON: {error}") from None
    if data.isascii() and b"\x7f" not in data:
        return data
    return _UNSAFE_IN_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", data.decode()).encode()


@cache
def _user_agent() -> str:
    from importlib import metadata

    try:
        return f"gitops-reconciler/{metadata.version('gitops-reconciler')}"
    except metadata.PackageNotFoundError:
        return "gitops-reconciler/unknown"
