"""Loopback ports that nobody else is given between our choosing one and a server listening on it."""

import socket
import sys

LOOPBACK = "127.0.0.1"

_reservations: list[socket.socket] = []


def free_port() -> int:
    """A port that stays ours for as long as this process lives, so its server can also be restarted on it.

    Linux hands out no port that is bound, yet lets a server with SO_REUSEADDR listen on one that nobody listens on.
    """
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind((LOOPBACK, 0))
    port: int = reservation.getsockname()[1]
    if sys.platform == "linux":
        _reservations.append(reservation)
    else:
        reservation.close()
    return port


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
        return True


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((LOOPBACK, port)) == 0
