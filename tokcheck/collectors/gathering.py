"""What a worker gathers from a chunk's text for the vocabulary rules and commands, and its sum."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from tokcheck.analysis.secrets import has_secret, text_without_secrets
from tokcheck.analysis.vocab.corpus import Sampler
from tokcheck.analysis.vocab.counts import Counts
from tokcheck.analysis.vocab.glossary import Mentions, add_mentions, find_mentions
from tokcheck.analysis.vocab.usage import Usage, field_texts, measure_usage
from tokcheck.analysis.vocab.words import WordCounts, WordTally, count_words
from tokcheck.batch.rows import Batch
from tokcheck.core.rule import Place
from tokcheck.engine.plan import FileJob, Plan
from tokcheck.model.model import Model


@dataclass
class Units:
    """The text split with no tokenizer."""

    words: Counter[str] = field(default_factory=Counter)
    characters: Counter[str] = field(default_factory=Counter)


@dataclass
class ChunkText:
    # Those that have text.
    rows: int = 0
    words: WordCounts | None = None
    mentions: dict[str, Mentions] = field(default_factory=dict)
    usage: Usage | None = None
    # The tokens of each row's text alone.
    lengths: Counts | None = None
    units: Units | None = None
    # The fields of each row.
    texts: list[list[str]] = field(default_factory=list)


def gather_text(batch: Batch, job: FileJob, plan: Plan) -> ChunkText:
    gathered, wanted, screen = ChunkText(), job.gathers, batch.text
    if "words" in wanted:
        folds_rows = "term rows" in wanted or (job.context.settings.min_rows or 0) > 2
        gathered.words = count_words(text_without_secrets(batch), folds_rows)
    if job.glossary:
        gathered.mentions = find_mentions(screen, job.glossary)
    if wanted.isdisjoint(("usage", "units", "texts")):
        return gathered
    texts = field_texts(screen)
    gathered.rows = len({row.number for row, text in zip(screen.rows, texts, strict=True) if text.strip()})
    if "usage" in wanted:
        gathered.usage, lengths = measure_usage(texts, batch.model, batch.model.engine(plan.fast))
        owners = np.array([row.number - 1 for row in screen.rows], np.intp)
        gathered.lengths = np.bincount(owners, lengths, len(batch.rows)).astype(np.int64)
    if "units" in wanted:
        gathered.units = Units(Counter(" ".join(texts).split()), _characters("".join(texts)))
    if "texts" in wanted:
        # Not tools and calls: the template decides how their JSON is written. Nor a text with a secret, whose
        # pieces would become tokens.
        every = zip(screen.rows, screen.fields, texts, strict=True)
        said = (each for each in every if each[1].role != "data" and not has_secret(each[2]))
        by_row = groupby(said, lambda each: each[0].number)
        gathered.texts = [[text for _, _, text in own] for _, own in by_row]
    return gathered


def _characters(text: str) -> Counter[str]:
    counts = np.bincount(np.frombuffer(text.encode("utf-32-le"), "<u4"))
    return Counter({chr(point): int(counts[point]) for point in np.flatnonzero(counts).tolist()})


@dataclass
class ModelText:
    """Kept apart for each model, since each splits words its own way."""

    words: WordTally = field(default_factory=WordTally)
    mentions: dict[str, Mentions] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    lengths: list[Counts] = field(default_factory=list)


class TextTotal:
    def __init__(self, plan: Plan) -> None:
        self.by_model: dict[Model | None, ModelText] = {job.context.model: ModelText() for job in plan.files}
        self.rows = 0
        self.units = Units()
        self.sampler = Sampler(plan.sampling)

    def add(self, text: ChunkText, job: FileJob, before: Place) -> None:
        self.rows += 0 if job.is_held_out else text.rows
        total = self.by_model[job.context.model]
        if text.words:
            total.words.add(text.words, before.file, before.row, before.line)
        add_mentions(total.mentions, text.mentions, before)
        if text.usage and text.lengths is not None:
            total.usage.add(text.usage)
            total.lengths.append(text.lengths)
        if text.units:
            self.units.words.update(text.units.words)
            self.units.characters.update(text.units.characters)
        self.sampler.add(text.texts, job.is_held_out)
