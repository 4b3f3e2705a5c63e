"""Real Redis servers and Sentinels that speak only TLS and ask for a password."""

import json

from reconciler.sandbox.files import write_private
from reconciler.sandbox.pki import Authority
from reconciler.sandbox.ports import free_port, is_listening
from reconciler.sandbox.process import Process

# Every character that a URL, Celery's list of URLs or a Redis configuration would misread.
PLANTED = "planted-7f3a9c"
PASSWORD = f'{PLANTED}@/;#%41 "\\$x'
SENTINEL_PASSWORD = f"{PLANTED}-sentinel"


class SecureRedis:
    """A context manager that makes servers with certificates from one authority, and ends them."""

    def __init__(self, workdir, tools):
        self.workdir = workdir
        self.tools = tools
        self.authority = Authority(workdir / "pki")
        self.certificate = self.authority.issue("redis")
        self.processes = {}
        self.env = {
            "RECONCILER_REDIS_CA_FILE": str(self.authority.cert_file),
            "RECONCILER_REDIS_PASSWORD_FILE": str(write_private(workdir / "password", f"{PASSWORD}\n")),
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes.values():
            process.kill()

    def server(self, *settings, port=None):
        """Returns its port."""
        login = [f"{name} {json.dumps(PASSWORD)}" for name in ("requirepass", "masterauth")]
        return self._start([*login, 'save ""', "repl-diskless-sync-delay 0", *settings], port or free_port())

    def sentinel(self, master):
        settings = [
            f"requirepass {SENTINEL_PASSWORD}",
            f"sentinel monitor main 127.0.0.1 {master} 1",
            f"sentinel auth-pass main {json.dumps(PASSWORD)}",
            "sentinel down-after-milliseconds main 2000",
            "sentinel failover-timeout main 5000",
        ]
        return self._start(settings, free_port(), "--sentinel")

    def _start(self, settings, port, *flags):
        folder = self.workdir / str(port)
        lines = [
            "bind 127.0.0.1",
            "port 0",
            f"tls-port {port}",
            f"tls-cert-file {self.certificate.cert_file}",
            f"tls-key-file {self.certificate.key_file}",
            f"tls-ca-cert-file {self.authority.cert_file}",
            "tls-auth-clients no",
            "tls-replication yes",
            *settings,
        ]
        config = write_private(folder / "redis.conf", "\n".join(lines) + "\n")
        self.processes[port] = Process([self.tools / "redis-server", config, *flags], folder / "redis.log", cwd=folder)
        self.processes[port].wait_ready(lambda: is_listening(port))
        return port
