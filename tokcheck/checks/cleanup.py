"""What the whitespace and punctuation rules share: which prose they may touch, and how they report it."""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import Any

from tokcheck.checks.lessons import teaches_typography
from tokcheck.checks.protected import MASK, prose_only
from tokcheck.core.edit import Splice
from tokcheck.core.example import Example, Field
from tokcheck.core.finding import Excerpt
from tokcheck.core.row import Row
from tokcheck.core.rule import Hit

# A range of the text, and what belongs there.
Change = tuple[int, int, str]
# Takes a field's text with all but its prose masked.
Finder = Callable[[str, Field, Example], Iterable[Change]]

_PROSE_ROLES = ("text", "prompt", "completion", "system", "developer", "user", "assistant")
_ASKING, _ANSWERING = ("user", "prompt"), ("assistant", "completion")
_OFFSET_KEY = re.compile(
    r"(?:^|_)(?:start|end|begin)(?:s|_?(?:char|idx|index|pos|position|offset)s?)?$|offset|(?:^|_)spans?$|^entities$"
)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


def tidy(
    suspects: Iterable[tuple[Row, Field]], find: Finder, describe: Callable[[str], str]
) -> Iterator[Hit]:
    """One hit for each suspect field that `find` has changes for.

    `describe` is given the first stretch of text that is to change.
    """
    offsets: dict[int, bool] = {}
    for row, field in suspects:
        if field.role not in _PROSE_ROLES or row.example is None:
            continue
        prose = _prose_of(field)
        changes = list(find(prose, field, row.example)) if prose else []
        if changes and field.joined_start and _continues_code(field, row.example):
            continue
        if not changes or _flaw_is_the_lesson(field, row.example):
            continue
        if row.number not in offsets:
            offsets[row.number] = _has_offsets(row.record, row.example)
        start, end, _ = changes[0]
        message = describe(field.text[start:end])
        if len(changes) > 1:
            message += f", and {len(changes) - 1:,} more in this field"
        # Offsets into the text must stay true.
        held = offsets[row.number] and any(len(text) != end - start for start, end, text in changes)
        edits = [] if held else [Splice(field.path, *change) for change in changes]
        yield Hit(message, row, field.path, Excerpt.of(field.text, start, end), edits)


def _prose_of(field: Field) -> str:
    if field.prose is None:
        masked = prose_only(field.text)
        field.prose = "" if masked == MASK * len(masked) or masked.isspace() else masked
    return field.prose


def _continues_code(field: Field, example: Example) -> bool:
    """Whether the text that this field is joined to ends in code, as a prompt with an open fence does."""
    earlier = example.fields[_position(field, example) - 1]
    return bool(earlier.text.strip()) and (_prose_of(earlier) or MASK).rstrip().endswith(MASK)


def _has_offsets(record: dict[str, Any] | None, example: Example) -> bool:
    """Whether another column seems to point into the text, as in extractive QA or tagged spans."""
    if record is None or len(record) == 1:
        return False
    trained = {field.path[0] for field in example.fields}
    pending = [(key, value) for key, value in record.items() if key not in trained]
    for key, value in pending:
        if isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list):
            if list(map(type, value)) == [int, int, str]:  # Start, end and label.
                return True
            pending += ((key, item) for item in value)
        elif _is_offset(key, value):
            return True
    return False


def _is_offset(key: str, value: Any) -> bool:
    is_number = type(value) is int or (type(value) is str and value.isdigit())
    return is_number and _OFFSET_KEY.search(_CAMEL_HUMP.sub("_", key).lower()) is not None


def _flaw_is_the_lesson(field: Field, example: Example) -> bool:
    """Whether the field is one side of an exchange that is about its own typography."""
    fields, at = example.fields, _position(field, example)
    if field.role in _ASKING:
        answers = takewhile(lambda other: other.role in _ANSWERING, fields[at + 1 : at + 4])
        return any(teaches_typography(field.text, answer.text) for answer in answers)
    if field.role in _ANSWERING:
        earlier = reversed(fields[max(0, at - 3) : at])
        prompt = next((other for other in earlier if other.role in _ASKING), None)
        return prompt is not None and teaches_typography(prompt.text, field.text)
    return False


def _position(field: Field, example: Example) -> int:
    # Fields are in the order of their turns, so a search need not pass every one of a long conversation.
    at = bisect_left(example.fields, _turn(field), key=_turn)
    while example.fields[at] is not field:
        at += 1
    return at


def _turn(field: Field) -> float:
    if field.path[0] == "messages":
        return int(field.path[1])
    return math.inf if field.role == "data" else 0
