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
    hint="This is advice: a split term costs tokens and is harder to learn to spell, but it trains.",
    failing=rows({"text": "Xylotrim treats migraine. Take Xylotrim with food."}, flags=CHAT_MODEL),
    passing=rows({"text": "Water treats thirst. Take water with food."}, flags=CHAT_MODEL),
    needs="model",
    collectors=(Words(),),
)
def fragmented_term(facts: DatasetFacts) -> Iterator[Violation]:
    """A recurring term splits into many pieces.

    The ten that cost the most extra tokens are listed, and any of the glossary that splits at all.
    `tokcheck terms` lists more. A term is a word of 4 to 30 letters, or a name such as IL-6, that takes
    three or more pieces after a space, in any letter case. It recurs when it
    occurs five times and in two rows, or just twice in a dataset of under 100 rows. URLs, paths,
    identifiers and scripts written without spaces are left out.
    """
    for term in facts.terms:
        times = f"{term.occurrences:,} times" if term.occurrences > 1 else "once"
        message = f"{term.term} splits into {'·'.join(term.pieces)}, {times}"
        yield Violation(message, term.first, cause=term.term)


@all_files.rule(
    "vocab/fragmented-corpus",
    "warning",
    hint="`tokcheck terms` lists them, `compare` tries other models, and `vocab extend` adds to this one.",
    failing=prose(_SURGERY, CHAT_MODEL),
    passing=prose("Those with operations, medication or treatment were followed.", CHAT_MODEL),
    needs="model",
    collectors=(Words(),),
)
def fragmented_corpus(facts: DatasetFacts) -> Iterator[Violation]:
    """Long words split at twice this tokenizer's rate on ordinary English.

    The data is from a field whose words the tokenizer seldom saw, so its rows are longer than they need
    be. The rate is the share of all words that have nine or more letters, are in lower case, and take
    three or more pieces. It must be over twice the ordinary by more than chance, and come from at least
    15 distinct words. Only English data is judged.
    """
    for model, file in facts.by_model(fragmented_corpus.id).items():
        found = measure_fragmentation(file.total(Words), model, file.context.engine, only_if_high=True)
        if found and found.is_high:
            yield Violation(
                f"{found.share:.1%} of the words are long ones that {model.training.reference.name} "
                f"splits into three or more pieces, against {found.ordinary_share:.1%} in ordinary English; "
                f"the commonest are {listed(found.examples)}"
            )


@all_files.rule(
    "vocab/inefficient-text",
    "info",
    hint="Check that the row is meant to be there. `tokcheck show` gives its tokens.",
    failing=_beside_prose("Seen: 🦉🦇🦊🦡🦔🦌🐿🦫🦦🦨🦝🦃🦆🦢🦩🦚"),
    passing=_beside_prose("Seen in the woods last night: one owl 🦉, a few bats and a fox."),
    needs="model",
    collectors=(Densities(),),
)
def inefficient_text(facts: DatasetFacts) -> Iterator[Violation]:
    """A row's symbols, code or script cost several times the dataset's usual tokens per character.

    It is often base64, a table of numbers, or a language that the tokenizer spells byte by byte, and it
    takes far more of the context window and the bill than its size suggests. The row must have three
    times the median row's tokens per character, and 25 tokens more than it would at the median.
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
                yield Violation(f"It takes {density:.2f} tokens a character, {times}{cause}", facts.place(at))
