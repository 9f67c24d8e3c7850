"""What the whitespace and punctuation rules share: which prose they may touch, and how they report it."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import dropwhile, takewhile
from typing import Any

from tokcheck.checks.prose.lessons import differ_only_in_typography, speaks_of_encodings, teaches_typography
from tokcheck.checks.prose.protected import MASK, prose_only
from tokcheck.core.edit import Change, Splice
from tokcheck.core.example import ANSWER_ROLES, Example, Field, Preference, sides
from tokcheck.core.finding import excerpt_of
from tokcheck.core.row import Row
from tokcheck.core.rule import Hit

# Takes a field's text with all but its prose masked.
Finder = Callable[[str, Field, Example], Iterable[Change]]

PROSE_ROLES = ("text", "prompt", "completion", "system", "developer", "user", "assistant")
_ASKING = ("user", "prompt")
_OFFSET_KEY = re.compile(
    r"(?:^|_)(?:start|end|begin)(?:s|_?(?:char|idx|index|pos|position|offset)s?)?$|offset|(?:^|_)spans?$|^entities$"
)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


def tidy(
    suspects: Iterable[tuple[Row, Field]],
    find: Finder,
    describe: Callable[[str], str],
    fixes: bool = True,
    is_damage: bool = False,
) -> Iterator[Hit]:
    """One hit for each suspect field that `find` has changes for.

    `describe` is given the first stretch of text that is to change. Without `fixes` no hit has an edit.
    What `is_damage` is reported even where it may be the lesson, though not fixed there.
    """
    surroundings: dict[int, _Surroundings] = {}
    for row, field in suspects:
        if field.role not in PROSE_ROLES or row.example is None:
            continue
        prose = _prose_of(field)
        changes = list(find(prose, field, row.example)) if prose else []
        if not changes:
            continue
        if row.number not in surroundings:
            surroundings[row.number] = _Surroundings(row, row.example)
        around = surroundings[row.number]
        if field.joined_start and around.continues_code(field):
            continue
        if field.is_lesson is None:
            field.is_lesson = around.flaw_is_the_lesson(field)
        if field.is_lesson and not is_damage:
            continue
        start, end, _ = changes[0]
        message = describe(field.text[start:end])
        if len(changes) > 1:
            message += f", and {len(changes) - 1:,} more in this field"
        held = around.why_held(field, changes, is_damage) if fixes else None
        edits = [] if held or not fixes else [Splice(field.path, *change) for change in changes]
        hint = f"It has no fix here, since {held}." if held else None
        yield Hit(message, row, field.path, excerpt_of(field.text, start, end), edits, hint=hint)


def _prose_of(field: Field) -> str:
    if field.prose is None:
        masked = prose_only(field.text)
        field.prose = "" if masked == MASK * len(masked) or masked.isspace() else masked
    return field.prose


class _Surroundings:
    """What the rest of a row says about changing one of its fields."""

    def __init__(self, row: Row, example: Example) -> None:
        self._example = example
        self._has_offsets = has_offsets(row.record, example)
        self._choices = _choices(row.record, example) if len(row.record or ()) > 1 else ()
        self._places = {
            field.path: (side.fields, at) for side in sides(example) for at, field in enumerate(side.fields)
        }
        self._pair_is_about_typography = isinstance(example, Preference) and differ_only_in_typography(
            *(
                " ".join(each.text for each in side.fields if each.role in ANSWER_ROLES)
                for side in sides(example)
            )
        )

    def why_held(self, field: Field, changes: list[Change], is_damage: bool) -> str | None:
        """Why the field must stay as it is, although it has a flaw."""
        example = self._example
        if self._has_offsets and any(len(text) != end - start for start, end, text in changes):
            return "another column has offsets into the text"
        if field.text in self._choices:
            return "the text must go on matching one of the row's choices"
        if isinstance(example, Preference) and example.implicit:
            return "the two sides of the pair must go on beginning alike"
        is_subject = is_damage and any(speaks_of_encodings(each.text) for each in example.fields[:20])
        return "the row may be about it" if field.is_lesson or is_subject else None

    def continues_code(self, field: Field) -> bool:
        """Whether the text that this field is joined to ends in code, as a prompt with an open fence does."""
        fields, at = self._places[field.path]
        earlier = fields[max(0, at - 1)]
        return at > 0 and bool(earlier.text.strip()) and (_prose_of(earlier) or MASK).rstrip().endswith(MASK)

    def flaw_is_the_lesson(self, field: Field) -> bool:
        """Whether the field is one side of an exchange that is about its own typography."""
        if self._pair_is_about_typography and field.role in ANSWER_ROLES:
            return True
        fields, at = self._places[field.path]
        if len(fields) == 2 and fields[0].role in _ASKING and fields[1].role in ANSWER_ROLES:  # Most rows.
            return teaches_typography(fields[0].text, fields[1].text)
        # A request may be several fields, as an instruction and its input are.
        near, at = fields[max(0, at - 4) : at + 5], min(at, 4)
        if field.role in ANSWER_ROLES:
            earlier = dropwhile(lambda other: other.role not in _ASKING, reversed(near[:at]))
            prompts, answers = _while(earlier, _ASKING), [field]
        elif field.role in _ASKING:
            prompts = _while(reversed(near[:at]), _ASKING) + (later := _while(near[at:], _ASKING))
            answers = _while(near[at + len(later) :], ANSWER_ROLES)
        else:
            return False
        return any(teaches_typography(prompt.text, answer.text) for prompt in prompts for answer in answers)


def _while(fields: Iterable[Field], roles: tuple[str, ...]) -> list[Field]:
    return list(takewhile(lambda field: field.role in roles, fields))


def _choices(record: dict[str, Any] | None, example: Example) -> set[str]:
    trained = {field.path[0] for field in example.fields}
    lists = (value for key, value in (record or {}).items() if key not in trained and type(value) is list)
    return {item for each in lists for item in each if type(item) is str}


def has_offsets(record: dict[str, Any] | None, example: Example) -> bool:
    """Whether another column seems to point into the text, as in extractive QA or tagged spans."""
    if record is None or len(record) == 1:
        return False
    trained = {field.path[0] for field in example.fields}
    # SQuAD keeps its offsets in the same object as its answers.
    pending = [(key, value) for key, value in record.items() if key not in trained or key == "answers"]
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
