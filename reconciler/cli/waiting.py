"""Waits for what a command asked, shows progress meanwhile, and reports each app's outcome."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from reconciler.cli.durations import seconds_of
from reconciler.cli.output import Format, note, report_error, show
from reconciler.cli.progress import progress
from reconciler.cli.tables import table
from reconciler.cli.text import counted, state
from reconciler.errors import TimedOut, Unreachable, WaitTimedOut
from reconciler.model.times import format_duration
from reconciler.model.words import short_revision

if TYPE_CHECKING:
    from reconciler.client.client import Client
    from reconciler.client.pending import Batch
    from reconciler.model.reports import AppSummary, Result

Timeout = Annotated[
    str, typer.Option("--timeout", metavar="DURATION", help="Give up after this long: 90, 90s or 5m. 0 is no limit.")
]
Async = Annotated[bool, typer.Option("--async", help="Queue the request and return at once.")]


class CommandDeadline:
    """One `--timeout`, shared by every stage of a command."""

    def __init__(self, timeout: str) -> None:
        self.seconds = seconds_of("--timeout", timeout) or None
        self._started = time.monotonic()

    def remaining(self) -> float | None:
        return self.seconds and max(0.0, self._started + self.seconds - time.monotonic())

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Around a wait for what remains, whose error would name only that."""
        try:
            yield
        except WaitTimedOut as error:
            raise (WaitTimedOut(format_duration(self.seconds), error.waiting_for) if self.seconds else error) from None

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """The time that a person takes to answer does not count."""
        since = time.monotonic()
        yield
        self._started += time.monotonic() - since


def connect() -> "Client":
    from reconciler.client.client import Client

    return Client()


def check_exist(client: "Client", names: Iterable[str]) -> None:
    """For `--async`, where nobody would read the worker's answer."""
    for name in names:
        if not client.summaries([name]):
            client.get(name)  # Raises, in the worker's words.


def report_queued(batch: "Batch", action: str, output: Format) -> NoReturn:
    queued = [{"app": app, "id": id_, "action": action} for app, id_ in batch.ids.items() if app not in batch.refused]
    show(output, queued, lambda: (f"{each['app']}: {action} queued as {each['id']}" for each in queued))
    for app, error in batch.refused.items():
        report_error(f"{app}: {error}")
    raise typer.Exit(max((error.exit_code for error in batch.refused.values()), default=0))


def collect(batch: "Batch", doing: str, deadline: CommandDeadline, *, queues: bool = True) -> list["Result"]:
    """A result for every app. If waiting ends early, those that finished keep theirs.

    `queues` is whether the requests may have to wait for a running sync.
    """
    ids = batch.ids
    with progress(doing, batch.apps) as display:

        def on_result(result: "Result") -> None:
            display.finish(result.app, result.phase or ("done" if result.ok else "failed"))

        def on_progress(app: "AppSummary") -> None:
            if (operation := app.operation) and operation.id in ("", ids[app.name]):
                display.describe(operation.message)
            elif operation and operation.phase == "Running":
                display.describe("queued behind another sync: " * queues + operation.message)

        try:
            return batch.wait(
                deadline.remaining(), on_result=on_result, on_progress=on_progress if len(ids) == 1 else None
            )
        except (TimedOut, Unreachable) as error:
            return batch.results_so_far(error)


def report(results: Sequence["Result"], output: Format, as_text: Callable[[], Iterable[str]]) -> NoReturn:
    """Print the results and exit with the highest of their codes."""
    show(output, [result.to_json() for result in results], as_text)
    failed = [result for result in results if not result.ok]
    if len(results) == 1 and failed:
        message = failed[0].message or failed[0].phase
        report_error(message if failed[0].app in message else f"{failed[0].app}: {message}")
    elif failed:
        from reconciler.client.pending import listed

        report_error(f"{len(failed)} of {len(results)} apps did not succeed: {listed([each.app for each in failed])}")
    elif len(results) != 1:
        note(f"{counted(len(results), 'app')} succeeded")
    raise typer.Exit(max((result.exit_code or 1 for result in failed), default=0))


def result_table(results: Sequence["Result"]) -> Iterator[str]:
    if len(results) == 1 and not results[0].ok:
        results = [results[0].changed(message="")]  # `report` ends with it.
    rows = (
        (each.app, state(each.phase), state(each.sync), state(each.health), short_revision(each.revision), each.message)
        for each in results
    )
    return table(("NAME", "RESULT", "SYNC", "HEALTH", "REVISION", "MESSAGE"), rows)


def wait_for_health(client: "Client", results: Sequence["Result"], deadline: CommandDeadline) -> list["Result"]:
    """The results again, once each app that succeeded is Healthy or rolled back, or time is up."""
    from reconciler.client.pending import failed_with

    synced = {result.app: result for result in results if result.ok}
    if not synced:
        return list(results)
    unmet = dict.fromkeys(synced, "not checked yet")
    stopped: TimedOut | Unreachable | None = None
    with progress("Waiting for health", list(synced)) as display:

        def on_change(now: Mapping[str, str]) -> None:
            unmet.clear()
            unmet.update(now)
            display.waiting_for(now)

        try:
            client.wait_many(
                list(synced),
                sync=False,
                health=True,
                timeout=deadline.remaining(),
                on_change=on_change,
                unless=lambda app: _was_undone(synced[app.name], app),
            )
        except (TimedOut, Unreachable) as error:
            stopped = error

    def concluded(result: "Result") -> "Result":
        if summary := latest.get(result.app):
            result = result.changed(sync=summary.sync, health=summary.health)
            if _was_undone(result, summary):
                return result.changed(ok=False, exit_code=1, phase="Failed", message=f"synced, but then {summary.held}")
        if stopped and result.app in unmet:
            why = f"timed out waiting for health ({unmet[result.app]})" if isinstance(stopped, TimedOut) else stopped
            return result.changed(**failed_with(stopped, f"synced, but {why}"))
        return result.changed(health="Healthy")

    latest = {} if isinstance(stopped, Unreachable) else client.summaries(synced)
    return [concluded(result) if result.ok else result for result in results]


def _was_undone(sync: "Result", app: "AppSummary") -> bool:
    """Whether a rollback has followed the sync, so that the app's health is that of another revision."""
    was_followed = app.operation is not None and app.operation.id != sync.id
    return bool(app.held) and was_followed and app.deployed_revision != sync.revision
