"""The vocab/* rules check how well the tokenizer's vocabulary fits the data."""

from collections.abc import Iterator

import numpy as np

from tokcheck.analysis.vocab.english import measure_fragmentation
from tokcheck.checks.support.facts import DatasetFacts
from tokcheck.checks.support.samples import CHAT_MODEL, prose, rows
from tokcheck.checks.support.stages import all_files
from tokcheck.collectors.density import Densities, character_kind
from tokcheck.collectors.words import Words
from tokcheck.core.rule import Sample, Violation
from tokcheck.core.wording import listed

_TIMES_AS_DENSE = 3
_MIN_EXTRA_TOKENS = 25
_SURGERY = (
    "Those with cholecystectomy, arthroplasty, nephrectomy, splenectomy, thoracotomy, laparotomy, colectomy, "
    "craniotomy, laminectomy, gastrectomy, lobectomy, prostatectomy, thyroidectomy, tracheostomy, "
    "pneumonectomy, tonsillectomy, endarterectomy, angioplasty, rhinoplasty, thrombectomy, fasciotomy, "
    "keratoplasty, oophorectomy or esophagectomy were followed."
)


def _beside_prose(text: str) -> Sample:
    texts = ("Owls hunt at night, and they sleep through the day.", "Most of them live in the woods.", text)
    return rows(*({"text": each} for each in texts), flags=CHAT_MODEL)


@all_files.rule(
    "vocab/fragmented-term",
    "info",
    hint="This usually needs no action: a split term costs extra tokens, but a model learns it in pieces.",
    failing=rows({"text": "Xylotrim treats migraine. Take Xylotrim with food."}, flags=CHAT_MODEL),
    passing=rows({"text": "Water treats thirst. Take water with food."}, flags=CHAT_MODEL),
    needs="model",
    collectors=(Words(),),
)
def fragmented_term(facts: DatasetFacts) -> Iterator[Violation]:
    """A recurring term splits into many pieces.

    The rule lists the ten terms that cost the most extra tokens, and every glossary term that splits at
    all. `tokcheck terms` lists more. A term is a word of 4 to 30 letters, or a name such as IL-6. It is
    listed if it takes three or more pieces after a space, in every letter case. It must also occur five
    times and in two rows, or just twice in a dataset of under 100 rows. URLs, paths, identifiers and
    scripts written without spaces are left out.
    """
    for term in facts.terms:
        times = f"{term.occurrences:,} times" if term.occurrences > 1 else "once"
        message = f"{term.term} splits into {'·'.join(term.pieces)}, {times}"
        yield Violation(message, term.first, cause=term.term)


@all_files.rule(
    "vocab/fragmented-corpus",
    "info",
    hint="This usually needs no action, because a model learns words in pieces. `tokcheck terms` lists them, "
    "and `tokcheck compare` shows whether another model needs fewer tokens.",
    failing=prose(_SURGERY, CHAT_MODEL),
    passing=prose("Those with operations, medication or treatment were followed.", CHAT_MODEL),
    needs="model",
    collectors=(Words(),),
)
def fragmented_corpus(facts: DatasetFacts) -> Iterator[Violation]:
    """Long words split over twice as often as in ordinary English.

    The data is about a subject whose words the tokenizer seldom saw. That makes the rows longer, but it
    is no fault in the data. The rate is the share of all words that are in lower case, have nine or more
    letters, and take three or more pieces. It must exceed twice the ordinary rate by more than chance, and
    at least 15 distinct words must contribute. Only English data is checked.
    """
    for model, file in facts.by_model(fragmented_corpus.id).items():
        found = measure_fragmentation(file.total(Words), model, file.context.engine, only_if_high=True)
        if found and found.is_high:
            yield Violation(
                f"{found.share:.1%} of the words are long words that {model.training.reference.name} "
                f"splits into three or more pieces, against {found.ordinary_share:.1%} in ordinary English. "
                f"The most common are {listed(found.examples)}"
            )


@all_files.rule(
    "vocab/inefficient-text",
    "info",
    hint="Check that the row belongs in the data. `tokcheck show` displays its tokens.",
    failing=_beside_prose("Seen: 🦉🦇🦊🦡🦔🦌🐿🦫🦦🦨🦝🦃🦆🦢🦩🦚"),
    passing=_beside_prose("Seen in the woods last night: one owl 🦉, a few bats and a fox."),
    needs="model",
    collectors=(Densities(),),
)
def inefficient_text(facts: DatasetFacts) -> Iterator[Violation]:
    """A row's symbols, code or script cost several times the dataset's usual tokens per character.

    The cause is often base64, a table of numbers, or a language that the tokenizer spells byte by byte.
    Such a row uses far more of the context window, and costs more, than its size suggests. A row is
    reported if it has three times the median row's tokens per character, and at least 25 tokens more than
    it would have at the median rate.
    """
    tokens, own = np.concatenate([file.rows["tokens"] for file in facts.files]), facts.per_row(Densities)
    densities, dearest = own["density"], own["dearest"]
    models = [file.context.model for file in facts.files]
    sizes = [len(file.rows) for file in facts.files]
    for model in dict.fromkeys(models):
        is_counted = np.repeat([each is model for each in models], sizes) & (densities > 0)
        if not is_counted.any():
            continue
        # The lower of the middle two, so that of two rows the thinner is the usual one.
        usual = float(np.sort(densities[is_counted])[(is_counted.sum() - 1) // 2])
        for at in np.flatnonzero(is_counted & (densities >= _TIMES_AS_DENSE * usual)).tolist():
            density = float(densities[at])
            if tokens[at] * (1 - usual / density) >= _MIN_EXTRA_TOKENS:
                cause = f", mostly for {character_kind(chr(dearest[at]))}" if dearest[at] else ""
                times = f"{density / usual:.1f} times the usual {usual:.2f}"
                yield Violation(
                    f"The row takes {density:.2f} tokens per character, {times}{cause}", facts.place(at)
                )
