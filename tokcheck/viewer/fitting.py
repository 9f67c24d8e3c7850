"""Fit styled lines into a width, and set columns of them side by side."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest

from rich.console import Console
from rich.text import Text

from tokcheck.report.lines import Line, Prose, styled, wrapped

_GAP = Text("  ")
_CONSOLE = Console()


class FindingStart(Prose):
    """This line begins a finding, so the viewer can scroll to it."""


def fitted(lines: Iterable[Line], width: int) -> Iterator[Text]:
    """Wrap prose between words, and fold whatever is still too wide. A first line keeps its mark."""
    for line in lines:
        parts = wrapped(styled(line), width) if isinstance(line, Prose) else [styled(line)]
        for at, text in enumerate(each for part in parts for each in _folded(part, width)):
            if isinstance(line, FindingStart) and not at:
                text.apply_meta({"finding": True})
            yield text


def _folded(text: Text, width: int) -> Iterable[Text]:
    return [text] if text.cell_len <= width else text.wrap(_CONSOLE, width, overflow="fold")


def begins_finding(text: Text) -> bool:
    return any(not isinstance(span.style, str) and "finding" in span.style.meta for span in text.spans)


def column_width(width: int, columns: int) -> int:
    return (width - _GAP.cell_len * (columns - 1)) // columns


def side_by_side(columns: list[list[Text]], width: int) -> Iterator[Text]:
    """Join columns whose lines are each at most `width` wide."""
    for row in zip_longest(*columns):
        cells = [each.copy() if each else Text() for each in row]
        for cell in cells:
            cell.pad_right(width - cell.cell_len)
        yield _GAP.join(cells)
