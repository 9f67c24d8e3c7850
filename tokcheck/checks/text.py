"""text/*: characters that should not be there."""

from collections.abc import Iterator

from tokcheck.checks.stages import examples
from tokcheck.checks.subjects import Batch
from tokcheck.core.row import Cause, Row
from tokcheck.core.rule import Hit, Sample


def is_trained(hit: Hit) -> bool:
    """Whether the hit lies in a part of its row that reaches the model."""
    assert isinstance(hit.at, Row)
    fields = hit.at.example.fields if hit.at.example else ()
    return any(hit.path[: len(field.path)] == field.path for field in fields)


@examples.rule(
    "text/lone-surrogate",
    "error",
    fix="unsafe",
    hint="Restore the whole character or remove the half. Cut text by characters, not by UTF-16 units.",
    failing=Sample(r'{"text": "Well done \ud83d"}'),
    passing=Sample(r'{"text": "Well done \ud83d\ude00"}'),
    blocking=True,
)
def lone_surrogate(batch: Batch) -> Iterator[Hit]:
    """The text holds half of a UTF-16 pair.

    It is left when JavaScript or Java cuts a string through an emoji. `datasets` cannot load the
    file, and tokenizers raise a misleading TypeError. Removing it is unsafe, because text was lost.
    """
    return filter(is_trained, batch.faults(Cause.SURROGATE))
