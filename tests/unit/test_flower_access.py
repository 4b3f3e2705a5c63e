"""Where Flower may listen. Nothing here opens a socket."""

from types import SimpleNamespace

import click
import pytest

from workers.flower.server import DEFAULTS, check_access


def options(**given):
    return SimpleNamespace(**{**DEFAULTS, "basic_auth": None, "auth": "", "unix_socket": "", **given})


@pytest.mark.parametrize("address", ["", "0.0.0.0", "::", "192.0.2.1", "127.0.0.1.example.com"])
def test_another_address_needs_authentication(address):
    with pytest.raises(click.UsageError, match="without authentication"):
        check_access(options(address=address))
    for login in ("", "admin", "admin:"):
        with pytest.raises(click.UsageError, match="may not be empty"):
            check_access(options(address=address, basic_auth=["other:pw", login]))
    assert check_access(options(address=address, basic_auth=["admin:pw"])) is None
    assert check_access(options(address=address, auth=".*@example.com")) is None


@pytest.mark.parametrize("given", [{}, {"address": "localhost"}, {"address": "::1"}])
def test_loopback_needs_none(given):
    assert check_access(options(**given)) is None
