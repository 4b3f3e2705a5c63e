"""TLS and passwords against a real Redis, through our client and through Celery's broker."""

import pytest

from reconciler.errors import Unreachable
from reconciler.sandbox.pki import Authority
from reconciler.store.broker import Lane, Message, celery_app, publish
from reconciler.store.connection import connect, reaching
from tests.support.secure_redis import PLANTED, SecureRedis

pytestmark = pytest.mark.parametrize(
    "use",
    [
        pytest.param(lambda url: connect(url).rpush(Lane.POLLS.queue(), "x"), id="client"),
        pytest.param(lambda url: publish(celery_app(url), [Message("a", Lane.POLLS.queue(), "x", "1")]), id="celery"),
    ],
)


@pytest.fixture
def servers(tools, tmp_path, monkeypatch):
    with SecureRedis(tmp_path, tools) as servers:
        for name, value in servers.env.items():
            monkeypatch.setenv(name, value)
        yield servers


def refusal(use, url):
    with pytest.raises(Unreachable) as caught, reaching(url):
        use(url)
    assert PLANTED not in str(caught.value)
    return str(caught.value)


def test_a_client_certificate_and_an_acl_user(use, servers, monkeypatch):
    url = f"rediss://127.0.0.1:{servers.server('tls-auth-clients yes', f'user me on >{PLANTED} ~* &* +@all')}/2"
    certificate = servers.authority.issue("client")
    monkeypatch.delenv("RECONCILER_REDIS_PASSWORD_FILE")
    monkeypatch.setenv("RECONCILER_REDIS_USERNAME", "me")
    monkeypatch.setenv("RECONCILER_REDIS_PASSWORD", PLANTED)
    monkeypatch.setenv("RECONCILER_REDIS_CERT_FILE", str(certificate.cert_file))
    monkeypatch.setenv("RECONCILER_REDIS_KEY_FILE", str(certificate.key_file))
    use(url)
    assert connect(url).llen(Lane.POLLS.queue()) == 1


def test_an_unknown_authority_is_refused_unless_checks_are_turned_off(use, servers, monkeypatch, tmp_path):
    url = f"rediss://127.0.0.1:{servers.server()}"
    monkeypatch.setenv("RECONCILER_REDIS_CA_FILE", str(Authority(tmp_path / "other").cert_file))
    assert "certificate verify failed" in refusal(use, url)
    monkeypatch.delenv("RECONCILER_REDIS_CA_FILE")
    assert "certificate verify failed" in refusal(use, url)
    use(f"{url}?ssl_cert_reqs=none")


def test_a_certificate_for_another_name_is_refused(use, servers):
    port = servers.server("bind 127.0.0.1 127.0.0.2")
    assert "mismatch" in refusal(use, f"rediss://127.0.0.2:{port}")


def test_a_wrong_password_is_explained(use, servers):
    assert "password" in refusal(use, f"rediss://:{PLANTED}-wrong@127.0.0.1:{servers.server()}")
