"""Stop the rows that hold too much to tokenize. docs/reference/tokens.md states the limits."""

from collections.abc import Iterable

from tokcheck.core.example import Conversation
from tokcheck.core.row import Cause, Row, RowError
from tokcheck.model.limits import MAX_TEXT_BYTES
from tokcheck.tasks.catalogue import find_task
from tokcheck.tasks.unrolling import unrolled_excess

# A shorter record is far from every limit, whatever its encoding.
_SURELY_SMALL = MAX_TEXT_BYTES // 16


def stop_oversized(rows: Iterable[Row], unrolls: bool = False) -> None:
    """Give each such row an error in place of its example."""
    for row in [row for row in rows if unrolls or len(row.raw) > _SURELY_SMALL]:
        excess = row.example and find_task(type(row.example)).excess(row.example)
        if unrolls and type(row.example) is Conversation:
            excess = excess or unrolled_excess(row.example)
        if excess:
            row.example = None
            row.errors += (
                RowError(Cause.TOO_LARGE, excess, hint="Split it into several rows, or remove it."),
            )
