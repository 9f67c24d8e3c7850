"""`compare` reads the same open files once for each model, and puts the results side by side."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tokcheck.analysis.vocab.counts import Counts
from tokcheck.analysis.vocab.zipf import renyi_efficiency, zipf_fit
from tokcheck.checks.support.alphabet import character_fates
from tokcheck.collectors.texts import TokenUsage, Units
from tokcheck.commands.vocab.reading import Reading, only_model, read_text
from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings.config import Configuration
from tokcheck.core.settings.declared import without_model
from tokcheck.engine.observer import Observer
from tokcheck.engine.planning import planned, replanned
from tokcheck.engine.sources import OpenOptions
from tokcheck.model.model import Model

_EXAMPLES = 5


class Splitting(Struct, frozen=True, kw_only=True):
    """A splitting is one way to cut the text into tokens. docs/how-to/vocabulary.md describes each field."""

    name: str
    kind: Literal["model", "reference"]
    # As `lint` counts them. None for a reference, and for a model that can encode no row.
    tokens: int | None = None
    text_tokens: int
    tokens_per_word: float | None
    relative_cost: float | None = None
    whole_word_share: float | None = None
    context_window: int | None = None
    max_length: int | None = None
    rows_that_fit: int | None = None
    rows_not_rendered: int = 0
    unknown_tokens: int = 0
    unknown_characters: int = 0
    lost_characters: int = 0
    unknown_examples: list[str] = []
    lost_examples: list[str] = []
    vocabulary_size: int | None = None
    vocabulary_used: int
    r2: float | None
    renyi_efficiency: float | None


@dataclass(frozen=True)
class Comparison:
    reading: Reading
    words: int
    splittings: list[Splitting]


def compare(
    paths: Sequence[str], configuration: Configuration, observer: Observer, names: Sequence[str]
) -> Comparison:
    names = list(dict.fromkeys(names or filter(None, [configuration.settings_for(Path(paths[0])).model])))
    if not names:
        raise TokcheckError(
            "Name the models to compare, as in `-m openai-community/gpt2 -m google-t5/t5-small`."
        )
    with planned(paths, configuration, observer, OpenOptions(without_model)) as bare:
        # All are loaded first, so that a mistyped name does not wait for the others' passes.
        plans = [replanned(bare, [{"model": name}] * len(bare.files), observer) for name in names]
        models = list(map(only_model, plans))
        plain = read_text(bare, observer, Units())
        units, splittings = plain.total(Units), []
        for plan, model in zip(plans, models, strict=True):
            reading = read_text(plan, observer, TokenUsage(), activity=model.name)
            splittings.append(_by_model(reading, model, units.characters))
    words = units.words.total()
    for name, counts in (("word-level", units.words), ("character-level", units.characters)):
        splittings.append(_measured(name, "reference", np.fromiter(counts.values(), np.int64), words))
    first = splittings[0].text_tokens
    priced = [replace(each, relative_cost=each.text_tokens / first if first else None) for each in splittings]
    return Comparison(plain, words, priced)


def _measured(name: str, kind: Literal["model", "reference"], counts: Counts, words: int) -> Splitting:
    tokens, fit = int(counts.sum()), zipf_fit(counts)
    return Splitting(
        name=name,
        kind=kind,
        text_tokens=tokens,
        tokens_per_word=tokens / words if words else None,
        vocabulary_used=int(np.count_nonzero(counts)),
        r2=fit.r2 if fit else None,
        renyi_efficiency=renyi_efficiency(counts),
    )


def _by_model(reading: Reading, model: Model, characters: Counter[str]) -> Splitting:
    text, files = reading.total(TokenUsage), reading.outcome.files
    rendered, alone = np.concatenate([file.rows["length"] for file in files]), np.concatenate(text.lengths)
    limits = np.repeat(
        [min(file.context.limit or 0, file.context.ceiling or 2**62) for file in files],
        [len(file.rows) for file in files],
    )
    # A model with no chat template still has to hold the text.
    not_rendered = (rendered < 0) & (alone > 0)
    lengths = np.where(not_rendered, alone + sum(map(len, model.wrapping)), rendered)
    fates = character_fates(characters, model)
    unknown, lost = (
        [each for each, _ in characters.most_common() if fates[each] == fate] for fate in ("unknown", "lost")
    )
    return replace(
        _measured(model.name, "model", text.usage.counts, text.usage.words),
        tokens=reading.tokens,
        whole_word_share=text.usage.whole_word_share,
        context_window=model.config.context_window,
        max_length=int(limits.min()) if limits.all() else None,
        rows_that_fit=int(((lengths >= 0) & (lengths <= limits)).sum()) if limits.all() else None,
        rows_not_rendered=int(not_rendered.sum()),
        unknown_tokens=text.usage.unknown,
        unknown_characters=sum(map(characters.__getitem__, unknown)),
        lost_characters=sum(map(characters.__getitem__, lost)),
        unknown_examples=unknown[:_EXAMPLES],
        lost_examples=lost[:_EXAMPLES],
        vocabulary_size=None if model.hosted else model.vocabulary_size,
    )
