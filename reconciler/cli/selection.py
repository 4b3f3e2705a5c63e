"""The flags that choose apps."""

from collections.abc import Sequence, Sized
from typing import Annotated, TypedDict

import typer

from reconciler.errors import InputError

Name = Annotated[str, typer.Argument(metavar="NAME", help="The Application.")]
Names = Annotated[list[str] | None, typer.Argument(metavar="NAME", help="Applications.", show_default=False)]
_PANEL = "Choosing apps"
All = Annotated[bool, typer.Option("--all", help="Every app.", rich_help_panel=_PANEL)]
Selector = Annotated[
    list[str] | None,
    typer.Option(
        "--selector",
        "-l",
        metavar="LABELS",
        help="Apps with these labels, as in env=prod,tier!=db.",
        rich_help_panel=_PANEL,
    ),
]
Project = Annotated[
    list[str] | None,
    typer.Option("--project", "-p", metavar="NAME", help="Apps in this project.", rich_help_panel=_PANEL),
]
Cluster = Annotated[
    list[str] | None,
    typer.Option(
        "--cluster", "-c", metavar="NAME", help="Apps on this cluster: a name or URL.", rich_help_panel=_PANEL
    ),
]


class Criteria(TypedDict):
    """Keywords for `Client.list` and `Client.select`."""

    selector: str
    project: str
    cluster: str


def criteria(selector: Sequence[str] | None, project: Sequence[str] | None, cluster: Sequence[str] | None) -> Criteria:
    return Criteria(
        selector=",".join(filled("--selector", selector)),
        project=single("--project", project),
        cluster=single("--cluster", cluster),
    )


def check_choice(names: Sequence[str] | None, all_apps: bool, chosen: Criteria) -> None:
    selects = all_apps or any(chosen.values())
    if names and selects:
        raise InputError("give either names or --all, --selector, --project and --cluster; not both")
    if not names and not selects:
        raise InputError("name an app, or choose some with --all, --selector, --project or --cluster")


def check_matched(apps: Sized, chosen: Criteria) -> None:
    """A mistyped label must not pass for a finished deployment."""
    if not apps and (flags := " ".join(f"--{flag} {value}" for flag, value in chosen.items() if value)):
        raise InputError(f"no app matches {flags}")


def filled(flag: str, values: Sequence[str] | None) -> list[str]:
    """An unset shell variable must not widen a selection or drop a check."""
    if not all(value.strip() for value in values or ()):
        raise InputError(f"{flag} is empty")
    return [value.strip() for value in values or ()]


def single(flag: str, values: Sequence[str] | None) -> str:
    first, *rest = filled(flag, values) or [""]
    if rest:
        raise InputError(f"{flag} can be given only once")
    return first
