"""Lay out paragraphs, labelled entries and tables as lines."""

import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from rich.cells import cell_len

from tokcheck.report.lines import Line
from tokcheck.report.visible import visible

_LABEL_WIDTH = 10

Key = TypeVar("Key")
Value = TypeVar("Value")
# A label, and the paragraphs beside it. With none, the label is left out too.
Entry = tuple[str, list[str]]


def grouped(pairs: Iterable[tuple[Key, Value]]) -> dict[Key, list[Value]]:
    """Gather the values under their keys, in the order in which the keys first occur."""
    groups: dict[Key, list[Value]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_on_hyphens=False, break_long_words=False)


def paragraph(text: str, width: int, style: str = "", lead: str = "") -> Iterator[Line]:
    for index, line in enumerate(_wrapped(text, width - len(lead))):
        yield [" " * len(lead) if index else lead, (line, style)]


def entry_lines(entries: Iterable[Entry], width: int) -> Iterator[Line]:
    for label, texts in entries:
        for index, line in enumerate(line for text in texts for line in _wrapped(text, width - _LABEL_WIDTH)):
            yield [(f"{'' if index else label:<{_LABEL_WIDTH}}", "bold"), line]


def bar(cells: int) -> str:
    return ("█" if sys.stdout.isatty() else "#") * cells


def table_lines(
    rows: Sequence[Sequence[str]], marked: int | None = None, left: Sequence[int] = (0,)
) -> Iterator[Line]:
    """Line up rows under the first, which has the headings. Only the `left` columns are set to the left."""
    widths = [max(cell_len(visible(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for index, row in enumerate(rows):
        gaps = [" " * (width - cell_len(visible(cell))) for cell, width in zip(row, widths, strict=True)]
        text = "  ".join(cell + gaps[at] if at in left else gaps[at] + cell for at, cell in enumerate(row))
        yield [(text, "bold green" if index == marked else "" if index else "bold")]
