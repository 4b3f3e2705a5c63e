"""HTTP with a deadline and a cap on size, where credentials go only to the origin that they are meant for."""

import io
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import unquote, urljoin

import orjson

from reconciler.errors import RepositoryUnreachable, SourceError
from reconciler.sources.fetch.access import Access, bypasses_proxy, origin, split_login
from reconciler.sources.fetch.memory_files import memory_file
from reconciler.sources.fetch.reporting import TRUST_ADVICE

if TYPE_CHECKING:
    import ssl

    import urllib3

MAX_REDIRECTS = 10
SILENCE_SECONDS = 30
_REDIRECTS = (301, 302, 303, 307, 308)


class NotFound(SourceError):
    pass


@dataclass(frozen=True, kw_only=True, repr=False)
class Request:
    url: str
    limit: int
    headers: Mapping[str, str] | None = None  # for the URL's own origin only, apart from Accept
    body: bytes | None = None  # makes it a POST


@dataclass(frozen=True, kw_only=True, repr=False)
class Reply:
    status: int
    url: str  # after redirects
    headers: Mapping[str, str]
    body: bytes

    def require_success(self, what: str) -> "Reply":
        if 200 <= self.status < 300:
            return self
        if self.status in (404, 410):
            raise NotFound(f"{what} not found (HTTP {self.status})")
        advice = "; check the credentials in the repository's Secret" if self.status in (401, 403) else ""
        raise RepositoryUnreachable(f"cannot get {what}: HTTP {self.status}{advice}")

    def json(self, what: str) -> dict[str, Any]:
        self.require_success(what)
        try:
            if isinstance(value := orjson.loads(self.body), dict):
                return value
        except ValueError:
            pass
        raise RepositoryUnreachable(f"cannot get {what}: the answer is not a JSON object")


@dataclass(frozen=True, kw_only=True)
class Http:
    access: Access
    home: str  # a URL at the origin that the credentials are for
    timeout: float

    def send(self, request: Request, into: IO[bytes] | None = None) -> Reply:
        """Follows redirects. The body of a success goes to `into`, if given."""
        deadline = time.monotonic() + self.timeout
        url = request.url
        for _ in range(MAX_REDIRECTS + 1):
            with self._open(url, request, deadline) as response:
                if response.status not in _REDIRECTS or "location" not in response.headers:
                    body = self._read(response, request.limit, deadline, into)
                    return Reply(status=response.status, url=url, headers=response.headers, body=body)
                previous, url = url, split_login(urljoin(url, response.headers["location"]))[0]
            if origin(previous)[0] == "https" and origin(url)[0] == "http":
                raise RepositoryUnreachable("the server redirects from HTTPS to plain HTTP")
        raise RepositoryUnreachable(f"the server redirects more than {MAX_REDIRECTS} times")

    @contextmanager
    def _open(self, url: str, request: Request, deadline: float) -> Iterator["urllib3.BaseHTTPResponse"]:
        import urllib3

        _, host, port = origin(url)
        seconds = min(SILENCE_SECONDS, self._time_left(deadline))
        try:
            with self._pool(url) as pool:
                response = pool.urlopen(
                    "GET" if request.body is None else "POST",
                    url,
                    body=request.body,
                    headers=self._headers(url, request),
                    timeout=seconds,
                    retries=False,
                    redirect=False,
                    preload_content=False,
                )
                with response:
                    yield response
        except urllib3.exceptions.HTTPError as error:
            raise RepositoryUnreachable(self.access.without_secrets(f"{host}:{port}: {_cause(error)}")) from None
        except ValueError:
            # Its message would quote the header.
            raise SourceError(
                f"{host}:{port}: the address, proxy or token holds characters that HTTP forbids"
            ) from None

    def _headers(self, url: str, request: Request) -> dict[str, str]:
        given = {name.title(): value for name, value in (request.headers or {}).items()}
        headers = {"User-Agent": "gitops-reconciler", "Accept": given.get("Accept", "*/*")}
        if origin(url) == origin(self.home) and (authorization := self.access.credentials.authorization):
            headers["Authorization"] = authorization
        if origin(url) == origin(request.url):
            headers |= given
        return headers

    def _pool(self, url: str) -> "urllib3.PoolManager":
        import urllib3

        scheme, host, port = origin(url)
        options: dict[str, Any] = {}
        if scheme == "https":
            login = self.access.credentials
            identity = f"{login.client_certificate}\n{login.client_key}\n" if origin(url) == origin(self.home) else ""
            options["ssl_context"] = _tls(self.access.authority_for(host), identity.strip(), self.access.insecure)
            options["cert_reqs"] = options["ssl_context"].verify_mode
        proxy = self.access.proxy_for(host, port) if self.access.proxy else _machine_proxy(scheme, host, port)
        if not proxy:
            return urllib3.PoolManager(**options)
        address, userinfo = split_login(proxy if "://" in proxy else f"http://{proxy}")
        if not address.startswith(("http://", "https://")):
            raise SourceError("only http:// and https:// proxies are supported for this kind of request")
        headers = urllib3.make_headers(proxy_basic_auth=unquote(userinfo) or None)
        return urllib3.ProxyManager(address, proxy_headers=headers, **options)

    def _read(self, response: "urllib3.BaseHTTPResponse", limit: int, deadline: float, into: IO[bytes] | None) -> bytes:
        if not 200 <= response.status < 300:
            # Nothing of it is shown: it may echo credentials, or be a page that the app's author may not see.
            return b""
        buffer = io.BytesIO()
        room = limit
        while chunk := response.read1(65536, decode_content=False):
            if (room := room - len(chunk)) < 0:
                raise SourceError(f"the download is larger than {limit:,} bytes")
            (into or buffer).write(chunk)
            self._time_left(deadline)
        return buffer.getvalue()

    def _time_left(self, deadline: float) -> float:
        if (left := deadline - time.monotonic()) <= 0:
            raise RepositoryUnreachable(f"the request did not finish in {self.timeout:g}s")
        return left


