"""Work out which tokens of a sequence carry loss."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokcheck.core.example import Conversation, Tokenized
from tokcheck.core.row import Ids, Span, Tokens
from tokcheck.core.settings.declared import TrainOn
from tokcheck.model.templates.renderer import SpansUnknownError

IGNORED = -100


def stored_loss(example: Tokenized) -> NDArray[np.bool_]:
    """Mark the tokens that carry loss. A column of the wrong length is labels/invalid, and is ignored."""
    carries = np.ones(len(example.ids), bool)
    for name in example.loss_from:
        if len(values := example.aligned[name]) == len(carries):
            carries &= np.array(values) != (IGNORED if name == "labels" else 0)
    return carries


def common_length(first: Ids, second: Ids) -> int:
    length = min(len(first), len(second))
    if first[:length].tobytes() == second[:length].tobytes():
        return length
    return int(np.argmax(first[:length] != second[:length]))


def assign_loss(tokens: Tokens, example: Conversation, spans: list[Span], train_on: TrainOn) -> None:
    """Set the answers and the loss from a span for each assistant turn. Raises SpansUnknownError."""
    turns = example.roles.count("assistant")
    wanted = [True] * turns
    if not example.plain or example.prompt_turns or tokens.masks_stripped:
        trained = set(example.answer_turns()).difference(tokens.stripped * tokens.masks_stripped)
        wanted = [index in trained for index, role in enumerate(example.roles) if role == "assistant"]
    if train_on == "last" and True in wanted:
        last = turns - 1 - wanted[::-1].index(True)
        wanted = [index == last for index in range(turns)]

    masked: list[Span] = []
    if False in wanted:
        if len(spans) != turns:
            raise SpansUnknownError("the template does not have exactly one generation block for each turn")
        masked = [span for span, keep in zip(spans, wanted, strict=True) if not keep]
        spans = [span for span, keep in zip(spans, wanted, strict=True) if keep]
        if set(masked) & set(spans):
            raise SpansUnknownError("the template merges a turn that carries loss with one that does not")
    tokens.answers = spans if len(spans) == 1 else _disjoint(spans)
    if True in wanted and not spans:
        raise SpansUnknownError("the template puts none of them in a generation block")
    tokens.loss = tokens.answers
    if train_on == "all":
        # A prompt that the row sets apart never carries loss, as in TRL.
        prompt = [(0, spans[0][0] if spans else len(tokens.ids))] if example.prompt_turns else []
        tokens.loss = _without(len(tokens.ids), prompt + masked)


def _disjoint(spans: list[Span]) -> list[Span]:
    """Remove the overlaps, which arise where merged turns share a span or a token straddles two."""
    disjoint, done = [], 0
    for start, end in spans:
        if end > done:
            disjoint.append((max(start, done), end))
            done = end
    return disjoint


def _without(length: int, holes: list[Span]) -> list[Span]:
    ends = [0, *(end for hole in _disjoint(holes) for end in hole), length]
    return list(zip(ends[::2], ends[1::2], strict=True))


def labels_for(tokens: Tokens) -> NDArray[Any] | None:
    """Give the labels that a trainer takes: the stored ones, a decoder's ids, or the ids that carry loss."""
    if tokens.labels is not None:
        return np.array(tokens.labels, np.int32)
    if tokens.target is not None or tokens.loss is None:
        return tokens.target
    labels = np.full(len(tokens.ids), IGNORED, np.int32)
    for start, end in tokens.loss:
        labels[start:end] = tokens.ids[start:end]
    return labels
