"""Connects to Redis with deadlines, and names it in errors without its password."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import redis
from kombu.exceptions import OperationalError
from redis.backoff import NoBackoff
from redis.retry import Retry

from reconciler.errors import InputError, Unreachable
from reconciler.model.redact import redact
from reconciler.store.keys import PREFIX

SOCKET_TIMEOUT = 5.0
REDIS_ERRORS = (redis.RedisError, OperationalError)

# redis-py types each reply as "a value or an awaitable", which no caller can use.
Redis = Any


def connect(url: str) -> Redis:
    try:
        return redis.Redis.from_url(
            url,
            decode_responses=True,
            protocol=2,
            socket_timeout=SOCKET_TIMEOUT,
            socket_connect_timeout=SOCKET_TIMEOUT,
            max_connections=1000,
            # One retry replaces a pooled connection that died with the last Redis.
            retry=Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
        )
    except ValueError:
        raise InputError("RECONCILER_REDIS_URL must look like redis://host:6379/0") from None


def script(client: Redis, name: str) -> Any:
    """A script from lua/, with the shared functions before it."""
    folder = files("reconciler.store") / "lua"
    parts = (f'local P = "{PREFIX}"', (folder / "shared.lua").read_text(), (folder / f"{name}.lua").read_text())
    return client.register_script("\n".join(parts))


@contextmanager
def reaching(url: str) -> Iterator[None]:
    """Turn any Redis failure into Unreachable."""
    try:
        yield
    except REDIS_ERRORS as error:
        raise Unreachable(
            f"cannot reach Redis at {redact(url).partition('?')[0]}: {redact(str(error)).rstrip('.')}. "
            "Set RECONCILER_REDIS_URL, or start `reconciler up`."
        ) from None
