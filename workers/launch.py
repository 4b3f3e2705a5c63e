"""`reconciler worker`."""

import os

from celery.bin.worker import worker

from reconciler.errors import InputError
from reconciler.model.clusters import pool_name
from workers.celery_app import app, queues_of
from workers.command import run

_POOL_HELP = "  --pool NAME  Serve only the clusters pinned to this pool. Celery's own --pool is -P.\n"


def main(argv: list[str]) -> None:
    pool, argv = split_pool(argv)
    if pool is not None:
        os.environ["RECONCILER_POOL"] = pool
        app.conf.task_queues = queues_of(pool)
    if "--help" in argv:
        print(_POOL_HELP)
    else:
        from workers.runtime import services

        services()  # A missing kubeconfig is better found now than by each task.
    # A name of its own, so that several workers can share a host. Workers need not know of each other.
    defaults = [f"--hostname=worker-{os.getpid()}@%h", "--without-mingle", "--without-gossip"]
    run(worker, [*defaults, *argv])


def split_pool(argv: list[str]) -> tuple[str | None, list[str]]:
    """Our `--pool`, if given, and the arguments for Celery."""
    pool, rest, words = None, [], iter(argv)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag != "--pool":
            rest.append(word)
        elif (text := value if equals else next(words, None)) is None:
            raise InputError("--pool needs a name")
        else:
            pool = pool_name(text, "--pool")
    return pool, rest
