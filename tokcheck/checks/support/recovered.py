"""Read the rows that are rendered or tokenized already as the conversations that they were made from."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from msgspec import structs

from tokcheck.analysis.rendered import Turn, content_of, headers_for
from tokcheck.batch.rows import Batch
from tokcheck.core.example import (
    ChatPrompt,
    Completion,
    Conversation,
    Document,
    Example,
    Field,
    Origin,
    Tokenized,
)
from tokcheck.core.paths import FieldPath
from tokcheck.core.row import Row, Span
from tokcheck.formats.known.tokenized import PACKING_COLUMNS
from tokcheck.model.loss import stored_loss
from tokcheck.model.model import Model


class Recovered(NamedTuple):
    row: Row
    side: Example
    text: str
    turns: list[Turn]
    # The ranges of the text that carry loss, where the row sets them apart.
    trained: list[Span]

    def path_at(self, position: int) -> FieldPath:
        """Name the field in which a position of the text lies."""
        if isinstance(self.side, Tokenized):
            return (self.side.key,)
        ends = list(accumulate(len(field.text) for field in self.side.fields))
        return self.side.fields[min(bisect_right(ends, position), len(ends) - 1)].path if ends else ()

    @property
    def ends_with_header(self) -> bool:
        """Tell whether a bare assistant header follows the last answer, as a generation prompt does."""
        roles = [turn.role for turn in self.turns[-2:]]
        return roles == ["assistant"] * 2 and not content_of(self.text, self.turns[-1]).strip("<>/think \n")


def recovered(batch: Batch) -> list[Recovered]:
    """List the sides whose text, or whose ids, begin with a template's header."""
    context, found = batch.context, []
    if context.is_encoder or batch.has_only(Conversation):
        return []
    headers = headers_for(context.model)
    for row in batch.rows:
        for side in row.example.sides if row.example else ():
            text, trained = _text_of(row, side, batch)
            if "<" in text[:200] or "[" in text[:200]:
                found += (
                    [Recovered(row, side, text, headers.turns(text), trained)] if headers.opens(text) else []
                )
    return found


def _text_of(row: Row, side: Example, batch: Batch) -> tuple[str, list[Span]]:
    model = batch.context.model
    if isinstance(side, Document):
        return side.text, []
    if isinstance(side, Completion):
        text = side.prompt + side.completion
        return text, [(len(side.prompt), len(text))]
    if isinstance(side, Tokenized) and model and model.config.kind == "causal":
        # What `prepare` tokenized, it has checked as a conversation.
        is_checked = (prepared := batch.context.prepared) and (side.originals or not prepared.keeps_text)
        is_packed = any(key in (row.record or {}) for key in PACKING_COLUMNS)
        if not (is_checked or is_packed) and 0 < max(side.ids, default=0) < model.vocabulary_size:
            return _decoded(side, model)
    return "", []


def _decoded(example: Tokenized, model: Model) -> tuple[str, list[Span]]:
    """Decode the stretches with and without loss apart, to know where they lie in the text."""
    attended = np.array(example.aligned.get("attention_mask", []))
    if attended.max(initial=0) > 1:  # It numbers the sequences of a packed row.
        return "", []
    kept = attended != 0 if len(attended) == len(example.ids) else slice(None)
    ids, carries = np.array(example.ids)[kept].tolist(), stored_loss(example)[kept]
    edges = np.flatnonzero(np.diff(carries, prepend=False, append=False)).tolist()
    pieces = [model.reference.decode(ids[start:end]) for start, end in pairwise([0, *edges, len(ids)])]
    ends = list(accumulate(map(len, pieces)))
    return "".join(pieces), [] if carries[1:].all() else list(zip(ends[::2], ends[1::2], strict=False))


def as_conversations(batch: Batch) -> Batch:
    """Give a batch of stand-in rows, with the same numbers, whose examples are the recovered turns."""
    return Batch(
        [structs.replace(each.row, example=chat, errors=()) for each, chat in _chats(batch)], batch.context
    )


def _chats(batch: Batch) -> Iterator[tuple[Recovered, Conversation]]:
    for each in batch.shared(recovered):
        turns = each.turns[:-1] if each.ends_with_header else each.turns
        # Templates such as GLM's end the last answer with the next header.
        if len(turns) > 1 and turns[-1].role != "assistant" and not content_of(each.text, turns[-1]):
            turns = turns[:-1]
        awaits = each.side.awaits_answer
        if awaits and turns[-1].role == "assistant":
            turns = turns[:-1]
        paths = [each.path_at(turn.body) for turn in turns]
        fields = [
            Field(path, turn.role, content_of(each.text, turn))
            for path, turn in zip(paths, turns, strict=True)
        ]
        messages = [{"role": field.role, "content": field.text} for field in fields]
        origins = [Origin(path, path, path) for path in paths]
        roles = tuple(field.role for field in fields)
        kind, prompt_turns = (ChatPrompt, len(roles)) if awaits else (Conversation, None)
        yield each, kind(fields, messages, roles, True, origins=origins, prompt_turns=prompt_turns)
