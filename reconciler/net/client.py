"""Sends requests to one server."""

import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import unquote

import urllib3
from urllib3 import exceptions

from reconciler.model.redact import safe_message
from reconciler.net import single_file
from reconciler.net.deadline import Deadline
from reconciler.net.failures import HttpCause, HttpFailure
from reconciler.net.pools import TIMED_POOLS, current_deadline
from reconciler.net.proxies import environment_proxy
from reconciler.net.resending import BROKEN, MOST_WAITING_SECONDS, parse_retry_after, pause_before_resending

_IDLE_CONNECTIONS = 64
_CHUNK_BYTES = 65536
_FAILURES = (exceptions.HTTPError, OSError, ValueError)


class HttpResponse:
    """An answer whose body is still to come, within the request's deadline. Either `read` it or `close` it."""

    def __init__(self, raw: urllib3.BaseHTTPResponse, deadline: Deadline) -> None:
        self.status = raw.status
        self.headers: Mapping[str, str] = raw.headers
        self._raw = raw
        self._deadline = deadline

    @property
    def retry_after(self) -> float | None:
        return parse_retry_after(self.headers.get("Retry-After", ""))

    def read(self) -> bytes:
        try:
            return self._raw.data or b""
        except _FAILURES as error:
            raise _failure(error, self._deadline) from None

    def chunks(self) -> Iterator[bytes]:
        """The body as it arrives, and as it was sent: nothing is decompressed."""
        try:
            while chunk := self._raw.read1(_CHUNK_BYTES, decode_content=False):
                yield chunk
        except _FAILURES as error:
            raise _failure(error, self._deadline) from None

    def discard(self) -> None:
        """Close, but keep the connection if the body is short: a busy server needs no more handshakes."""
        with suppress(*_FAILURES):
            self._raw.read(_CHUNK_BYTES, decode_content=False)
        self.close()

    def close(self) -> None:
        self._raw.close()
        self._raw.release_conn()


class HttpClient:
    """Keep-alive connections to the server at `url`, safe to share between threads. It follows no redirect.

    `proxy` is a URL, "" for none, or None for the environment's. Every failure is an HttpFailure.
    """

    def __init__(
        self, url: str, tls: ssl.SSLContext | None, *, proxy: str | None = None, server_name: str = ""
    ) -> None:
        options: dict[str, Any] = {"maxsize": _IDLE_CONNECTIONS}
        try:
            address = urllib3.util.parse_url(url)
            proxy = environment_proxy(url) if proxy is None else proxy
        except ValueError:
            raise HttpFailure(HttpCause.UNSENDABLE, "the address is not a valid URL") from None
        if tls and address.scheme == "https":
            options |= {"ssl_context": tls, "cert_reqs": tls.verify_mode, "server_hostname": server_name or None}
        self._server = address.netloc
        self._pools = _through(proxy, options) if proxy else urllib3.PoolManager(**options)
        self._pools.pool_classes_by_scheme = TIMED_POOLS  # type: ignore[attr-defined,unused-ignore]

    def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None,
        deadline: Deadline,
        *,
        dry_run: bool = False,
    ) -> HttpResponse:
        """Sends again while that is safe and there is time. The last answer is returned, whatever its status."""
        changes_nothing, resends, waited = dry_run or method in ("GET", "HEAD"), 0, 0.0
        while True:
            outcome: HttpResponse | HttpFailure
            try:
                outcome = self.send_once(method, url, headers, body, deadline)
                if outcome.status < 429:
                    return outcome
                status, asked = outcome.status, outcome.retry_after
            except HttpFailure as failure:
                if failure.cause is not HttpCause.BROKEN:
                    raise
                outcome, status, asked = failure, BROKEN, None
            pause = pause_before_resending(status, asked, resends, changes_nothing=changes_nothing)
            if pause is None or pause >= min(MOST_WAITING_SECONDS - waited, deadline.at - time.monotonic()):
                if isinstance(outcome, HttpFailure):
                    raise outcome
                return outcome
            if isinstance(outcome, HttpResponse):
                outcome.discard()
            self._count_resend(status)
            time.sleep(pause)
            if not changes_nothing:
                single_file.admit_again()
            resends, waited = resends + 1, waited + pause

    def send_once(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None, deadline: Deadline
    ) -> HttpResponse:
        outer = current_deadline.set(deadline)
        try:
            raw = self._pools.urlopen(
                method,
                url,
                redirect=False,
                body=body,
                headers={"User-Agent": _user_agent(), **headers},
                timeout=deadline.next_wait(),
                retries=False,
                preload_content=False,
            )
        except _FAILURES as error:
            raise _failure(error, deadline) from None
        finally:
            current_deadline.reset(outer)
        return HttpResponse(raw, deadline)

    def close(self) -> None:
        """Drop idle connections. The client stays usable."""
        self._pools.clear()

    def _count_resend(self, status: int) -> None:
        from reconciler.metrics import HTTP_RESENDS

        HTTP_RESENDS.labels(self._server, "broken" if status == BROKEN else status).inc()


def _through(proxy: str, options: dict[str, Any]) -> urllib3.ProxyManager:
    try:
        url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        headers = urllib3.make_headers(proxy_basic_auth=unquote(url.auth or "") or None)
        return urllib3.ProxyManager(url._replace(auth=None).url, proxy_headers=headers, **options)
    except ValueError:
        message = "its proxy, from its own settings or else HTTPS_PROXY or HTTP_PROXY, is no http:// or https:// URL"
        raise HttpFailure(HttpCause.UNSENDABLE, message) from None


def _failure(error: Exception, deadline: Deadline) -> HttpFailure:
    """In our own words: urllib3's and http.client's may quote the URL or a header."""
    if isinstance(error, exceptions.ProxyError):
        return HttpFailure(HttpCause.NO_CONNECTION, f"the proxy failed: {_failure(error.original_error, deadline)}")
    if isinstance(error, exceptions.NewConnectionError):
        return HttpFailure(HttpCause.NO_CONNECTION, getattr(error.__cause__, "strerror", None) or "no connection")
    if _is_or_wraps(error, TimeoutError, exceptions.TimeoutError):
        return HttpFailure(HttpCause.TIMEOUT, f"no answer within {deadline.seconds:g}s")
    if _is_or_wraps(error, exceptions.ProtocolError, ssl.SSLEOFError):
        return HttpFailure(HttpCause.BROKEN, "the connection broke")
    if isinstance(error, exceptions.SSLError | OSError):
        cause = HttpCause.UNTRUSTED if _is_or_wraps(error, ssl.SSLCertVerificationError) else HttpCause.NO_CONNECTION
        return HttpFailure(cause, safe_message(str(error), limit=300))
    if isinstance(error, ValueError):
        return HttpFailure(HttpCause.UNSENDABLE, "the address, proxy or token holds characters that HTTP forbids")
    return HttpFailure(HttpCause.NO_CONNECTION, type(error).__name__)


def _is_or_wraps(error: Exception, *kinds: type[Exception]) -> bool:
    return any(isinstance(each, kinds) for each in (error, *error.args))


@cache
def _user_agent() -> str:
    from importlib import metadata

    try:
        return f"gitops-reconciler/{metadata.version('gitops-reconciler')}"
    except metadata.PackageNotFoundError:
        return "gitops-reconciler/unknown"
