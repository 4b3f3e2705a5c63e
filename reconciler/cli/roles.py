"""The long-running roles. They are started by name, since `reconciler` never imports what builds on it."""

import gc
import importlib
from collections.abc import Callable

import typer

from reconciler.compat.structlog import import_without_rich

ROLES = {
    "worker": (
        "workers.launch",
        "Run a worker, which reconciles apps. Flags other than --pool go to Celery.",
    ),
    "beat": ("beat_schedule.launch", "Run the scheduler, which queues each app when due. Further flags go to Celery."),
    "server": ("workers.server.launch", "Run the HTTP API, through which teams and pipelines act with a token."),
    "flower": ("workers.flower.launch", "Run the dashboard. Further flags go to Flower."),
    "watcher": ("workers.watcher.launch", "Run a watcher, which queues an app when one of its objects changes."),
    "webhook": ("workers.webhook.launch", "Run the receiver that turns Git pushes into refreshes."),
}
_PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True, "allow_interspersed_args": False}


def register(cli: typer.Typer, panel: str) -> None:
    for name, (module, summary) in ROLES.items():
        add = cli.command(
            name, help=summary, add_help_option=False, context_settings=_PASS_THROUGH, rich_help_panel=panel
        )
        add(_launcher(module))


def _launcher(module: str) -> Callable[[typer.Context], None]:
    def launch(context: typer.Context) -> None:
        # Loading makes little garbage and many lasting objects, which the collector would walk again and again.
        gc.set_threshold(20_000, 10, 10)
        import_without_rich()
        raise typer.Exit(importlib.import_module(module).main(list(context.args)) or 0)

    return launch
