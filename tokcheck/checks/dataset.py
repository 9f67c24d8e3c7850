"""dataset/*: rows compared with each other, across every file of the run."""

from collections.abc import Iterator

import msgspec
import numpy as np
import xxhash

from tokcheck.checks.stages import dataset, rows
from tokcheck.checks.subjects import DatasetFacts
from tokcheck.core.example import (
    MESSAGE_KEYS,
    Completion,
    Conversation,
    Document,
    Example,
    Message,
    Preference,
)
from tokcheck.core.rule import Hit, Place

_encode = msgspec.msgpack.Encoder(order="sorted").encode


def content_digest(example: Example) -> bytes:
    """Sixteen bytes for the trained content. Key order, call ids and unused columns do not count."""
    return xxhash.xxh3_128_digest(_encode(_trained_content(example)))


def _trained_content(example: Example) -> object:
    if isinstance(example, Conversation):
        contents = [message.get("content") or "" for message in example.messages]
        rest = [] if example.plain else [_rest_of(message) for message in example.messages]
        extras = rest if any(rest) else None, example.tools, example.template_kwargs, example.desirable
        return example.roles, contents, extras
    if isinstance(example, Document):
        return example.text
    if isinstance(example, Completion):
        return example.prompt, example.completion, example.desirable
    if isinstance(example, Preference):
        return _trained_content(example.chosen), _trained_content(example.rejected)
    return example.ids, [example.aligned[name] for name in example.loss_from]


def _rest_of(message: Message) -> Message:
    rest = {key: message[key] for key in MESSAGE_KEYS[2:] if message.get(key) not in (None, [])}
    if rest.get("weight") == 1:
        del rest["weight"]
    if "tool_calls" in rest:
        rest["tool_calls"] = [call.get("function", call) for call in rest["tool_calls"]]
    return rest


@dataset.rule(
    "dataset/duplicate",
    "warning",
    fix="unsafe",
    hint="Remove the copy. If rows are repeated on purpose, use --ignore dataset/duplicate.",
    failing=rows({"text": "Owls hunt.", "id": 1}, {"text": "Owls hunt.", "id": 2}),
    passing=rows({"text": "Owls hunt."}, {"text": "owls hunt."}),
    drops_row=True,
)
def duplicate(facts: DatasetFacts) -> Iterator[Hit]:
    """A row has the same trained content as an earlier one.

    The model sees it more often than the rest, and memorizes it. Letter case and indentation count,
    and unused columns do not. `prepare` compares rows after their fixes, and moves the later ones to
    its rejects.
    """
    if not facts.files:
        return
    digests = np.concatenate([file.rows["digest"] for file in facts.files])
    lines = np.concatenate([file.rows["line"] for file in facts.files])
    file_starts = np.cumsum([0, *(len(file.rows) for file in facts.files)])

    compared = np.flatnonzero(digests.any(axis=1))
    order = compared[np.lexsort(digests[compared].T)]  # Stable, so each group starts with its earliest row.
    is_copy = np.zeros(len(order), bool)
    is_copy[1:] = (digests[order[1:]] == digests[order[:-1]]).all(axis=1)
    originals = order[np.maximum.accumulate(np.where(is_copy, 0, np.arange(len(order))))]
    by_position = np.argsort(order[is_copy])

    def places(positions: np.ndarray) -> Iterator[Place]:
        files = np.searchsorted(file_starts, positions, "right") - 1
        return map(
            Place, (positions - file_starts[files] + 1).tolist(), lines[positions].tolist(), files.tolist()
        )

    for copy, original in zip(
        places(order[is_copy][by_position]), places(originals[is_copy][by_position]), strict=True
    ):
        yield Hit(f"Same as {facts.name(original, copy.file)}", copy)
