"""Axolotl's chat_template strategies, for conversations and for preference pairs."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokcheck.core.example import Message, Record
from tokcheck.core.row import Row, Span, Tokens
from tokcheck.formats.known.tokenized import ID_COLUMNS
from tokcheck.model.model import Model
from tokcheck.targets.trainers.recipes.axolotl_turns import Stretch, Turn, TurnKeys, tools_of, without_nulls
from tokcheck.targets.trainers.recipes.parts import (
    NEAR,
    TrainerFailsError,
    as_tokens,
    each_row,
    encode_text,
    from_offset,
    render,
)
from tokcheck.tasks.task import EncodedRow, Encoder, Recipe

# Axolotl finds a turn by rendering the row with each of these in its place. Their edges decide the span.
_STAND_INS = ("[[dummy_message]]", "zzdummymessagezz")


@dataclass(frozen=True)
class AxolotlChat(Recipe):
    keys: TurnKeys = field(default_factory=TurnKeys)
    roles_to_train: tuple[str, ...] = ("assistant",)
    # When a turn's EOS token, and its end-of-turn token, get loss: turn, last, all or none.
    on_eos: str = "turn"
    on_end_of_turn: str = "turn"
    # None stands for the EOS token.
    end_of_turn_tokens: tuple[str, ...] | None = None
    variables: Record | None = None
    # With no config, a row that needs converting is counted as `prepare` would write it.
    takes_only_plain_rows: bool = False

    loss_on = "the turns that Axolotl trains on"

    def why_not(self, model: Model) -> str | None:
        if model.reference.encode_with_offsets(["a"])[1] is not None:
            return None
        return "Axolotl finds the turns in another way with this tokenizer. To check it, add --trainer-python"

    def encode(self, rows: Sequence[Row], encoder: Encoder) -> Iterable[EncodedRow | None]:
        return each_row("Axolotl", rows, partial(self._encode, encoder))

    def _encode(self, encoder: Encoder, row: Row) -> list[Tokens] | None:
        model, record = encoder.model, without_nulls(row.parsed or row.record)
        # Axolotl leaves a row with images to the processor, and the others have findings of their own.
        if self.keys.column not in record or row.images or not model.templates or _is_tokenized(record):
            return None
        if self.takes_only_plain_rows and row.consumed is not None:
            return None
        turns = self.keys.turns(record, "".join(model.templates.values()))
        rendering = partial(render, model, tools=tools_of(record), variables=self.variables)
        messages = [each.message for each in turns]
        text = rendering(messages)
        encoded, offsets = model.reference.encode_with_offsets([text])
        if offsets is None:
            return None
        ids = encoded.flat
        carries, ends = np.zeros(len(ids), bool), []
        for at, turn in enumerate(turns):
            is_trained = self._is_trained(turn, encoder.train_on == "all")
            if not is_trained and "all" not in (self.on_eos, self.on_end_of_turn):
                continue
            others = (
                rendering([*messages[:at], each, *messages[at + 1 :]]) for each in self._stand_ins(turn)
            )
            if span := _token_span(text, others, offsets[0]):
                ends.append((span[1], is_trained))
                if is_trained:
                    _mark(carries, span, turn, model)
        self._mark_stops(carries, ids.tolist(), ends, model)
        # With these, the config itself asks for another text than the row's.
        is_meant = self.variables or self.keys.drops_system or self.keys.splits_thinking
        return [as_tokens(ids, carries, model, row.tokens, None if is_meant else text)]

    def _is_trained(self, turn: Turn, trains_all: bool) -> bool:
        if turn.is_trained is not None:
            return turn.is_trained
        if turn.stretches is not None:
            return bool(turn.stretches)
        named = [dict(self.keys.roles).get(role, role) for role in self.roles_to_train]
        return trains_all or turn.message.get("role") in named

    def _stand_ins(self, turn: Turn) -> list[Message]:
        key = self.keys.thinking
        kept = {key: turn.message[key]} if turn.stretches and key in turn.message else {}
        return [{"role": turn.message.get("role"), "content": each, **kept} for each in _STAND_INS]

    def _mark_stops(
        self, carries: NDArray[np.bool_], ids: list[int], ends: list[tuple[int, bool]], model: Model
    ) -> None:
        """Put loss on the stop token that closely follows each turn, as far as the config asks."""
        named = [model.eos or ""] if self.end_of_turn_tokens is None else self.end_of_turn_tokens
        template = "".join(model.templates.values())
        written = [each for each in named if each in template or list(named) == [model.eos]]
        for tokens, when in ((written, self.on_end_of_turn), ([model.eos or ""], self.on_eos)):
            wanted = {each[0] for each in (encode_text(model, token) for token in tokens) if len(each) == 1}
            near = ((range(end, min(end + NEAR + 1, len(ids))), is_trained) for end, is_trained in ends)
            found = [
                (first, is_trained)
                for places, is_trained in near
                for first in [at for at in places if ids[at] in wanted][:1]
            ]
            for at, is_trained in found[-1:] if when == "last" else found:
                carries[at] |= when in ("all", "last") or (when == "turn" and is_trained)


@dataclass(frozen=True)
class AxolotlPairs(Recipe):
    """Only the mapped keys of a turn are rendered, and an answer is rendered apart from its prompt."""

    keys: TurnKeys
    columns: tuple[str, str]
    # The prompt is the beginning of the chosen turns, as in the type chat_template.argilla_chat.
    is_implicit: bool

    loss_on = "both answers"

    def encode(self, rows: Sequence[Row], encoder: Encoder) -> Iterable[EncodedRow | None]:
        return each_row("Axolotl", rows, partial(self._encode, encoder.model))

    def _encode(self, model: Model, row: Row) -> list[Tokens] | None:
        record = without_nulls(row.parsed or row.record)
        needed = self.columns if self.is_implicit else (self.keys.column, *self.columns)
        if not record.keys() >= set(needed) or len(row.sequences) != 2 or row.images:
            return None
        stored = record[self.columns[0]][:-1] if self.is_implicit else record[self.keys.column]
        prompt = render(model, self._turns(stored, "user"), is_prompt=True)
        start = len(prompt_ids := without_second_bos(encode_text(model, prompt, special=True), model))
        sequences = []
        for column, own in zip(self.columns, row.sequences, strict=True):
            answer = _answer_text(model, self._turns(record[column], "assistant")[-1])
            whole = prompt + answer + (model.eos or "") * (not answer.endswith(model.eos or ""))
            ids = prompt_ids + without_second_bos(encode_text(model, whole, special=True), model)[start:]
            text = own.text if own.text.rstrip() == prompt + answer else whole
            sequences.append(as_tokens(ids, from_offset(len(ids), start), model, own, text))
        return sequences

    def _turns(self, stored: Any, role: str) -> list[Message]:
        if isinstance(stored, str):
            return [{"role": role, "content": stored}]
        listed = stored if isinstance(stored, list) else [stored]
        turns = [self.keys.mapped(each) if isinstance(each, dict) else {} for each in listed]
        if not turns or not all({"role", "content"} <= each.keys() for each in turns):
            raise TrainerFailsError("a turn lacks its role or its content")
        return turns


def without_second_bos(ids: list[int], model: Model) -> list[int]:
    return ids[1:] if ids[:2] == [model.bos_id] * 2 else ids


def _answer_text(model: Model, answer: Message) -> str:
    request = {"role": "user", "content": _STAND_INS[0]}
    before, whole = render(model, [request], is_prompt=True), render(model, [request, answer])
    return whole[len(before) if whole.startswith(before) else whole.find(str(answer["content"])) :].rstrip()


def _is_tokenized(record: Record) -> bool:
    return all(name in record for name in ID_COLUMNS)


def _token_span(text: str, others: Iterable[str], offsets: list[Span]) -> Span | None:
    """Give the tokens in which a text differs from any of the others, if there are some."""
    first, last = len(text), 0
    for other in others:
        before = len(os.path.commonprefix([text, other]))
        after = len(os.path.commonprefix([text[before:][::-1], other[before:][::-1]]))
        first, last = min(first, before), max(last, len(text) - after)
    start = bisect_right(offsets, first, key=lambda each: each[1])
    end = bisect_left(offsets, last, key=lambda each: each[0])
    return (start, end) if first < last and start < end else None


def _mark(carries: NDArray[np.bool_], span: Span, turn: Turn, model: Model) -> None:
    """Put loss on a turn, or on the tokens that its trained stretches have when it is encoded alone."""
    if not turn.stretches:
        carries[span[0] : span[1]] = True
        return
    if not isinstance(content := turn.message.get("content"), str):
        raise TrainerFailsError("a turn has training details, but no text")
    starts = [start for start, _ in (model.reference.encode_with_offsets([content])[1] or [[]])[0]]
    lasts = [each - 1 for each in (*starts[1:], len(content))]
    for stretch in (each for each in turn.stretches if each.is_trained):
        first, last = _widened(stretch, starts, lasts)
        for at, (start, end) in enumerate(zip(starts, lasts, strict=False), span[0]):
            carries[at : at + 1] |= first <= start and end <= last


def _widened(stretch: Stretch, starts: list[int], lasts: list[int]) -> tuple[int, int]:
    """Move the ends of a stretch out to those of the tokens that they fall inside."""
    first, last = bisect_left(starts, stretch.first), bisect_right(lasts, stretch.last) - 1
    first -= first > 0 and lasts[first - 1] > stretch.first
    last += last + 1 < len(starts) and starts[last + 1] < stretch.last
    return (starts[first], lasts[last]) if first <= last else (1, -2)
