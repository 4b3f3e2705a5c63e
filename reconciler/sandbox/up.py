"""`reconciler up`: the roles against the user's own cluster, with an embedded Redis unless they name one."""

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from reconciler.cluster.api import Cluster
from reconciler.cluster.argocd import refuse_beside_argocd, refuse_once_argocd_starts
from reconciler.cluster.connection import Connection
from reconciler.config import Config, redis_url_file
from reconciler.errors import InputError
from reconciler.sandbox.files import write_private
from reconciler.sandbox.ports import LOOPBACK
from reconciler.sandbox.redis_server import RedisServer
from reconciler.sandbox.roles import choose_flower_port, choose_webhook_port, running_roles
from reconciler.sandbox.supervisor import Supervisor, interruptible
from reconciler.sandbox.tools import ensure_redis


def run_up(*, workers: int, flower_port: int | None, report: Callable[[str], None]) -> None:
    config = Config.from_env()
    cluster = Cluster(Connection.control(), timeout=config.cluster_timeout)
    if cluster.resource("argoproj.io", "Application") is None:
        raise InputError(f"{cluster.server} has no Application CRD: run `reconciler install` first")
    refuse_beside_argocd(cluster, config.namespace)
    port, webhook_port = choose_flower_port(flower_port), choose_webhook_port()
    with interruptible(), contextlib.ExitStack() as stack:
        url = os.environ.get("RECONCILER_REDIS_URL") or stack.enter_context(_embedded_redis(config.cache_dir, report))
        env = {"RECONCILER_REDIS_URL": url}
        flower = stack.enter_context(
            running_roles(
                workers=workers, flower_port=port, webhook_port=webhook_port, env=env, logs=None, report=report
            )
        )
        report(f"Reconciling the Applications in namespace {config.namespace} of {cluster.server}")
        report(f"Git pushes go to http://{LOOPBACK}:{webhook_port}/api/webhook")
        report(f"Flower is at {flower}. Ctrl-C stops everything.")
        with contextlib.suppress(KeyboardInterrupt):
            refuse_once_argocd_starts(cluster, config.namespace)
        report("Stopping")


@contextlib.contextmanager
def _embedded_redis(cache_dir: Path, report: Callable[[str], None]) -> Iterator[str]:
    announcement = redis_url_file()
    cache_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with announcement.with_suffix(".lock").open("w") as lock, tempfile.TemporaryDirectory() as workdir:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"another `reconciler up` is using {cache_dir}: stop it, or give this one its own RECONCILER_CACHE_DIR"
            ) from None
        redis = RedisServer(Path(workdir), ensure_redis(cache_dir))
        with Supervisor({"redis": redis.start}, report):
            try:
                write_private(announcement, redis.url + "\n")
                yield redis.url
            finally:
                announcement.unlink(missing_ok=True)
