"""Look at the start of a file to settle its shape before the pass begins."""

from tokcheck.core.row import Row
from tokcheck.read.chunks import cut, read_chunk
from tokcheck.read.jsonl import parse_lines
from tokcheck.read.source import Source

SAMPLE_ROWS = 1000
# Bounds the time and memory spent on a file of huge or unreadable rows.
_MAX_BYTES = 32 << 20


def first_rows(source: Source) -> list[Row]:
    """The first readable rows. Their numbers are not rebased, so they must not be reported."""
    rows: list[Row] = []
    for chunk in cut(source):
        parsed, _ = parse_lines(read_chunk(source, chunk))
        rows += (row for row in parsed if row.record is not None)
        if len(rows) >= SAMPLE_ROWS or chunk.end >= _MAX_BYTES:
            break
    return rows[:SAMPLE_ROWS]
