"""`reconciler app terminate`, `pause`, `resume` and `approve`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from reconciler.cli import selection, waiting
from reconciler.cli.app import held_deletions
from reconciler.cli.durations import seconds_of
from reconciler.cli.output import Format, Output, note, show
from reconciler.cli.text import counted
from reconciler.errors import InputError, Unreachable

if TYPE_CHECKING:
    from reconciler.client.client import Client
    from reconciler.client.pending import Batch


def terminate(
    names: selection.Names = None,
    all_apps: selection.All = False,
    selector: selection.Selector = None,
    project: selection.Project = None,
    cluster: selection.Cluster = None,
    no_wait: waiting.Async = False,
    timeout: waiting.Timeout = "0",
    output: Output = Format.TEXT,
) -> None:
    """End the running sync. Running hooks are deleted; what was applied stays."""
    deadline, client = waiting.CommandDeadline(timeout), waiting.connect()
    apps = chosen_apps(client, names, all_apps, selection.criteria(selector, project, cluster), deadline)
    _finish(
        client.terminate_many(apps, timeout=deadline.seconds), "terminate", "Terminating", no_wait, deadline, output
    )


def pause(
    duration: Annotated[str, typer.Option("--for", metavar="DURATION", help="How long, such as 2h. At most 30d.")],
    names: selection.Names = None,
    all_apps: Annotated[bool, typer.Option("--all", help="The whole fleet, apps added meanwhile too.")] = False,
    selector: selection.Selector = None,
    project: selection.Project = None,
    cluster: selection.Cluster = None,
    reason: Annotated[str, typer.Option("--reason", help="Shown wherever the app is.")] = "",
    no_wait: waiting.Async = False,
    timeout: waiting.Timeout = "0",
    output: Output = Format.TEXT,
) -> None:
    """Stop automatic syncs and heals for a while. Drift is still shown."""
    seconds = seconds_of("--for", duration)
    chosen, deadline, client = (
        selection.criteria(selector, project, cluster),
        waiting.CommandDeadline(timeout),
        waiting.connect(),
    )
    selection.check_choice(names, all_apps, chosen)
    apps = [] if all_apps and not any(chosen.values()) else chosen_apps(client, names, all_apps, chosen, deadline)
    paused = client.pause(apps, seconds, reason) if apps else client.pause_fleet(seconds, reason)
    what = counted(len(apps), "app") if len(apps) > 1 else "".join(apps) or "The fleet"
    if not no_wait:
        _let_reconciles_end(client, apps, deadline)
    show(output, {**paused.to_json(), "apps": apps}, lambda: [f"{what} paused until {paused.until}"])


def resume(
    names: selection.Names = None,
    all_apps: Annotated[bool, typer.Option("--all", help="End the fleet's pause. Apps' own pauses go on.")] = False,
    selector: selection.Selector = None,
    project: selection.Project = None,
    cluster: selection.Cluster = None,
    only_pause: Annotated[bool, typer.Option("--pause", help="End the pause, and leave any hold.")] = False,
    hold: Annotated[bool, typer.Option("--hold", help="End the hold after a rollback, and follow Git again.")] = False,
    no_wait: waiting.Async = False,
    timeout: waiting.Timeout = "0",
    output: Output = Format.TEXT,
) -> None:
    """End an app's pause or, if it is not paused, its hold after a rollback."""
    chosen, deadline, client = (
        selection.criteria(selector, project, cluster),
        waiting.CommandDeadline(timeout),
        waiting.connect(),
    )
    selection.check_choice(names, all_apps, chosen)
    if all_apps and not any(chosen.values()):
        if hold:
            raise InputError("--all ends only the fleet's pause. For --hold, name the apps or select them")
        client.resume_fleet()
        if not no_wait:
            _let_reconciles_end(client, [], deadline)
        show(output, [], lambda: ["The fleet is no longer paused"])
        return
    apps = chosen_apps(client, names, all_apps, chosen, deadline)
    batch = client.resume_many(apps, pause=only_pause, hold=hold, timeout=deadline.seconds)
    _finish(batch, "resume", "Resuming", no_wait, deadline, output)


def approve(
    names: selection.Names = None,
    all_apps: selection.All = False,
    selector: selection.Selector = None,
    project: selection.Project = None,
    cluster: selection.Cluster = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask, even on a terminal.")] = False,
    no_wait: waiting.Async = False,
    timeout: waiting.Timeout = "0",
    output: Output = Format.TEXT,
) -> None:
    """Show the deletions that wait for a person, and confirm exactly those."""
    deadline, client = waiting.CommandDeadline(timeout), waiting.connect()
    apps = chosen_apps(client, names, all_apps, selection.criteria(selector, project, cluster), deadline)
    shown = {app: found for app in apps if (found := client.awaiting_approval(app))}
    if not shown:
        raise InputError("no deletion waits for approval")
    for app, objects in shown.items():
        held_deletions.show_deletions(app, objects)
    if not yes and held_deletions.can_ask() and not typer.confirm("Delete them?", err=True):
        raise typer.Exit(1)
    _finish(client.approve_many(shown, timeout=deadline.seconds), "approve", "Approving", no_wait, deadline, output)


def chosen_apps(
    client: "Client",
    names: Sequence[str] | None,
    all_apps: bool,
    chosen: selection.Criteria,
    deadline: waiting.CommandDeadline,
) -> list[str]:
    selection.check_choice(names, all_apps, chosen)
    apps = client.select(names or (), all_apps=all_apps, timeout=deadline.seconds, **chosen)
    selection.check_matched(apps, chosen)
    if not apps:
        raise InputError("there are no apps")
    return apps


def _finish(
    batch: "Batch", action: str, doing: str, no_wait: bool, deadline: waiting.CommandDeadline, output: Format
) -> NoReturn:
    if no_wait:
        waiting.report_queued(batch, action, output)
    results = waiting.collect(batch, doing, deadline, queues=action != "terminate")
    waiting.report(results, output, lambda: waiting.result_table(results))


def _let_reconciles_end(client: "Client", apps: list[str], deadline: waiting.CommandDeadline) -> None:
    """So that no heal begun before a pause lands after this command. The change itself needs no worker."""
    with suppress(Unreachable):
        batch = client.refresh_many(apps, all_apps=not apps, timeout=deadline.seconds)
        if not [result for result in waiting.collect(batch, "Telling the workers", deadline) if result.exit_code == 3]:
            return
    note("The change is saved, but not every worker has confirmed it.")
