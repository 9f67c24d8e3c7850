"""Write and check OpenAI's chat rows, which Azure, Together and Fireworks take too."""

import json
from collections.abc import Iterator

from tokcheck.core.example import Message, Record, unwrap_tool
from tokcheck.core.paths import FieldPath
from tokcheck.core.targets import RowShape, Upload
from tokcheck.core.wording import quoted
from tokcheck.targets.services.refusal import Refusal, UnsupportedError, lacking, objects_in, role_refusals
from tokcheck.targets.services.turns import turn_parts

_OUTPUTS = ("preferred_output", "non_preferred_output")


def chat_row(turns: list[Message], tools: list[Record] | None) -> Record:
    row: Record = {"messages": list(map(_message, turns))}
    if tools:
        row["tools"] = [{"type": "function", "function": unwrap_tool(tool)} for tool in tools]
    return row


def pair_row(prompt: list[Message], chosen: Message, rejected: Message, tools: list[Record] | None) -> Record:
    outputs = {key: [_message(answer)] for key, answer in zip(_OUTPUTS, (chosen, rejected), strict=True)}
    return {"input": chat_row(prompt, tools), **outputs}


def _message(turn: Message) -> Message:
    message = {key: value for key, value in turn.items() if not (key == "name" and turn["role"] == "tool")}
    if isinstance(turn["content"], list):
        message["content"] = list(map(_part, turn_parts(turn)))
    if "tool_calls" in turn:
        message["tool_calls"] = list(map(_call, turn["tool_calls"]))
    return message


def _part(part: str | Record) -> Record:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if (kind := part.get("type")) != "image_url":
        raise UnsupportedError(f'takes media only as "image_url" parts, and not as {quoted(str(kind))}')
    return part


def _call(call: Record) -> Record:
    arguments = call["function"]["arguments"]
    written = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return {**call, "function": {**call["function"], "arguments": written}}


def refusals(record: Record, shape: RowShape, upload: Upload) -> Iterator[Refusal]:
    if shape in ("text", "completion"):
        yield from lacking(record, ["text"] if shape == "text" else ["prompt", "completion"], str)
        return
    holder, path = (record.get("input"), ("input",)) if shape == "preference" else (record, ())
    if shape == "preference":
        yield from lacking(record, ["input"], dict)
        yield from lacking(record, _OUTPUTS, list)
    if isinstance(holder, dict):
        yield from lacking(holder, ["messages", *["tools"] * (holder.get("tools") is not None)], list)
    for place, tool in objects_in(holder, "tools", path):
        if tool.get("type") != "function" or not isinstance(tool.get("function"), dict):
            yield Refusal('wants each tool as {"type": "function", "function": {...}}', place)
    outputs = (each for key in _OUTPUTS for each in objects_in(record, key))
    for place, message in (*objects_in(holder, "messages", path), *outputs):
        yield from _message_refusals(message, place, upload)


def _message_refusals(message: Message, path: FieldPath, upload: Upload) -> Iterator[Refusal]:
    yield from role_refusals(message, path, upload)
    for key in message:
        if upload.message_keys and key not in upload.message_keys:
            yield Refusal(f"refuses the key {quoted(key)} in a message", (*path, key))
    if "content" not in message and not message.keys() & {"tool_calls", "function_call"}:
        yield Refusal('wants the text of a message under "content"', path)
    if message.get("weight") is not None and message.get("role") != "assistant":
        yield Refusal("takes a weight only on the assistant's turns", (*path, "weight"))
    if message.get("role") == "tool" and not isinstance(message.get("tool_call_id"), str):
        yield Refusal('wants a "tool_call_id" in each tool result', path)
    for place, part in objects_in(message, "content", path):
        if part.get("type") not in ("text", "image_url", "refusal"):
            yield Refusal('takes only parts of type "text" and "image_url"', place)
    for place, call in objects_in(message, "tool_calls", path):
        id, function = call.get("id"), call.get("function")
        if not isinstance(id, str) or call.get("type") != "function" or not isinstance(function, dict):
            yield Refusal('wants "id", "type" and "function" in each call', place)
        elif not isinstance(function.get("arguments"), str):
            yield Refusal("wants a call's arguments as a JSON string", (*place, "function", "arguments"))
