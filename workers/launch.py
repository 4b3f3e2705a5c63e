"""`reconciler worker`."""

import os

from workers.celery_app import app


def main(argv: list[str]) -> None:
    if "--help" not in argv:
        from workers.runtime import services

        services()  # A missing kubeconfig is better found now than by each task.
    # A name of its own, so that several workers can share a host. Workers need not know of each other.
    defaults = [f"--hostname=worker-{os.getpid()}@%h", "--without-mingle", "--without-gossip"]
    app.start(["--quiet", "worker", *defaults, *argv])
