"""`reconciler beat`."""

from reconciler.cluster.connection import Connection
from workers import app


def main(argv: list[str]) -> None:
    if "--help" not in argv:
        Connection.control()  # A missing kubeconfig gets a plain error rather than Celery's traceback.
    app.start(["--quiet", "beat", *argv])
