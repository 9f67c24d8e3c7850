"""A worker's share of `stats` and `cost`: where each row's tokens go."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from tokcheck.batch.rows import Batch
from tokcheck.checks.support.facts import MEASURES, ROLE_NAMES
from tokcheck.core.example import (
    REASONING_KEYS,
    Completion,
    Conversation,
    Document,
    Side,
    calls_tool,
    is_text_part,
)
from tokcheck.core.row import Row, Tokens
from tokcheck.model.encode import encode_rows
from tokcheck.model.tokenizers.engines import Engine
from tokcheck.model.tokenizers.stretches import encode_any_length


def measures_of(batch: Batch, engine: Engine) -> NDArray[np.void]:
    """Each text is encoded alone, and what is left of the row's tokens is the template's."""
    measures = np.zeros(len(batch.rows), MEASURES)
    said = [(row.number - 1, *each) for row, side, tokens in batch.encoded for each in _texts(side, tokens)]
    sizes = map(len, encode_any_length([text for _, _, text in said], engine))
    columns = {name: measures[name] for name in (*ROLE_NAMES, "words")}
    for (at, role, text), size in zip(said, sizes, strict=True):
        columns[role][at] += size
        columns["words"][at] += len(text.split())
    for row, side, tokens in batch.encoded:
        if isinstance(side, Conversation):
            columns["tools"][row.number - 1] += _tool_tokens(side, tokens, batch, engine)
        elif not isinstance(side, Document | Completion):
            columns["stored"][row.number - 1] += len(tokens.every_id)
    for row in batch.rows:
        if row.tokens:
            _measure_answers(measures[row.number - 1], row.tokens)
    return measures


def _texts(side: Side, tokens: Tokens) -> Iterator[tuple[str, str]]:
    if isinstance(side, Document):
        yield "text", side.text
    elif isinstance(side, Completion):
        # A space that ends the prompt is part of the completion's first token.
        prompt = side.prompt.rstrip(" ") if tokens.target is None else side.prompt
        yield from (("prompt", prompt), ("completion", side.prompt[len(prompt) :] + side.completion))
    elif isinstance(side, Conversation):
        for role, message in zip(side.roles, side.messages, strict=True):
            content = message.get("content")
            parts = (
                [each["text"] for each in content if is_text_part(each)]
                if isinstance(content, list)
                else [content]
            )
            for text in filter(None, (*map(message.get, REASONING_KEYS), *parts)):
                if kept := _as_rendered(text, tokens):
                    yield role if role in ROLE_NAMES else "system" if role == "developer" else "user", kept


def _as_rendered(text: str, tokens: Tokens) -> str | None:
    """A template may trim a turn, prune its reasoning, or drop it."""
    forms = (text, text.strip(), text.rpartition("</think>")[2].strip())
    return next((form for form in forms if not tokens.text or form in tokens.text), None)


def _tool_tokens(side: Conversation, tokens: Tokens, batch: Batch, engine: Engine) -> int:
    """What the row would lose without its definitions and calls."""
    if not side.tools and (side.plain or not any(map(calls_tool, side.messages))):
        return 0
    messages = [{key: value for key, value in each.items() if key != "tool_calls"} for each in side.messages]
    bare = replace(
        side, tools=None, messages=[each | {"content": each.get("content") or ""} for each in messages]
    )
    row = Row(1, 1, b"", example=bare)
    encode_rows([row], batch.model, engine, "all")
    return max(0, len(tokens.ids) - len(row.tokens.ids)) if row.tokens else 0


def _measure_answers(measures: np.void, tokens: Tokens) -> None:
    if tokens.target is not None:
        measures["answer_end"] = len(tokens.target)
    elif tokens.answers:
        # The first token is never predicted, so it cannot carry loss.
        starts = (max(start, 1) for start, end in tokens.loss or () if max(start, 1) < end)
        measures["answer_start"], measures["answer_end"] = next(starts, 0) + 1, tokens.answers[-1][1]
    served = tokens.both[0] if tokens.shorter else tokens
    requests = [(start, end - start) for start, end in served.answers or ()]
    if served.target is not None:
        requests = [(len(served.ids), len(served.target))]
    measures["requests"] = len(requests)
    measures["read"], measures["written"] = (sum(each[side] for each in requests) for side in (0, 1))
