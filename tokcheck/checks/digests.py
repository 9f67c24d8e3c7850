"""Hashes of what a row trains on, to compare rows without keeping them."""

import re
import unicodedata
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
    Tokenized,
    function_of,
    sides,
)
from tokcheck.core.row import Row
from tokcheck.core.screen import utf8
from tokcheck.read.shapes.instructions import ADDITIONS, QUESTIONS
from tokcheck.read.shapes.shape import find_key

MEDIA_COLUMNS = ("images", "image", "videos", "audios")

_encode = msgspec.msgpack.Encoder(order="sorted").encode
_UNSEEN = re.compile("[\\s\u00ad\u200b-\u200f\u2060\ufeff]+")
_STRAIGHT = str.maketrans("‘’“”‐", "''\"\"-")


def digests(row: Row) -> bytes:
    """Sixteen bytes for the trained content, then eight for all that comes before the last answer.

    Key order, call ids and unused columns do not count. The eight are zero where another answer to the
    same prompt would be no conflict.
    """
    example = row.example
    assert example is not None
    media = _media(row)
    if isinstance(example, Conversation) and example.desirable is None and len(example.roles) > 1:
        prompt, answer = _turns(example)
    elif isinstance(example, Completion) and example.desirable is None and example.prompt.strip():
        prompt, answer = example.prompt, example.completion
    else:
        return xxhash.xxh3_128_digest(_encode((_content(example), media))) + bytes(8)
    first = xxhash.xxh3_128_digest(_encode((prompt, media)))
    return xxhash.xxh3_128_digest(_encode((first, answer))) + first[:8]


def question_digest(row: Row) -> int:
    """Of what the user says, whatever its shape, case and typography. A text is its own question."""
    example = row.example and sides(row.example)[0]
    if isinstance(example, Tokenized):
        if not example.originals:
            return xxhash.xxh3_64_intdigest(_encode(example.ids))
        example = example.originals[-1]
    if isinstance(example, Conversation):
        turns = zip(example.roles, example.messages, strict=True)
        text = "".join(str(message.get("content")) for role, message in turns if role == "user")
    elif isinstance(example, Completion):
        text = "".join(field.text for field in example.fields if field.role == "prompt") or example.prompt
    else:
        text = example.text if example else _bare_prompt(row.record or {})
    folded = _UNSEEN.sub("", unicodedata.normalize("NFKC", text).translate(_STRAIGHT)).casefold()
    return xxhash.xxh3_64_intdigest(utf8(folded) + utf8(str(_media(row)))) if folded else 0


def _bare_prompt(record: dict[str, Any]) -> str:
    """Held-out rows often have no answer, and so no shape."""
    groups = (("instruction", *QUESTIONS), *ADDITIONS.values())
    keys = [next(filter(None, (find_key(record, name) for name in names)), None) for names in groups]
    values = [record[key] for key in dict.fromkeys(keys) if key] if keys[0] else []
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return "".join(item for item in items if isinstance(item, str))


def _media(row: Row) -> list[Any] | None:
    record = row.record
    if record is None or len(record) == 1:
        return None
    return [record[key] for key in MEDIA_COLUMNS if record.get(key)] or None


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
        rest["tool_calls"] = list(map(function_of, rest["tool_calls"]))
    return rest
