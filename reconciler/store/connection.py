"""Connects to Redis with deadlines, and names it in errors without its password."""

import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import redis
from kombu.exceptions import BatchPublishError, OperationalError
from redis.backoff import NoBackoff
from redis.retry import Retry

from reconciler.compat.redis import following_failovers
from reconciler.errors import Outage
from reconciler.model.redact import redact
from reconciler.store.endpoint import OURS, Endpoint, endpoint
from reconciler.store.keys import PREFIX

SOCKET_TIMEOUT = 5.0
SENTINEL_TIMEOUT = 2.0
# A worker waits for tasks without a deadline. These end its wait within 30 s when Redis's machine has vanished.
_KEEPALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3, "TCP_USER_TIMEOUT": 30_000}
SOCKET_OPTIONS = {
    "socket_timeout": SOCKET_TIMEOUT,
    "socket_connect_timeout": SOCKET_TIMEOUT,
    "socket_keepalive": True,
    "socket_keepalive_options": {getattr(socket, name): n for name, n in _KEEPALIVE.items() if hasattr(socket, name)},
}
REDIS_ERRORS = (redis.RedisError, OperationalError, BatchPublishError)
_USING_SLOTS = ("admission", "finish")

# redis-py types each reply as "a value or an awaitable", which no caller can use.
Redis = Any


def connect(url: str, prefix: str = OURS) -> Redis:
    place = endpoint(url, prefix)
    options: dict[str, Any] = {
        **_wire_options(place),
        "db": place.db,
        "username": place.username or None,
        "password": place.password or None,
        "decode_responses": True,
        "max_connections": 1000,
        # One retry replaces a pooled connection that died with the last Redis.
        "retry": Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
    }
    if place.master_name:
        sentinels: Any = redis.Sentinel(place.hosts, sentinel_kwargs=sentinel_options(place), **options)
        return sentinels.master_for(place.master_name)
    client: Redis = redis.Redis(*place.hosts[0], **options)
    client.connection_pool.connection_class = following_failovers(client.connection_pool.connection_class)
    return client


def sentinel_options(place: Endpoint) -> dict[str, Any]:
    """For the connections to the Sentinels themselves. A silent one must soon give way to the next."""
    deadlines = {"socket_timeout": SENTINEL_TIMEOUT, "socket_connect_timeout": SENTINEL_TIMEOUT}
    return {**_wire_options(place), **deadlines, "password": place.sentinel_password or None}


def _wire_options(place: Endpoint) -> dict[str, Any]:
    return {**SOCKET_OPTIONS, "protocol": 2, **({"ssl": True, **place.tls} if place.tls else {})}


def script(client: Redis, name: str) -> Any:
    """A script from lua/, with the shared functions before it."""
    folder = files("reconciler.store") / "lua"
    names = ("shared", "slots", name) if name in _USING_SLOTS else ("shared", name)
    parts = ((folder / f"{each}.lua").read_text() for each in names)
    return client.register_script("\n".join((f'local P = "{PREFIX}"', *parts)))


@contextmanager
def reaching(url: str) -> Iterator[None]:
    """Turn any Redis failure into an Outage."""
    try:
        yield
    except REDIS_ERRORS as error:
        if _is_full(error):
            raise Outage(f"cannot use Redis at {endpoint(url)}: {explain(error)}.") from None
        advice = (
            "Check RECONCILER_REDIS_PASSWORD, or the password in RECONCILER_REDIS_URL."
            if isinstance(error, redis.AuthenticationError)
            else "Set RECONCILER_REDIS_URL, or start `reconciler up`."
        )
        raise Outage(f"cannot reach Redis at {endpoint(url)}: {explain(error).rstrip('.')}. {advice}") from None


def explain(error: BaseException) -> str:
    """redis-py describes each Sentinel that failed by its whole configuration. Only the causes are kept."""
    if _is_full(error):
        return "it has reached its maxmemory and refuses writes; raise that limit, or free some memory"
    return redact(re.sub(r"<redis\.\S*client\.Redis\(.*?\)>\)> - ", "", str(error)))


def _is_full(error: BaseException) -> bool:
    """kombu wraps the error that it met."""
    return any(isinstance(each, redis.OutOfMemoryError) for each in (error, error.__cause__))
