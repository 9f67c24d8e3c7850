"""For `stats` and `cost`, this measures where each row's tokens go."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from tokcheck.batch.checked import CheckedBatch, PerRow
from tokcheck.core.example import (
    Conversation,
    Example,
    Tokenized,
    calls_tool,
)
from tokcheck.core.row import Tokens
from tokcheck.model.tokenizers.stretches import encode_any_length
from tokcheck.tasks.task import Encoder

ROLE_NAMES = ("system", "user", "assistant", "tool", "tools", "prompt", "completion", "text", "stored")


class Measures(PerRow):
    """Count each role's tokens by encoding its texts alone. What is left of a row is the template's."""

    # The tokens of each role; where the answers begin and end; and the answers, each taken as a request,
    # with the tokens that those read and write.
    dtype = np.dtype(
        [(name, np.int32) for name in (*ROLE_NAMES, "words", "answer_start", "answer_end", "requests")]
        + [("read", np.int64), ("written", np.int32)]
    )

    def collect(self, checked: CheckedBatch) -> NDArray[Any]:
        batch, encoder = checked.batch, checked.job.context.encoder
        measures = np.zeros(len(batch.rows), self.dtype)
        said = [
            (row.number - 1, *each) for row, side, tokens in batch.encoded for each in _texts(side, tokens)
        ]
        sizes = map(len, encode_any_length([text for _, _, text in said], encoder.engine))
        columns = {name: measures[name] for name in (*ROLE_NAMES, "words")}
        for (at, role, text), size in zip(said, sizes, strict=True):
            columns[role][at] += size
            columns["words"][at] += len(text.split())
        for row, chat, tokens in batch.encoded_as(Conversation):
            columns["tools"][row.number - 1] += _tool_tokens(chat, tokens, encoder)
        for row, _, tokens in batch.encoded_as(Tokenized):
            columns["stored"][row.number - 1] += len(tokens.every_id)
        for row in batch.rows:
            if row.tokens:
                _measure_answers(measures[row.number - 1], row.tokens, row.sequences[0])
        return measures


def template_tokens(counts: NDArray[Any], measures: NDArray[Any]) -> NDArray[np.int32]:
    """Count, for each row, the tokens that belong to no role."""
    rest: NDArray[np.int32] = counts["tokens"] - sum(measures[name] for name in ROLE_NAMES)
    return rest


def _texts(side: Example, tokens: Tokens) -> Iterator[tuple[str, str]]:
    for role, text in side.texts(is_joined=tokens.target is None):
        if kept := _as_rendered(text, tokens):
            yield role if role in ROLE_NAMES else "system" if role == "developer" else "user", kept


def _as_rendered(text: str, tokens: Tokens) -> str | None:
    """Find a text in its rendered row. A template may trim a turn, prune its reasoning, or drop it."""
    forms = (text, text.strip(), text.rpartition("</think>")[2].strip())
    return next((form for form in forms if not tokens.text or form in tokens.text), None)


def _tool_tokens(side: Conversation, tokens: Tokens, encoder: Encoder) -> int:
    """Count what the row would lose without its definitions and calls."""
    if not side.tools and (side.plain or not any(map(calls_tool, side.messages))):
        return 0
    messages = [{key: value for key, value in each.items() if key != "tool_calls"} for each in side.messages]
    bare = replace(
        side, tools=None, messages=[each | {"content": each.get("content") or ""} for each in messages]
    )
    [encoding] = encoder.encode([bare])
    return sum(max(0, len(tokens.ids) - len(each.ids)) for each in encoding.sequences)


def _measure_answers(measures: np.void, tokens: Tokens, served: Tokens) -> None:
    if tokens.target is not None:
        measures["answer_end"] = len(tokens.target)
    elif tokens.answers:
        # The first token is never predicted, so it cannot carry loss.
        starts = (max(start, 1) for start, end in tokens.loss or () if max(start, 1) < end)
        measures["answer_start"], measures["answer_end"] = next(starts, 0) + 1, tokens.answers[-1][1]
    requests = [(start, end - start) for start, end in served.answers or ()]
    if served.target is not None:
        requests = [(len(served.ids), len(served.target))]
    measures["requests"] = len(requests)
    measures["read"], measures["written"] = (sum(each[side] for each in requests) for side in (0, 1))
