"""The embedding/* rules check an anchor, its positives and its negatives."""

from collections.abc import Iterator

from tokcheck.batch.rows import Batch
from tokcheck.checks.support.samples import rows
from tokcheck.checks.support.stages import examples
from tokcheck.core.finding import excerpt_at
from tokcheck.core.rule import Violation
from tokcheck.core.wording import quoted
from tokcheck.formats.known.related import Related
from tokcheck.tasks.embedding import LABEL_KEYS

_PAIR = {"anchor": "When do owls hunt?", "positive": "At night."}


@examples.rule(
    "embedding/column-order",
    "warning",
    hint=(
        "Put the anchor first, then the positive, then the negatives. Or let `tokcheck prepare` reorder them."
    ),
    failing=rows(dict(reversed(_PAIR.items()))),
    passing=rows(_PAIR),
    once="always",
    lint_only=True,
    tasks=("embedding",),
)
def column_order(batch: Batch) -> Iterator[Violation]:
    """The anchor is not the first column, or the positive is not the second.

    Sentence Transformers reads the columns by position and not by name. It takes the first column as the
    anchor and the second as the positive, so the model learns to search in the wrong direction.
    """
    for row, example in batch.examples(Related):
        sides = example.anchor, example.positives[0]
        paths = [side.fields[0].path for side in sides if len(side.fields) == 1]
        # Rows with lists or patterns reach the trainer only through `prepare`.
        if example.score is not None or len(paths) < 2 or any(len(each.path) > 1 for each in example.fields):
            continue
        keys = [key for key in row.record or () if key not in LABEL_KEYS]
        for part, (own,), found in zip(("anchor", "positive"), paths, keys, strict=False):
            if found != own:
                message = f"{quoted(found)} stands where the {part} belongs, before {quoted(str(own))}"
                yield Violation(message, row, (found,), cause=found)
                break


@examples.rule(
    "embedding/false-negative",
    "warning",
    hint="Remove the negative, or mine another.",
    failing=rows(_PAIR | {"negative": "at night."}),
    passing=rows(_PAIR | {"negative": "In barns."}),
    follows=("row/empty-answer",),
    tasks=("embedding",),
)
def false_negative(batch: Batch) -> Iterator[Violation]:
    """A negative equals the row's positive or its anchor.

    The loss then pulls the same text closer and pushes it away at once. This usually comes from mining
    negatives without excluding the positives. Letter case and spacing are ignored.
    """
    for row, example in batch.examples(Related):
        if not example.negatives:
            continue
        near = {_folded(each.text): "a positive" for each in example.positives}
        near[_folded(example.anchor.text)] = "the anchor"
        for negative in example.negatives:
            if what := near.get(_folded(negative.text)):
                excerpt = excerpt_at(negative.text, 0, len(negative.text))
                yield Violation(
                    f"The negative is the same as {what}", row, negative.last_path("text"), excerpt
                )
                break


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())
