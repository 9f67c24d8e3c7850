"""Stop the rows that hold too much to tokenize. docs/tokens.md states the limits."""

from collections.abc import Iterable

from tokcheck.core.row import Cause, Row, RowError
from tokcheck.model.limits import MAX_TEXT_BYTES
from tokcheck.tasks.catalogue import find_task

# A shorter record is far from every limit, whatever its encoding.
_SURELY_SMALL = MAX_TEXT_BYTES // 16


def stop_oversized(rows: Iterable[Row]) -> None:
    """Give each such row an error in place of its example."""
    for row in [row for row in rows if len(row.raw) > _SURELY_SMALL]:
        if row.example and (excess := find_task(type(row.example)).excess(row.example)):
            row.example = None
            row.errors += (
                RowError(Cause.TOO_LARGE, excess, hint="Split it into several rows, or remove it."),
            )
