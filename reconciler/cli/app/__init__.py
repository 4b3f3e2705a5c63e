"""`reconciler app`: commands that go through the workers."""

import typer

from reconciler.cli.app import read, refresh, sync, wait

cli = typer.Typer(no_args_is_help=True, help="List, inspect and sync Applications.")
cli.command("list")(read.list_apps)
cli.command()(read.get)
cli.command()(read.diff)
cli.command()(sync.sync)
cli.command()(refresh.refresh)
cli.command()(wait.wait)
