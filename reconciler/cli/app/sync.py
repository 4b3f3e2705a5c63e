"""`reconciler app sync`."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from reconciler.cli import selection, waiting
from reconciler.cli.app.views import step_table
from reconciler.cli.output import Format, Output
from reconciler.errors import InputError

if TYPE_CHECKING:
    from reconciler.model.reports import Result


def sync(
    names: selection.Names = None,
    all_apps: selection.All = False,
    selector: selection.Selector = None,
    project: selection.Project = None,
    cluster: selection.Cluster = None,
    prune: Annotated[bool, typer.Option("--prune", help="Delete objects that are no longer in Git.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Ask the cluster, but change nothing.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Delete and recreate what cannot be updated.")] = False,
    revision: Annotated[
        list[str] | None,
        typer.Option(
            "--revision", metavar="REVISION", help="Deploy this revision; repeat for each source. Uses your kubeconfig."
        ),
    ] = None,
    resource: Annotated[
        list[str] | None,
        typer.Option(
            "--resource",
            metavar="GROUP:KIND:NAME",
            help="Only this object, such as apps:Deployment:web. May be repeated.",
        ),
    ] = None,
    health: Annotated[bool, typer.Option("--health", help="Then wait until the app is Healthy.")] = False,
    no_wait: waiting.Async = False,
    timeout: waiting.Timeout = "0",
    output: Output = Format.TEXT,
) -> None:
    """Deploy apps, and return when each sync has ended."""
    chosen = selection.criteria(selector, project, cluster)
    selection.check_choice(names, all_apps, chosen)
    if health and (no_wait or dry_run):
        raise InputError(f"--health cannot be combined with {'--async' if no_wait else '--dry-run'}")
    revisions = selection.filled("--revision", revision)
    deadline = waiting.Deadline(timeout)
    client = waiting.connect()
    if no_wait:
        waiting.check_exist(client, names or ())
    batch = client.sync_many(
        names or (),
        all_apps=all_apps,
        prune=prune,
        dry_run=dry_run,
        force=force,
        revision=revisions,
        resources=resource or (),
        timeout=deadline.seconds,
        **chosen,
    )
    selection.check_matched(batch.apps, chosen)
    if no_wait:
        waiting.report_queued(batch, "sync", output)
    results = waiting.collect(batch, "Syncing", deadline)
    if health:
        results = waiting.wait_for_health(client, results, deadline)
    waiting.report(results, output, lambda: _lines(results))


def _lines(results: Sequence["Result"]) -> Iterator[str]:
    if len(results) == 1 and results[0].steps:
        yield from (*step_table(results[0].steps), "")
    yield from waiting.result_table(results)
