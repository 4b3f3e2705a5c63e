"""A Redis, its replica and a Sentinel, with every command that they run passed to a listener."""

import threading
from contextlib import suppress

import redis

from tests.support.secure_redis import PASSWORD, SENTINEL_PASSWORD, SecureRedis
from tests.support.waiting import wait_until

# Except during `fail_over`. An unplanned failover would leave two masters for a while, and so two locks.
_NEVER_MS = 600_000


class RedisPair(SecureRedis):
    def start(self, listener):
        self.master = self.server()
        self.replica = self.server(f"replicaof 127.0.0.1 {self.master}")
        self._await_replica()
        port = self.sentinel(self.master)
        self._sentinel = self._connect(port, SENTINEL_PASSWORD)
        self._give_up_after(_NEVER_MS)
        self.env |= {
            "RECONCILER_REDIS_URL": f"rediss+sentinel://127.0.0.1:{port}/main/0",
            "RECONCILER_REDIS_SENTINEL_PASSWORD": SENTINEL_PASSWORD,
        }
        for port in (self.master, self.replica):
            threading.Thread(target=self._monitor, args=(port, listener), daemon=True).start()

    def __enter__(self):
        self._ended = threading.Event()
        return self

    def __exit__(self, *_):
        self._ended.set()
        super().__exit__()

    def wipe(self):
        self._connect(self.master).flushall()

    def kill_master(self):
        self.processes[self.master].kill()

    def start_master(self):
        self.server(port=self.master)

    def prepare_failover(self):
        self._await_replica()

    def fail_over(self):
        self.kill_master()
        self._give_up_after(1000)
        wait_until(lambda: self._sentinel.sentinel_master("main")["port"] == self.replica, 180, "the failover")
        self._give_up_after(_NEVER_MS)
        self.master, self.replica = self.replica, self.master
        self.server(f"replicaof 127.0.0.1 {self.master}", port=self.replica)

    def _give_up_after(self, milliseconds):
        self._sentinel.sentinel_set("main", "down-after-milliseconds", milliseconds)

    def _await_replica(self):
        replica = self._connect(self.replica)
        wait_until(lambda: replica.info("replication")["master_link_status"] == "up", what="the replica")

    def _connect(self, port, password=PASSWORD):
        trust = str(self.authority.cert_file)
        return redis.Redis("127.0.0.1", port, password=password, ssl=True, ssl_ca_certs=trust, protocol=2)

    def _monitor(self, port, listener):
        while not self._ended.wait(0.05):
            if port == self.master:
                with suppress(redis.RedisError, OSError), self._connect(port).monitor() as monitor:
                    while True:
                        listener(str(monitor.connection.read_response()))
