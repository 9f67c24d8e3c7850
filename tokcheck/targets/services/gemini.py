"""Write and check Vertex AI's rows for Gemini."""

from collections.abc import Iterator

from tokcheck.core.example import Message, Record, unwrap_tool
from tokcheck.core.targets import RowShape, Upload
from tokcheck.io.embedded import as_object
from tokcheck.targets.services.refusal import Refusal, UnsupportedError, lacking, objects_in, role_refusals
from tokcheck.targets.services.turns import turn_parts


def chat_row(turns: list[Message], tools: list[Record] | None) -> Record:
    row: Record = {}
    contents: list[Record] = []
    for earlier, turn in zip([None, *turns], turns, strict=False):
        if turn["role"] == "system":
            row["systemInstruction"] = {"role": "system", "parts": _content(turn)["parts"]}
        elif earlier and earlier["role"] == turn["role"] == "tool":
            contents[-1]["parts"] += _content(turn)["parts"]  # The results of parallel calls share a turn.
        else:
            contents.append(_content(turn))
    row["contents"] = contents
    if tools:
        row["tools"] = [{"functionDeclarations": list(map(unwrap_tool, tools))}]
    return row


def pair_row(prompt: list[Message], chosen: Message, rejected: Message, tools: list[Record] | None) -> Record:
    row = {key.replace("systemI", "system_i"): value for key, value in chat_row(prompt, tools).items()}
    scored = ((1, chosen), (0, rejected))
    return row | {"completions": [{"score": score, "completion": _content(turn)} for score, turn in scored]}


def _content(turn: Message) -> Record:
    if turn["role"] == "tool":
        response = {"name": turn["name"], "response": {"content": turn["content"]}}
        return {"role": "user", "parts": [{"functionResponse": response}]}
    parts = [*map(_part, turn_parts(turn)), *map(_call, turn.get("tool_calls", ()))]
    return {"role": "model" if turn["role"] == "assistant" else "user", "parts": parts or [{"text": ""}]}


def _part(part: str | Record) -> Record:
    if isinstance(part, str):
        return {"text": part}
    source = part.get("source")
    if not isinstance(source, dict) or not source.keys() & {"fileUri", "file_uri"}:
        raise UnsupportedError('takes media only as "fileData" with a URI')
    return {"fileData": source}


def _call(call: Record) -> Record:
    name, arguments = call["function"]["name"], as_object(call["function"]["arguments"])
    if not isinstance(arguments, dict):
        raise UnsupportedError("wants a call's arguments as an object")
    return {"functionCall": {"name": name, "args": arguments}}


def refusals(record: Record, shape: RowShape, upload: Upload) -> Iterator[Refusal]:
    yield from lacking(record, ["contents", *["completions"] * (shape == "preference")], list)
    yield from lacking(record, record.keys() & {"systemInstruction", "system_instruction"}, dict)
    turns = list(objects_in(record, "contents"))
    for path, scored in objects_in(record, "completions"):
        if isinstance(scored.get("completion"), dict):
            turns.append(((*path, "completion"), scored["completion"]))
    for path, turn in turns:
        yield from role_refusals(turn, path, upload) if "role" in turn else ()
        if not isinstance(turn.get("parts"), list):
            yield Refusal('wants a list of "parts" in each turn', path)
