"""The vocabulary commands take these from the text of the rows alone, with no template around it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from tokcheck.analysis.secrets import has_secret
from tokcheck.analysis.vocab.corpus import Sampler, Sampling
from tokcheck.analysis.vocab.counts import Counts
from tokcheck.analysis.vocab.usage import Usage, field_texts, measure_usage
from tokcheck.batch.checked import CheckedBatch, Collector
from tokcheck.core.row import Row
from tokcheck.core.rule import Place


class RowsWithText(Collector[int, int]):
    def start(self) -> int:
        return 0

    def collect(self, checked: CheckedBatch) -> int:
        return len({row.number for row, text in _texts(checked) if text.strip()})


@dataclass
class TextTokens:
    usage: Usage = field(default_factory=Usage)
    # For each chunk, the tokens of each row's text.
    lengths: list[Counts] = field(default_factory=list)


class TokenUsage(Collector[TextTokens, TextTokens]):
    """Measure how a tokenizer takes the text."""

    scope = "model"

    def start(self) -> TextTokens:
        return TextTokens()

    def collect(self, checked: CheckedBatch) -> TextTokens:
        batch = checked.batch
        usage, lengths = measure_usage(field_texts(batch.text), batch.model, batch.context.engine)
        owners = np.array([row.number - 1 for row in batch.text.rows], np.intp)
        return TextTokens(usage, [np.bincount(owners, lengths, len(batch.rows)).astype(np.int64)])

    def merge(self, total: TextTokens, part: TextTokens, before: Place) -> TextTokens:
        total.usage.add(part.usage)
        total.lengths += part.lengths
        return total


@dataclass
class UnitCounts:
    words: Counter[str] = field(default_factory=Counter)
    characters: Counter[str] = field(default_factory=Counter)


class Units(Collector[UnitCounts, UnitCounts]):
    """Split the text with no tokenizer."""

    scope = "run"

    def start(self) -> UnitCounts:
        return UnitCounts()

    def collect(self, checked: CheckedBatch) -> UnitCounts:
        texts = field_texts(checked.batch.text)
        counts = np.bincount(np.frombuffer("".join(texts).encode("utf-32-le"), "<u4"))
        characters = Counter({chr(point): int(counts[point]) for point in np.flatnonzero(counts).tolist()})
        return UnitCounts(Counter(" ".join(texts).split()), characters)

    def merge(self, total: UnitCounts, part: UnitCounts, before: Place) -> UnitCounts:
        total.words.update(part.words)
        total.characters.update(part.characters)
        return total


@dataclass(frozen=True)
class TextSample(Collector[tuple[list[list[str]], bool], Sampler]):
    """Keep a bounded sample of the text, to learn a vocabulary from."""

    sampling: Sampling = field(default_factory=Sampling)

    scope = "run"

    def start(self) -> Sampler:
        return Sampler(self.sampling)

    def collect(self, checked: CheckedBatch) -> tuple[list[list[str]], bool]:
        # Not tools and calls: the template decides how their JSON is written. Nor a text with a secret, whose
        # pieces would become tokens.
        every = zip(checked.batch.text.fields, _texts(checked), strict=True)
        said = ((row, text) for own, (row, text) in every if own.role != "data" and not has_secret(text))
        by_row = groupby(said, lambda each: each[0].number)
        return [[text for _, text in own] for _, own in by_row], checked.job.is_held_out

    def merge(self, total: Sampler, part: tuple[list[list[str]], bool], before: Place) -> Sampler:
        total.add(*part)
        return total


def _texts(checked: CheckedBatch) -> Iterator[tuple[Row, str]]:
    return zip(checked.batch.text.rows, field_texts(checked.batch.text), strict=True)
