"""A prompt with its completion, as Bedrock takes for its older models."""

from collections.abc import Iterator

from tokcheck.core.example import Message, Record
from tokcheck.core.targets import RowShape, Upload
from tokcheck.targets.services.refusal import Refusal, UnsupportedError, lacking

SHAPE = "completion"


def chat_row(turns: list[Message], tools: list[Record] | None) -> Record:
    *prompt, answer = turns
    if [turn["role"] for turn in turns][-3:] not in (["user", "assistant"], ["system", "user", "assistant"]):
        raise UnsupportedError("takes one prompt and its completion for this model, and not a conversation")
    return {"prompt": "\n\n".join(turn["content"] for turn in prompt), "completion": answer["content"]}


def refusals(record: Record, shape: RowShape, upload: Upload) -> Iterator[Refusal]:
    return lacking(record, ["prompt", "completion"], str)
