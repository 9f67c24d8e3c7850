"""A shape under the column names that a trainer's config gives it."""

from dataclasses import dataclass, replace
from functools import cache

from tokcheck.read.shapes.known.chats import MESSAGES
from tokcheck.read.shapes.known.feedback import PREFERENCE, with_verdict
from tokcheck.read.shapes.known.instructions import ALPACA
from tokcheck.read.shapes.known.plain import TEXT
from tokcheck.read.shapes.shape import Record, Shape, Spelling

# A shape's part, and the column that holds it.
Named = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Layout:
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
def shape_of(layout: Layout) -> Shape:
    needed = dict(layout.needed)
    by_part = (("chosen", PREFERENCE), ("turns", MESSAGES), ("answer", ALPACA), ("text", TEXT))
    usual = next(shape for part, shape in by_part if part in needed)
    shape = replace(usual, accepts=None, native=False, variants={})
    return replace(
        with_verdict(shape) if "label" in needed else shape,
        columns={part: (name,) for part, name in layout.needed},
        optional={part: (name,) for part, name in layout.optional},
    )
