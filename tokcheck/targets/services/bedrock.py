"""Write and check Bedrock's three forms of row: the Converse API's, Claude's, and a plain completion."""

from collections.abc import Iterator

from tokcheck.core.example import Message, Record
from tokcheck.core.targets import RowShape, Upload
from tokcheck.targets.services.refusal import Refusal, UnsupportedError, lacking, objects_in, role_refusals
from tokcheck.targets.services.turns import turn_parts

_SCHEMA = "bedrock-conversation-2024"


def converse_row(turns: list[Message], tools: list[Record] | None) -> Record:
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


def converse_refusals(record: Record, shape: RowShape, upload: Upload) -> Iterator[Refusal]:
    if record.get("schemaVersion") != _SCHEMA:
        yield Refusal(f'wants "schemaVersion": "{_SCHEMA}" in each row')
    yield from _turn_refusals(record, upload, list, 'a list of blocks such as {"text": ...}')


def claude_row(turns: list[Message], tools: list[Record] | None) -> Record:
    system = {"system": turns[0]["content"]} if turns[0]["role"] == "system" else {}
    messages = [{key: turn[key] for key in ("role", "content")} for turn in turns if turn["role"] != "system"]
    return {**system, "messages": messages}


def claude_refusals(record: Record, shape: RowShape, upload: Upload) -> Iterator[Refusal]:
    return _turn_refusals(record, upload, str, "a string")


def completion_row(turns: list[Message], tools: list[Record] | None) -> Record:
    *prompt, answer = turns
    if [turn["role"] for turn in turns][-3:] not in (["user", "assistant"], ["system", "user", "assistant"]):
        raise UnsupportedError("takes one prompt and its completion for this model, and not a conversation")
    return {"prompt": "\n\n".join(turn["content"] for turn in prompt), "completion": answer["content"]}


def completion_refusals(record: Record, shape: RowShape, upload: Upload) -> Iterator[Refusal]:
    return lacking(record, ["prompt", "completion"], str)


def _turn_refusals(record: Record, upload: Upload, content: type, described: str) -> Iterator[Refusal]:
    yield from lacking(record, ["messages"], list)
    yield from lacking(record, record.keys() & {"system"}, content)
    for path, turn in objects_in(record, "messages"):
        yield from role_refusals(turn, path, upload)
        if not isinstance(turn.get("content"), content):
            yield Refusal(f"wants the content of a turn as {described}", (*path, "content"))