@lru_cache(maxsize=64)
def _tls(authority: str, identity: str, insecure: bool) -> "ssl.SSLContext":
    import ssl

    context = ssl.create_default_context()
    # Python 3.13 turns this on, and then refuses private authorities that Git and Helm accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif authority:
        try:
            context.load_verify_locations(cadata=authority.encode("ascii", "ignore").decode())
        except (ssl.SSLError, ValueError):
            raise SourceError("the host's entry in ConfigMap argocd-tls-certs-cm is no PEM certificate") from None
    if identity:
        try:
            with memory_file(identity + "\n") as path:
                context.load_cert_chain(path, password="")
        except ssl.SSLError:
            raise SourceError("tlsClientCertData and tlsClientCertKey are no matching, unencrypted PEM pair") from None
    return context


def _machine_proxy(scheme: str, host: str, port: int) -> str:
    from urllib.request import getproxies_environment

    proxies = getproxies_environment()
    return "" if bypasses_proxy(proxies.get("no", ""), host, port) else proxies.get(scheme, "")


def _cause(error: Exception) -> str:
    """urllib3's own messages may quote the URL, whose query can hold a signature."""
    import urllib3.exceptions as errors

    if isinstance(error, errors.ProxyError):
        return f"the proxy failed: {_cause(error.original_error)}"
    if isinstance(error, errors.NewConnectionError):
        return f"cannot connect: {error.__cause__}"
    if isinstance(error, errors.TimeoutError):
        return "the server did not answer in time"
    if isinstance(error, errors.SSLError):
        return f"{error}; {TRUST_ADVICE}" if "CERTIFICATE_VERIFY_FAILED" in str(error) else str(error)
    if isinstance(error, errors.ProtocolError):
        return "the connection broke before the answer was complete"
    return str(error) if isinstance(error, OSError) else type(error).__name__
