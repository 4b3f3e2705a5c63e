"""Aligned columns. Only the last one ever gives way, and only on a terminal.

Rich's tables measure every cell several times, which takes many seconds for a fleet, and shorten names to fit.
"""

import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence

from reconciler.cli.text import Styled, one_line, paint

Row = Sequence[str | Styled]
Fit = Callable[[str, int], list[str]]

_GAP = 2
_LEAST_ROOM = 20


def wrap(text: str, room: int) -> list[str]:
    return textwrap.wrap(text, room, break_long_words=False, break_on_hyphens=False)


def shorten(text: str, room: int) -> list[str]:
    return [text if len(text) <= room else text[: room - 1] + "…"]


def table(headings: Sequence[str], rows: Iterable[Row], fit: Fit = wrap) -> Iterator[str]:
    """An empty cell shows a dash, so that `awk` counts columns correctly."""
    body = [[*map(_or_dash, row[:-1]), row[-1]] for row in rows]
    return _aligned([[Styled(heading, "bold") for heading in headings], *body], fit) if body else iter(())


def fields(pairs: Iterable[tuple[str, str | Styled]]) -> Iterator[str]:
    """Labelled values, without the empty ones."""
    rows = [(Styled(f"{label}:" if label else "", "bold"), value) for label, value in pairs if _styled(value).text]
    return _aligned(rows, wrap)


def _aligned(rows: Sequence[Row], fit: Fit) -> Iterator[str]:
    cells = [[Styled(one_line(text), style) for text, style in map(_styled, row)] for row in rows]
    widths = [max(_width(cell.text) for cell in column) + _GAP for column in zip(*cells, strict=True)][:-1]
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for *leading, (text, style) in cells:
        line = "".join(
            paint(cell.text, cell.style) + " " * (width - _width(cell.text))
            for cell, width in zip(leading, widths, strict=True)
        )
        indent = sum(widths)
        if len(text) <= columns - indent or not text:
            yield (line + paint(text, style)).rstrip()
        elif columns - indent >= _LEAST_ROOM:
            first, *rest = fit(text, columns - indent)
            yield line + paint(first, style)
            yield from (" " * indent + paint(part, style) for part in rest)
        else:
            yield line.rstrip()
            if style != "bold":  # A heading has nothing left to stand over.
                yield from ("  " + paint(part, style or "dim") for part in fit(text, max(columns - 2, _LEAST_ROOM)))


def _styled(cell: str | Styled) -> Styled:
    return cell if isinstance(cell, Styled) else Styled(cell)


def _or_dash(cell: str | Styled) -> str | Styled:
    return cell if _styled(cell).text else Styled("-", "dim")


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
