"""Apply a row format under the column names that a trainer's config gives."""

from dataclasses import dataclass, replace
from functools import cache

from tokcheck.core.example import Record
from tokcheck.formats.known.chats import MESSAGES
from tokcheck.formats.known.feedback import PREFERENCE, with_verdict
from tokcheck.formats.known.instructions import ALPACA
from tokcheck.formats.known.plain import TEXT
from tokcheck.formats.row_format import RowFormat, Spelling

# Each part of a row format, and the column that holds it.
Named = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class TrainerColumns:
    """These are the columns that a trainer reads."""

    needed: Named
    optional: Named = ()
    spelling: Spelling | None = None
    # The trainer reads a row that has one of these columns another way.
    unless: tuple[str, ...] = ()

    @property
    def parts(self) -> Named:
        return self.needed + self.optional

    def fits(self, record: Record) -> bool:
        return all(name in record for _, name in self.needed) and record.keys().isdisjoint(self.unless)


@cache
def format_for(layout: TrainerColumns) -> RowFormat:
    needed = dict(layout.needed)
    by_part = (("chosen", PREFERENCE), ("turns", MESSAGES), ("answer", ALPACA), ("text", TEXT))
    usual = next(row_format for part, row_format in by_part if part in needed)
    row_format = replace(usual, accepts=None, native=False, variants={})
    return replace(
        with_verdict(row_format) if "label" in needed else row_format,
        columns={part: (name,) for part, name in layout.needed},
        optional={part: (name,) for part, name in layout.optional},
    )
