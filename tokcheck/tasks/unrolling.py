"""Unroll a conversation into a row for each user turn, so that each answer is trained on as it is served.

A template such as Qwen3's keeps the reasoning only of the turns after the last request. In a row that ends
with its exchange, each answer is one of those.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, groupby

from msgspec.structs import replace

from tokcheck.core.example import Conversation, Field
from tokcheck.model.model import Model
from tokcheck.model.templates.dropped_content import stripped_turns
from tokcheck.model.templates.renderer import RenderError

# Each row repeats the turns before it, so the text grows with the square of the turns.
_MAX_CHARACTERS = 64_000_000


def unrolled_excess(chat: Conversation) -> str | None:
    """Say how the unrolled rows would be too large together, if they would."""
    sizes = list(accumulate((len(str(turn)) for turn in chat.messages), initial=len(str(chat.tools))))
    if (size := sum(sizes[at + 1] for at in chat.answer_turns())) <= _MAX_CHARACTERS:
        return None
    return (
        f"With --unroll, the row has up to {size:,} characters, "
        f"but tokcheck tokenizes at most {_MAX_CHARACTERS:,}"
    )


def unroll(chat: Conversation, model: Model | None, as_prompt: bool, only_last: bool) -> list[Conversation]:
    """Give conversations in which each trained answer carries loss once.

    Their earlier answers have weight 0 or, with `as_prompt`, lie in a prompt that is set apart. Where
    `only_last` turn of a row is trained on, each answer gets a row.
    """
    exchanges = [[at] for at in chat.answer_turns()] if only_last else _exchanges(chat)
    groups = [own for turns in exchanges for own in _keeping_reasoning(chat, turns, model)]
    as_prompt = as_prompt or chat.prompt_turns is not None
    if not groups or (len(groups) == 1 and groups[0][-1] == len(chat.roles) - 1 and not as_prompt):
        return [chat]
    parts = [_part(chat, turns, as_prompt) for turns in groups]
    for part, fields in zip(parts, _fields_by_part(chat, parts), strict=True):
        part.fields = fields
    return parts


def _exchanges(chat: Conversation) -> list[list[int]]:
    """Group the trained answers by the user turn that they follow. A result in a user's turn is none."""
    requests = list(
        accumulate(
            role == "user" and not str(turn.get("content")).startswith("<tool_response>")
            for role, turn in zip(chat.roles, chat.messages, strict=True)
        )
    )
    return [list(turns) for _, turns in groupby(chat.answer_turns(), requests.__getitem__)]


def _keeping_reasoning(chat: Conversation, turns: list[int], model: Model | None) -> list[list[int]]:
    """Divide an exchange further where the template strips reasoning within it, as gpt-oss's does."""
    groups: list[list[int]] = []
    while turns:
        lost = {*_stripped(chat.opening(turns[-1] + 1), model)} & {*turns[:-1]} if len(turns) > 1 else ()
        cut = turns.index(max(lost)) + 1 if lost else 0
        groups.append(turns[cut:])
        turns = turns[:cut]
    return groups[::-1]


def _stripped(chat: Conversation, model: Model | None) -> tuple[int, ...]:
    with suppress(RenderError):  # Encoding the row meets it again, and reports it.
        if model and model.templates:
            renderer = model.renderer(chat)
            return stripped_turns(renderer, chat, renderer.render(chat))
    return ()


def _part(chat: Conversation, turns: list[int], as_prompt: bool) -> Conversation:
    part = chat.opening(turns[-1] + 1)
    if as_prompt:
        return replace(part, prompt_turns=turns[0])
    messages = [
        {**turn, "weight": 0} if role == "assistant" and at < turns[0] else turn
        for at, (role, turn) in enumerate(zip(part.roles, part.messages, strict=True))
    ]
    return replace(part, messages=messages, plain=part.plain and messages == part.messages)


def _fields_by_part(chat: Conversation, parts: list[Conversation]) -> Iterator[list[Field]]:
    """Give each field to the first part that has its turn, so that a flaw in it is found once."""
    turns, start = [turn or 0 for turn in chat.turn_of_each_field()], 0
    for part in parts:
        yield [field for field, at in zip(chat.fields, turns, strict=True) if start <= at < len(part.roles)]
        start = len(part.roles)
