"""Hashes of what a row trains on, to compare rows without keeping them."""

from typing import Any

import msgspec
import xxhash

from tokcheck.core.example import (
    MESSAGE_KEYS,
    Completion,
    Conversation,
    Document,
    Example,
    Message,
    Preference,
    sides,
    unwrap_tool,
)
from tokcheck.core.row import Row

_MEDIA_COLUMNS = ("images", "image", "videos", "audios")

_encode = msgspec.msgpack.Encoder(order="sorted").encode


def digests(row: Row) -> bytes:
    """Sixteen bytes for the trained content, then eight for all that comes before the last answer.

    Key order, call ids and unused columns do not count. The eight are zero where another answer to the
    same prompt would be no conflict.
    """
    example = row.example
    assert example is not None
    media = media_columns(row)
    if isinstance(example, Conversation) and example.desirable is None and len(example.roles) > 1:
        prompt, answer = _turns(example)
    elif isinstance(example, Completion) and example.desirable is None and example.prompt.strip():
        prompt, answer = example.prompt, example.completion
    else:
        return xxhash.xxh3_128_digest(_encode((_content(example), media))) + bytes(8)
    first = xxhash.xxh3_128_digest(_encode((prompt, media)))
    return xxhash.xxh3_128_digest(_encode((first, answer))) + first[:8]


def media_columns(row: Row) -> list[Any] | None:
    record = row.record
    if record is None or len(record) == 1:
        return None
    return [record[key] for key in _MEDIA_COLUMNS if record.get(key)] or None


def has_media(row: Row) -> bool:
    chats = (side for side in (sides(row.example) if row.example else ()) if isinstance(side, Conversation))
    return bool(media_columns(row)) or any(not each.plain and any(each.media_parts()) for each in chats)


def _content(example: Example) -> object:
    if isinstance(example, Conversation):
        return _turns(example), example.desirable
    if isinstance(example, Document):
        return example.text
    if isinstance(example, Completion):
        return example.prompt, example.completion, example.desirable
    if isinstance(example, Preference):
        return _content(example.chosen), _content(example.rejected)
    return example.ids, [example.aligned[name] for name in example.loss_from]


def _turns(conversation: Conversation) -> tuple[object, object]:
    """All but the last turn, and that turn."""
    roles, messages = conversation.roles, conversation.messages
    if conversation.plain:
        turns: list[object] = [message["content"] for message in messages]
    else:
        pairs = ((message.get("content") or "", _rest_of(message)) for message in messages)
        turns = [(content, rest) if rest else content for content, rest in pairs]
    return (roles, turns[:-1], conversation.tools, conversation.template_kwargs), turns[-1:]


def _rest_of(message: Message) -> Message:
    rest = {key: message[key] for key in MESSAGE_KEYS[2:] if message.get(key) not in (None, [])}
    if rest.get("weight") == 1:
        del rest["weight"]
    if "tool_calls" in rest:
        rest["tool_calls"] = list(map(unwrap_tool, rest["tool_calls"]))
    return rest
