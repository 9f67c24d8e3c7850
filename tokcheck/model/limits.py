"""How much text a row may hold. docs/tokens.md states the limits."""

from collections.abc import Iterable, Iterator

from tokcheck.core.example import Document, Example, Tokenized, sides
from tokcheck.core.row import Cause, Row, RowError
from tokcheck.core.screen import utf8

# A tokenizer takes up to 300 bytes of memory for each byte of a text.
MAX_TEXT_BYTES = 4 << 20
# Plain text may be longer, since it is tokenized a stretch at a time.
MAX_DOCUMENT_BYTES = 16 << 20
_MAX_IDS = MAX_DOCUMENT_BYTES // 4
# A shorter record is far from every limit, whatever its encoding.
_SURELY_SMALL = MAX_TEXT_BYTES // 16


def stop_oversized(rows: Iterable[Row]) -> None:
    """Give a fault in place of its example to each shaped row that holds too much to tokenize."""
    for row in [row for row in rows if len(row.raw) > _SURELY_SMALL]:
        if row.example and (excess := next(_excesses(row.example), None)):
            row.example = None
            row.errors += (
                RowError(Cause.TOO_LARGE, excess, hint="Split it into several rows, or remove it."),
            )


def _excesses(example: Example) -> Iterator[str]:
    if isinstance(example, Tokenized):
        if len(example.ids) > _MAX_IDS:
            yield f"The row has {len(example.ids):,} ids, and at most {_MAX_IDS:,} are checked"
        yield from (excess for original in example.originals for excess in _excesses(original))
    most = MAX_DOCUMENT_BYTES if isinstance(example, Document) else MAX_TEXT_BYTES
    if (size := sum(len(utf8(field.text)) for side in sides(example) for field in side.fields)) > most:
        yield f"The row has {size:,} bytes of text, and at most {most >> 20} MB are tokenized"
