"""`reconciler up`."""

from functools import partial
from typing import Annotated

import typer

Workers = Annotated[int, typer.Option("--workers", min=1, max=64, help="Worker processes to run.")]
FlowerPort = Annotated[
    int | None,
    typer.Option("--flower-port", min=1, max=65535, help="Flower's port.", show_default="5555, or else a free one"),
]


def up(workers: Workers = 2, flower_port: FlowerPort = None) -> None:
    """Run every role on this machine, with an embedded Redis unless RECONCILER_REDIS_URL is set."""
    from reconciler.sandbox.up import run_up

    run_up(workers=workers, flower_port=flower_port, report=partial(typer.echo, err=True))
