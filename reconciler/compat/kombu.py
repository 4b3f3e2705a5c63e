"""Corrections to kombu's Redis transport. They are subclasses, so another Celery app in the process is left alone."""

from typing import Any

import redis
from kombu.connection import Connection, ConnectionPool, PooledConnection
from kombu.transport import redis as stock
from kombu.transport import virtual

from reconciler.compat.redis import following_failovers, require_writable

_RECONNECT_PAUSES = {"interval_start": 1, "interval_step": 1, "interval_max": 3}


class _InMemoryQoS(virtual.QoS):  # type: ignore[misc]
    """Counts the messages in hand without copying each to Redis, from where a dead worker's return only after an hour.

    Leases and the lines of waiting apps bring that work back within seconds.
    """

    def restore_unacked(self) -> list[object]:
        """Those that cannot be put back are no loss either, and kombu would dump them into a file."""
        super().restore_unacked()
        return []


class _Channel(stock.Channel):  # type: ignore[misc]
    """Opens only to a Redis that takes writes, and survives its loss."""

    ack_emulation = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """kombu pauses only between failures to connect. A worker that got any further would restart in a loop."""
        super().__init__(*args, **kwargs)
        self.QoS = _InMemoryQoS
        try:
            require_writable(self.client)
        except redis.RedisError:
            self.close()
            raise

    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        """Losing Redis with a task in hand closes a channel twice, and the second time would crash the worker."""
        if self.connection is None or self.connection.client is None:
            raise redis.ConnectionError("the connection to Redis is closed")
        params = super()._connparams(asynchronous)
        return {**params, "connection_class": following_failovers(params["connection_class"])}


class _SentinelChannel(_Channel, stock.SentinelChannel):  # type: ignore[misc]
    """The same, by way of Sentinel."""


class _Transport(stock.Transport):  # type: ignore[misc]
    """A refusal, such as that of a full Redis, would end the worker. As a lost connection, it is waited out."""

    Channel = _Channel
    connection_errors = (*stock.Transport.connection_errors, redis.ResponseError)


class _SentinelTransport(_Transport, stock.SentinelTransport):  # type: ignore[misc]
    """The same, by way of Sentinel."""

    Channel = _SentinelChannel


class BrokerConnection(Connection):  # type: ignore[misc]
    """Uses the transports above, and keeps passwords out of what Celery logs and sends through Redis to Flower."""

    def get_transport_cls(self) -> type:
        return _SentinelTransport if self.transport_cls == "sentinel" else _Transport

    def Pool(self, limit: int | None = None, **options: Any) -> ConnectionPool:
        return _Pool(self, limit, **options)

    def switch(self, url: str) -> None:
        """Moving on to the next Sentinel would forget a login that is not in its URL."""
        login: tuple[Any, Any] = self.userid, self.password
        super().switch(url)
        self.userid: Any = login[0]
        self.password: Any = login[1]

    def info(self) -> dict[str, Any]:
        options = {name: value for name, value in self.transport_options.items() if name != "sentinel_kwargs"}
        return {**super().info(), "password": None, "transport_options": options}

    def __eqhash__(self) -> tuple[object, str]:
        """kombu shares pools between equal connections, and would lend an unverified one to a client that verifies."""
        return super().__eqhash__(), repr(self.ssl)

    def ensure_connection(self, *args: Any, **kwargs: Any) -> Any:
        """By default a worker would stay away for up to 30 s after Redis is back."""
        return super().ensure_connection(*args, **{**_RECONNECT_PAUSES, **kwargs})


class _PooledBrokerConnection(BrokerConnection, PooledConnection):  # type: ignore[misc]
    """The same, lent by a pool."""


class _Pool(ConnectionPool):  # type: ignore[misc]
    """kombu's own pool lends stock connections, whatever the class of the one that it copies."""

    def new(self) -> BrokerConnection:
        return _PooledBrokerConnection(self, **dict(self.connection._info(resolve=False)))
