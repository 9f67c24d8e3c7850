"""Bedrock's rows for Claude."""

from collections.abc import Iterator

from tokcheck.core.example import Message, Record
from tokcheck.core.targets import RowShape, Upload
from tokcheck.targets.services.refusal import Refusal, turn_refusals


def chat_row(turns: list[Message], tools: list[Record] | None) -> Record:
    system = {"system": turns[0]["content"]} if turns[0]["role"] == "system" else {}
    messages = [{key: turn[key] for key in ("role", "content")} for turn in turns if turn["role"] != "system"]
    return {**system, "messages": messages}


def refusals(record: Record, shape: RowShape, upload: Upload) -> Iterator[Refusal]:
    return turn_refusals(record, upload, str, "a string")
