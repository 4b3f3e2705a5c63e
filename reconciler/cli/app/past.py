"""`reconciler app history` and `drift`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from reconciler.cli.output import Format, Output, note, show
from reconciler.cli.selection import Name
from reconciler.cli.tables import Row, table
from reconciler.cli.text import Styled, short_revision
from reconciler.cli.waiting import connect

if TYPE_CHECKING:
    from reconciler.model.reports import DriftReport


def history(name: Name, output: Output = Format.TEXT) -> None:
    """List an app's deployments, oldest first."""
    entries = connect().history(name)
    rows = ((str(each.id), each.deployed_at, short_revision(each.revision), each.initiated_by) for each in entries)
    show(output, [each.to_json() for each in entries], lambda: table(("ID", "DEPLOYED", "REVISION", "BY"), rows))
    if not entries:
        note(f"{name} has not been deployed.")


def drift(name: Name, output: Output = Format.TEXT) -> None:
    """List who changed what in an app's objects, and what was done about it, newest first."""
    entries = connect().drift(name)
    headings = ("WHEN", "OBJECT", "FIELD", "GIT", "LIVE", "BY", "ACTION")
    show(
        output,
        [each.to_json() for each in entries],
        lambda: table(headings, (row for e in entries for row in _rows(e))),
    )
    if not entries:
        note(f"No drift is on record for {name}.")


def _rows(entry: "DriftReport") -> Iterator[Row]:
    action = Styled(entry.action, "green" if entry.healed else "yellow")
    if not entry.fields:
        yield entry.at, str(entry.key), "(deleted)" if entry.deleted else "", "", "", "", action
    for field in entry.fields:
        yield entry.at, str(entry.key), field.path, field.desired or "", field.live or "", field.manager, action
