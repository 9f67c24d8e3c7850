"""What the HTML report shows of the tokens themselves: a few rows, and how often each id occurs."""

from dataclasses import dataclass, field, replace

import numpy as np

from tokcheck.analysis.secrets import Mask
from tokcheck.analysis.vocab.counts import Counts, added
from tokcheck.core.row import Row, Tokens
from tokcheck.core.rule import Place
from tokcheck.engine.check import Examination

_FIRST_OF_A_FILE = 2
_FIRST_OF_ALL = 6
_MOST_IDS = 1 << 21


@dataclass(frozen=True)
class SampleRow:
    place: Place
    tokens: Tokens
    mask: Mask


@dataclass
class Portrait:
    """Of a chunk, or of all the files that one model is for."""

    id_counts: Counts = field(default_factory=lambda: np.zeros(0, np.int64))
    first: list[SampleRow] = field(default_factory=list)
    longest: SampleRow | None = None
    # The first that has tokens and an error.
    faulty: SampleRow | None = None

    def add(self, later: "Portrait", before: Place) -> None:
        def rebased(row: SampleRow) -> SampleRow:
            at = row.place
            return replace(
                row, place=Place(before.row + at.row, at.line and before.line + at.line, before.file)
            )

        self.id_counts = added(self.id_counts, later.id_counts)
        of_file = sum(row.place.file == before.file for row in self.first)
        self.first += map(
            rebased, later.first[: min(_FIRST_OF_A_FILE - of_file, _FIRST_OF_ALL - len(self.first))]
        )
        if later.longest and not (self.longest and self.longest.tokens.length >= later.longest.tokens.length):
            self.longest = rebased(later.longest)
        if later.faulty and not self.faulty:
            self.faulty = rebased(later.faulty)


def portrait_of(examined: Examination) -> Portrait:
    batch = examined.batch
    encoded = [(row, row.tokens) for row in batch.rows if row.tokens]
    if not encoded:
        return Portrait()

    def has_error(row: Row) -> bool:
        violations = examined.violations.get(row.number, ())
        return any(
            rule.severity_for(violation) == "error" and examined.is_reported(rule, row.number)
            for rule, violation in violations
        )

    def sample(row: Row, tokens: Tokens) -> SampleRow:
        return SampleRow(Place(row.number, row.line), tokens, Mask(row, batch.model))

    # A stored id can be any number, and counts have a slot for each.
    ids = batch.ids.flat
    return Portrait(
        np.bincount(ids[ids < _MOST_IDS]),
        [sample(*each) for each in encoded[:_FIRST_OF_A_FILE]],
        sample(*max(encoded, key=lambda each: each[1].length)),
        next((sample(row, tokens) for row, tokens in encoded if has_error(row)), None),
    )
