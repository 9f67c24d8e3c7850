"""Measure how a tokenizer takes a dataset's text: each field alone, with nothing around it."""

import string
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from tokcheck.analysis.vocab.counts import Counts, added, count_id
from tokcheck.analysis.vocab.pieces import ids_after_a_space, piece_counts
from tokcheck.core.screen import Screen, without_surrogates
from tokcheck.model.model import Model
from tokcheck.model.tokenizers.engines import Engine

_AROUND_WORDS = string.punctuation + "“”‘’«»„…—–¿¡،؟।"


@dataclass
class Usage:
    words: int = 0
    # The words that have a letter, and how many of those are one token.
    lettered: int = 0
    whole: int = 0
    unknown: int = 0
    # How often each id occurs.
    counts: Counts = field(default_factory=lambda: np.zeros(0, np.int64))

    def add(self, later: "Usage") -> None:
        self.words += later.words
        self.lettered += later.lettered
        self.whole += later.whole
        self.unknown += later.unknown
        self.counts = added(self.counts, later.counts)

    @property
    def tokens(self) -> int:
        return int(self.counts.sum())

    @property
    def tokens_per_word(self) -> float | None:
        return self.tokens / self.words if self.words else None

    @property
    def whole_word_share(self) -> float | None:
        return self.whole / self.lettered if self.lettered else None

    @property
    def unknown_rate(self) -> float | None:
        return self.unknown / self.tokens if self.tokens else None


def field_texts(screen: Screen) -> list[str]:
    return [each.text if each.text.isascii() else without_surrogates(each.text) for each in screen.fields]


def measure_usage(texts: list[str], model: Model, engine: Engine) -> tuple[Usage, Counts]:
    """Measure the texts together, and give the number of tokens in each too."""
    encoded = engine.encode(texts, special=False)
    words = Counter(word for text in texts for word in text.split())
    lettered: Counter[str] = Counter()
    for word, number in words.items():
        if any(map(str.isalpha, word)):
            lettered[word.strip(_AROUND_WORDS)] += number
    alone = ids_after_a_space(list(lettered), engine)
    is_whole = piece_counts(alone, model.reference) == 1
    usage = Usage(words.total(), lettered.total(), counts=np.bincount(encoded.flat))
    if (id := model.unknown_id) is not None:
        is_whole &= np.append(id, alone.flat)[alone.bounds[1:]] != id
        # Text may spell the token out, as WikiText does.
        spelt = sum(text.count(model.tokenizer.special_tokens["unk_token"]) for text in texts)
        usage.unknown = max(0, count_id(id, usage.counts) - spelt)
    usage.whole = int(np.fromiter(lettered.values(), np.int64) @ is_whole)
    return usage, np.diff(encoded.bounds)
