"""`reconciler cluster`."""

import typer

cli = typer.Typer(no_args_is_help=True, help="Register clusters and show their state.")
