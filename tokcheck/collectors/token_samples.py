"""The HTML report shows a few rows token by token, and how often each id occurs."""

from dataclasses import dataclass, field, replace

import numpy as np

from tokcheck.analysis.secrets import Mask
from tokcheck.analysis.vocab.counts import Counts, added
from tokcheck.batch.checked import CheckedBatch, Collector
from tokcheck.core.row import Row, Tokens
from tokcheck.core.rule import Place

_FIRST_OF_A_FILE = 2
_FIRST_OF_ALL = 6
_MOST_IDS = 1 << 21


@dataclass(frozen=True)
class SampleRow:
    place: Place
    sequences: tuple[Tokens, ...]
    mask: Mask
    # What is trained on and is not among the tokens, such as a label, each with its title.
    notes: list[tuple[str, str]]

    @property
    def length(self) -> int:
        return max(each.length for each in self.sequences)


@dataclass
class Samples:
    id_counts: Counts = field(default_factory=lambda: np.zeros(0, np.int64))
    first: list[SampleRow] = field(default_factory=list)
    longest: SampleRow | None = None
    # The first that has tokens and an error.
    faulty: SampleRow | None = None


class TokenSamples(Collector[Samples, Samples]):
    scope = "model"

    def start(self) -> Samples:
        return Samples()

    def collect(self, checked: CheckedBatch) -> Samples:
        encoded = [row for row in checked.rows if row.tokens]
        if not encoded:
            return Samples()

        def has_error(row: Row) -> bool:
            return any(rule.severity_for(each) == "error" for rule, each in checked.reported(row.number))

        def sample(row: Row) -> SampleRow:
            notes = row.example.notes() if row.example else []
            return SampleRow(
                Place(row.number, row.line), row.sequences, Mask(row, checked.batch.model), notes
            )

        ids = checked.batch.ids.flat
        return Samples(
            np.bincount(ids[ids < _MOST_IDS]),  # A stored id can be any number, and each takes a slot.
            list(map(sample, encoded[:_FIRST_OF_A_FILE])),
            sample(max(encoded, key=lambda row: row.tokens.length if row.tokens else 0)),
            next(map(sample, filter(has_error, encoded)), None),
        )

    def merge(self, total: Samples, part: Samples, before: Place) -> Samples:
        def rebased(row: SampleRow) -> SampleRow:
            return replace(row, place=row.place.after(before))

        total.id_counts = added(total.id_counts, part.id_counts)
        of_file = sum(row.place.file == before.file for row in total.first)
        total.first += map(
            rebased, part.first[: min(_FIRST_OF_A_FILE - of_file, _FIRST_OF_ALL - len(total.first))]
        )
        if part.longest and not (total.longest and total.longest.length >= part.longest.length):
            total.longest = rebased(part.longest)
        if part.faulty and not total.faulty:
            total.faulty = rebased(part.faulty)
        return total


class UsedIds(Collector[set[int], set[int]]):
    """Collect the ids that occur at all."""

    scope = "model"

    def start(self) -> set[int]:
        return set()

    def collect(self, checked: CheckedBatch) -> set[int]:
        return set(np.unique(checked.batch.ids.flat).tolist())

    def merge(self, total: set[int], part: set[int], before: Place) -> set[int]:
        return total | part
