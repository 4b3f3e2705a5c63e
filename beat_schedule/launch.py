"""`reconciler beat`."""

from celery.bin.beat import beat

from reconciler.cluster.connection import Connection
from workers.command import run


def main(argv: list[str]) -> None:
    if "--help" not in argv:
        Connection.control()  # A missing kubeconfig gets a plain error rather than Celery's traceback.
    run(beat, argv)
