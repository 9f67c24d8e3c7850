"""Tell whether a tokenizer splits the long words of English data more often than ordinary English's."""

import math
from collections.abc import Mapping
from functools import cache

import numpy as np
from msgspec import Struct

from tokcheck.analysis.vocab.pieces import ids_after_a_space, piece_counts
from tokcheck.analysis.vocab.terms import MAX_LETTERS
from tokcheck.analysis.vocab.words import WordTally
from tokcheck.core.shipped import shipped_folder
from tokcheck.model.model import Model
from tokcheck.model.tokenizers.engines import Engine

LONG_WORD, MANY_PIECES = 9, 3
_TIMES_AS_OFTEN = 2
_MIN_DISTINCT = 15
_BATCH = 600
# The tally has no word of under four letters. English prose has 3% to 8% of these.
_ENGLISH = b"""that with this were from have which they their there what been would your these than when
    between""".split()
_MIN_ENGLISH = 0.015
# Common words of other languages that are written in the Latin alphabet.
_FOREIGN = """dans pour avec sont nous vous cette nicht eine einen sich auch oder wird werden para como pero
    sobre este esta pelo pela mais della delle sono questo anche niet voor zijn worden inte ikke eller että
    skal også være kanssa mutta ovat katika kwamba jest przez tego jako jsou pentru untuk yang dengan
    için olarak hogy những không""".encode().split()
_MAX_FOREIGN = 0.1


class Fragmentation(Struct, frozen=True):
    """This gives the share of all words that are long, in lower case, and split into many pieces."""

    share: float
    ordinary_share: float
    is_high: bool
    # The commonest of them.
    examples: list[str]


def measure_fragmentation(
    tally: WordTally, model: Model, engine: Engine, only_if_high: bool = False
) -> Fragmentation | None:
    """Compare the data with ordinary English. Other languages give None, since their words split anyway.

    `only_if_high` gives None as soon as the share cannot be high, which spares most of the encoding.
    """
    counts = tally.stats[:, 0]
    english, foreign = (counts @ tally.where(frozenset(each).__contains__) for each in (_ENGLISH, _FOREIGN))
    if not english or english < _MIN_ENGLISH * tally.total or foreign > _MAX_FOREIGN * english:
        return None
    lengths = tally.lengths()
    long = np.flatnonzero((lengths >= LONG_WORD) & (lengths <= MAX_LETTERS))
    found = zip(map(tally.words.__getitem__, long.tolist()), counts[long].tolist(), strict=True)
    lower_case = {word.decode(): number for word, number in found if word.islower() and word.isalpha()}
    split = _split_words(lower_case, model, engine)
    occurrences = sum(split.values())
    # Words come in clumps, so one that is much repeated says little of the rest: this is two deviations.
    chance = 2 * math.hypot(*split.values())
    batches, total = _ordinary_english()
    ordinary = 0
    for batch in batches:
        ordinary += sum(_split_words(batch, model, engine).values())
        usual = _TIMES_AS_OFTEN * ordinary / total * tally.total
        is_high = len(split) >= _MIN_DISTINCT and occurrences - chance > usual
        if only_if_high and not is_high:
            return None
    examples = sorted(split, key=lambda word: (-split[word], word))[:3]
    return Fragmentation(occurrences / tally.total, ordinary / total, is_high, examples)


def _split_words(counts: Mapping[str, int], model: Model, engine: Engine) -> dict[str, int]:
    words = list(counts)
    pieces = piece_counts(ids_after_a_space(words, engine), model.reference)
    return {words[at]: counts[words[at]] for at in np.flatnonzero(pieces >= MANY_PIECES).tolist()}


@cache
def _ordinary_english() -> tuple[list[dict[str, int]], int]:
    """Read batches of long words with their counts, and the number of all words in their source."""
    text = (shipped_folder() / "english.txt").read_text(encoding="ascii")
    (total,), *lines = (line.split() for line in text.splitlines() if not line.startswith("#"))
    counted = [(word, int(number)) for number, *words in lines for word in words]
    return [dict(counted[at : at + _BATCH]) for at in range(0, len(counted), _BATCH)], int(total)
