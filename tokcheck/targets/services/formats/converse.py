"""The rows of Bedrock's Converse API."""

from collections.abc import Iterator

from tokcheck.core.example import Message, Record
from tokcheck.core.targets import RowShape, Upload
from tokcheck.targets.services.refusal import Refusal, UnsupportedError, turn_refusals
from tokcheck.targets.services.turns import turn_parts

_SCHEMA = "bedrock-conversation-2024"


def chat_row(turns: list[Message], tools: list[Record] | None) -> Record:
    system = {"system": _blocks(turns[0])} if turns[0]["role"] == "system" and turns[0]["content"] else {}
    messages = [
        {"role": turn["role"], "content": _blocks(turn)} for turn in turns if turn["role"] != "system"
    ]
    return {"schemaVersion": _SCHEMA, **system, "messages": messages}


def _blocks(turn: Message) -> list[Record]:
    thought = turn.get("reasoning_content")
    reasoning = [{"reasoningContent": {"reasoningText": {"text": thought}}}] if thought else []
    return [*reasoning, *map(_block, turn_parts(turn))]


def _block(part: str | Record) -> Record:
    if isinstance(part, str):
        return {"text": part}
    kind = part.get("type")
    if not isinstance(media := part.get(str(kind)), dict) or "source" not in media:
        raise UnsupportedError('takes media only as a block with a "source"')
    return {str(kind): media}


def refusals(record: Record, shape: RowShape, upload: Upload) -> Iterator[Refusal]:
    if record.get("schemaVersion") != _SCHEMA:
        yield Refusal(f'wants "schemaVersion": "{_SCHEMA}" in each row')
    yield from turn_refusals(record, upload, list, 'a list of blocks such as {"text": ...}')
