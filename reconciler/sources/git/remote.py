"""Turns a `repoURL` into something that is safe to hand to Git."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

from reconciler.errors import SourceError

MAX_URL_LENGTH = 4096

_HOST = r"(?:\w[\w.-]*|\[[0-9a-fA-F:.]+\])"
_URL = re.compile(rf"(?P<scheme>\w+)://(?:(?P<userinfo>[^/]*)@)?(?P<host>{_HOST}(?::\d+)?)(?P<path>/[^?#]*)?")
_SSH_USER = r"\w[\w.@+-]*"
_SCP_STYLE = re.compile(rf"(?:{_SSH_USER}@)?{_HOST}:(?![-:]|//)[^@]+")
_FORMS = "use https://, http://, ssh://, git://, user@host:path or file://"
_USERNAME, _PASSWORD = "RECONCILER_GIT_USERNAME", "RECONCILER_GIT_PASSWORD"
# Git runs this in a shell whose printf is built in, so the values appear on no command line.
_CREDENTIAL_HELPER = f'!f() {{ printf "username=%s\\npassword=%s\\n" "${_USERNAME}" "${_PASSWORD}"; }}; f'


@dataclass(frozen=True, kw_only=True)
class Remote:
    url: str  # holds no credentials
    protocol: str
    local_path: str = ""
    config: tuple[tuple[str, str], ...] = ()
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def key(self) -> str:
        """Names the mirror. Credentials are part of it: what they fetched must not serve a URL that lacks them."""
        return hashlib.sha256(repr((self.url, sorted(self.secrets.items()))).encode()).hexdigest()[:32]

    def without_secrets(self, message: str) -> str:
        """A server may echo what it was sent. Short user names stay: they are no tokens, and would match any word."""
        for name, secret in self.secrets.items():
            if len(secret) >= (8 if name == _USERNAME else 1):
                message = message.replace(secret, "***")
        return message


def parse_remote(url: str) -> Remote:
    """Errors do not quote the URL: a password in a malformed one cannot be found and removed."""
    url = url.strip()
    if not url:
        raise SourceError("repoURL is empty")
    if url.startswith("-"):
        raise SourceError("repoURL looks like a Git option")
    if len(url) > MAX_URL_LENGTH or not unquote(url).isprintable():
        raise SourceError(f"repoURL holds control characters or is longer than {MAX_URL_LENGTH} characters")
    if url.lower().startswith("file://"):
        host, _, path = unquote(url[len("file://") :]).partition("/")
        if host not in ("", "localhost"):
            raise SourceError("repoURL must give an absolute path after file://, as in file:///srv/repo.git")
        return _local("/" + path)
    if url.partition("/")[0] in ("", ".", ".."):
        return _local(url)
    if match := _URL.fullmatch(url):
        return _network(match["scheme"].lower(), match["userinfo"] or "", match["host"], match["path"] or "")
    if _SCP_STYLE.fullmatch(url):
        return Remote(url=url, protocol="ssh")
    raise SourceError(f"repoURL is not a supported Git URL: {_FORMS}, with special characters percent-encoded")


def refuse_own_cache(remote: Remote, cache: Path) -> None:
    """Our mirrors hold other apps' private repositories."""
    if remote.local_path:
        guarded = os.path.realpath(cache)
        if any(Path(os.path.realpath(place)).is_relative_to(guarded) for place in _places_read(remote.local_path)):
            raise SourceError("repoURL points into the reconciler's own cache")


def _local(path: str) -> Remote:
    path = str(Path(path).absolute())
    return Remote(url="file://" + quote(path), protocol="file", local_path=path)


def _network(scheme: str, userinfo: str, host: str, path: str) -> Remote:
    if scheme == "ssh":
        if userinfo and not re.fullmatch(_SSH_USER, unquote(userinfo)):
            raise SourceError("an ssh:// repoURL takes a plain user name and no password")
        return Remote(url=f"ssh://{userinfo}{'@' if userinfo else ''}{host}{path}", protocol="ssh")
    if scheme not in ("https", "http", "git"):
        raise SourceError(f"the {scheme}:// transport is not supported: {_FORMS}")
    if not userinfo:
        return Remote(url=f"{scheme}://{host}{path}", protocol=scheme)
    username, _, password = userinfo.partition(":")
    return Remote(
        url=f"{scheme}://{host}{path}",
        protocol=scheme,
        # The empty helper keeps the user's own helpers from storing the password. Ours answers for this host only.
        config=(("credential.helper", ""), (f"credential.{scheme}://{host}.helper", _CREDENTIAL_HELPER)),
        secrets={_USERNAME: unquote(username), _PASSWORD: unquote(password)},
    )


def _places_read(path: str) -> Iterator[str]:
    """Everywhere Git may look for this repository: it tries suffixes, and follows links kept in files."""
    waiting = [path + suffix for suffix in ("", "/.git", ".git", ".git/.git")]
    seen = set()
    while waiting:
        place = waiting.pop()
        if (real := os.path.realpath(place)) in seen:
            continue
        seen.add(real)
        yield from (real, f"{real}/objects", f"{real}/objects/pack")
        links = [line.removeprefix("gitdir: ") for line in _lines(place) if line.startswith("gitdir: ")]
        waiting += [os.path.join(os.path.dirname(place), link) for link in links]
        waiting += [os.path.join(real, line) for line in _lines(f"{real}/commondir")]
        waiting += [os.path.join(real, "objects", line, "..") for line in _lines(f"{real}/objects/info/alternates")]


def _lines(path: str) -> list[str]:
    if not os.path.isfile(path):
        return []
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read(65536).replace(b"\0", b"")).splitlines()
    except OSError:
        return []
