"""vocab/*: how well the tokenizer's vocabulary fits the data."""

from collections.abc import Iterator

from tokcheck.checks.stages import CHAT_MODEL, dataset, rows
from tokcheck.checks.subjects import DatasetFacts
from tokcheck.core.rule import Hit


@dataset.rule(
    "vocab/fragmented-term",
    "info",
    hint="This is advice: a split term costs tokens and is harder to learn to spell, but it trains.",
    failing=rows({"text": "Xylotrim treats migraine. Take Xylotrim with food."}, flags=CHAT_MODEL),
    passing=rows({"text": "Water treats thirst. Take water with food."}, flags=CHAT_MODEL),
    needs="model",
    gathers=("words",),
)
def fragmented_term(facts: DatasetFacts) -> Iterator[Hit]:
    """A recurring term splits into many pieces.

    The ten that cost the most extra tokens are listed. A term is a word of 4 to 30 letters that takes
    three or more pieces after a space, in whichever letter case takes the fewest. It recurs when it
    occurs five times and in two rows, or just twice in a dataset of under 100 rows. URLs, paths,
    identifiers and scripts written without spaces are left out.
    """
    for term in facts.terms:
        pieces = "·".join(term.pieces)
        yield Hit(f"{term.term} splits into {pieces}, {term.occurrences:,} times", term.first)
