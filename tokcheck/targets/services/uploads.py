"""A row as a service takes it, and what the service would refuse in a row as it stands."""

from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

from tokcheck.core.errors import TokcheckError
from tokcheck.core.example import Completion, Conversation, Document, Example, Preference
from tokcheck.core.row import Row
from tokcheck.core.settings.declared import TrainOn
from tokcheck.core.targets import RowShape, Target, Upload
from tokcheck.core.wording import quoted
from tokcheck.targets.services.refusal import Record, Refusal, UnsupportedError
from tokcheck.targets.services.turns import turns_for

_NAMES = {
    "messages": "conversations",
    "preference": "preference pairs",
    "text": "plain text",
    "completion": "completions",
}


@cache
def format_named(name: str) -> ModuleType:
    known = sorted(file.stem for file in Path(__file__).with_name("formats").glob("[a-z]*.py"))
    if name not in known:
        raise TokcheckError(f'An upload cannot have the format "{name}": choose from {", ".join(known)}.')
    return import_module(f"tokcheck.targets.services.formats.{name}")


def upload_row(row: Row, target: Target, train_on: TrainOn) -> Record:
    """Raises UnsupportedError."""
    example, upload, record = row.example, target.upload, row.record or {}
    assert example is not None
    assert upload is not None
    _shape_of(example, target, upload)
    if isinstance(example, Document):
        return {"text": example.text}
    if isinstance(example, Completion):
        return {"prompt": example.prompt, "completion": example.completion}
    if isinstance(example, Preference):
        written, request = _pair_row(example, upload), record.get("input")
        if isinstance(request, dict) and "parallel_tool_calls" in request and "input" in written:
            written["input"]["parallel_tool_calls"] = request["parallel_tool_calls"]
        return written
    assert isinstance(example, Conversation)
    turns = turns_for(example, upload, train_on == "last")
    chat: Record = format_named(upload.format).chat_row(turns, example.tools)
    if "row weight" in upload.takes and type(record.get("weight") or 0) not in (int, float):
        raise UnsupportedError("wants a row's weight to be a number", ("weight",))
    settings = (key for key in ("parallel_tool_calls", "weight") if key in upload.row_keys)
    return chat | {key: record[key] for key in settings if record.get(key) is not None}


def _shape_of(example: Example, target: Target, upload: Upload) -> RowShape:
    if not isinstance(example, Document | Completion | Conversation | Preference):
        way = " only as Parquet, which --output-format parquet writes"
        raise UnsupportedError(
            f"takes token ids{way}" if "parquet" in upload.takes else "takes text, and not token ids"
        )
    if isinstance(example, Completion | Conversation) and example.desirable is not None:
        raise UnsupportedError("is not known to take KTO rows")
    shapes: dict[type, RowShape] = {Document: "text", Completion: "completion", Preference: "preference"}
    shape = shapes.get(type(example), getattr(format_named(upload.format), "SHAPE", "messages"))
    if shape not in upload.shapes:
        raise UnsupportedError(f"is not known to take {_NAMES[shape]}")
    if shape == "preference" and not target.offer.takes_pairs:
        raise UnsupportedError(f"does not tune {target.model} on preference pairs")
    return shape


def _pair_row(pair: Preference, upload: Upload) -> Record:
    chosen, rejected = pair.chosen, pair.rejected
    write: Callable[..., Record] | None = getattr(format_named(upload.format), "pair_row", None)
    if not write or not isinstance(chosen, Conversation) or not isinstance(rejected, Conversation):
        raise UnsupportedError('wants the prompt of a pair apart from its answers, in a "prompt" column')
    one, other = (turns_for(side, upload, only_last=False, is_pair=True) for side in (chosen, rejected))
    if one[:-1] != other[:-1] or not one[-1]["role"] == other[-1]["role"] == "assistant":
        raise UnsupportedError("wants each answer of a pair to be one assistant's turn")
    if len(one) < 2 or one[-2]["role"] == "assistant":
        raise UnsupportedError("wants the prompt of a pair to end with the user's turn")
    if any(isinstance(turn["content"], list) for turn in (*one, other[-1])):
        raise UnsupportedError("takes only text in a preference pair")
    return write(one[:-1], one[-1], other[-1], chosen.tools)


def find_refusals(record: Record, example: Example, target: Target, written: Record) -> Iterator[Refusal]:
    """`written` is what `upload_row` made of the example, and may be the record itself."""
    upload = target.upload
    assert upload is not None
    shape = _shape_of(example, target, upload)
    yield from format_named(upload.format).refusals(record, shape, upload)
    trained = {field.path[0] for field in example.fields}
    for key in record:
        if key in upload.row_keys or key in written:
            continue
        if key in trained:
            yield Refusal(f"would not read the column {quoted(key)}", (key,))
        else:
            yield Refusal(f"is not known to take the column {quoted(key)}", (key,), is_sure=False)
