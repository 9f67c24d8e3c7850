"""The row shapes that tokcheck reads, and how a row becomes an example."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from tokcheck.core.errors import nearest
from tokcheck.core.example import Completion, Conversation, Document, Example, Field
from tokcheck.core.row import Cause, Fault, Row
from tokcheck.core.wording import listed, quoted
from tokcheck.read.messages import build_conversation
from tokcheck.read.shape_errors import ShapeError, require_text

Record = dict[str, Any]


@dataclass(frozen=True)
class Shape:
    name: str
    # The columns that identify it.
    keys: tuple[str, ...]
    # Raises ShapeError when there is no example to build. Lesser faults are appended to the list.
    build: Callable[[Record, list[Fault]], Example]
    # Further columns that reach the model.
    optional: tuple[str, ...] = ()

    def fits(self, record: Record) -> bool:
        # Null counts as absent, because exports of merged datasets fill every missing column with it.
        return None not in map(record.get, self.keys)


def _build_document(record: Record, faults: list[Fault]) -> Document:
    text = require_text(record, "text")
    return Document([Field(("text",), "text", text)], text)


def _build_completion(record: Record, faults: list[Fault]) -> Completion:
    if all(isinstance(record.get(key), list) for key in ("prompt", "completion")):
        message = (
            '"prompt" and "completion" are lists of turns, which are only read when joined as "messages"'
        )
        raise ShapeError(Fault(Cause.UNKNOWN_SHAPE, message))
    prompt = require_text(record, "prompt")
    if "completion" not in record:
        message = f'A "prompt" with no "completion"; the keys are {_keys(record)}'
        raise ShapeError(Fault(Cause.NO_ANSWER, message))
    completion = require_text(record, "completion")
    fields = [
        Field(("prompt",), "prompt", prompt, joined_end=True),
        Field(("completion",), "completion", completion, joined_start=True, joined_end=True),
    ]
    return Completion(fields, prompt, completion)


# In TRL's order of precedence.
SHAPES = {
    shape.name: shape
    for shape in (
        Shape("prompt/completion", ("prompt", "completion"), _build_completion),
        Shape("messages", ("messages",), build_conversation, ("tools", "chat_template_kwargs")),
        Shape("text", ("text",), _build_document),
    )
}
_SHAPE_KEYS = frozenset(key for shape in SHAPES.values() for key in shape.keys)


def majority_shape(records: Iterable[Record]) -> str | None:
    votes = Counter(name for record in records for name, shape in SHAPES.items() if shape.fits(record))
    return max(SHAPES, key=lambda name: votes[name]) if votes else None


def shape_rows(rows: Iterable[Row], file_shape: str | None) -> None:
    """Give each parsed row its example, or the faults that prevent one."""
    expected = SHAPES[file_shape] if file_shape else None
    for row in rows:
        row.example = row.tokens = None
        if row.record is None:
            continue
        faults: list[Fault] = []
        try:
            row.example = _choose(row.record, expected, faults).build(row.record, faults)
        except ShapeError as error:
            faults.append(error.fault)
        row.faults = (*row.parse_faults, *faults)


def cleaned_columns(row: Row) -> Record:
    """The row as `prepare` writes it."""
    assert row.record is not None
    if isinstance(row.example, Conversation) and not row.example.plain:
        return {**row.record, "messages": row.example.messages}
    return row.record


def _choose(record: Record, expected: Shape | None, faults: list[Fault]) -> Shape:
    if expected and expected.fits(record):
        if len(record) > len(expected.keys):
            faults.extend(_competitors(record, expected))
        return expected
    for shape in SHAPES.values():
        if shape.fits(record):
            if expected:
                message = f'A "{shape.name}" row in a file of "{expected.name}" rows'
                faults.append(Fault(Cause.OTHER_SHAPE, message))
            return shape
    # Nothing fits whole. A shape whose first column is there can say exactly what is missing.
    for shape in (expected, *SHAPES.values()) if expected else SHAPES.values():
        if shape.keys[0] in record:
            return shape
    raise ShapeError(Fault(Cause.UNKNOWN_SHAPE, _describe_unknown(record)))


def _competitors(record: Record, used: Shape) -> list[Fault]:
    others = [name for name, shape in SHAPES.items() if shape is not used and shape.fits(record)]
    if others:
        message = f'Both "{used.name}" and "{others[0]}" are present; tokcheck checks "{used.name}"'
        return [Fault(Cause.COMPETING, message, SHAPES[others[0]].keys[:1])]
    if "prompt" not in used.keys and record.get("prompt") is not None:
        message = f'A stray "prompt" beside "{used.name}" makes TRL look for "completion", and fail'
        return [Fault(Cause.COMPETING, message, ("prompt",))]
    if "messages" in used.keys and record.get("system"):
        message = 'A "system" column is not part of "messages", so it is neither trained on nor counted'
        return [Fault(Cause.COMPETING, message, ("system",))]
    return []


def _describe_unknown(record: Record) -> str:
    if not record:
        return "The row has no keys"
    message = f"No known shape has the keys {_keys(record)}"
    for key in list(record)[:50]:
        if (match := nearest(key[:50], sorted(_SHAPE_KEYS), cutoff=0.75)) and match not in record:
            return f'{message}. Should {quoted(key)} be "{match}"?'
    return message


def _keys(record: Record) -> str:
    return listed(map(quoted, record))
