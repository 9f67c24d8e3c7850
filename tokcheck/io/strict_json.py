"""Parse a JSON record slowly and strictly, to say exactly what is wrong with it."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from tokcheck.core.finding import excerpt_at
from tokcheck.core.paths import strings_in
from tokcheck.core.patterns import regex
from tokcheck.core.row import Cause, RowError
from tokcheck.core.wording import character_name, json_type, quoted
from tokcheck.io.encoding import bad_bytes

MAX_DEPTH = 100

_STRING = r'"(?:[^"\\]++|\\.)*+(?:"|\\?\Z)'
_STRUCTURE = regex(rf"{_STRING}|[\[\]{{}}]", re.DOTALL)
SURROGATE = regex("[\ud800-\udfff]")


class _BadNumberError(Exception):
    """A number is refused. The arguments are the number as written and what is wrong with it."""


def parse_strictly(
    line: bytes, first_line: int | None = None
) -> tuple[dict[str, Any] | None, tuple[RowError, ...]]:
    """Give the record, if there is one, and its errors. One cut from a document has a `first_line`."""
    try:
        text = line.decode("utf-8")
    except UnicodeDecodeError as error:
        return None, (bad_bytes(line, error),)
    if _nests_too_deep(text):
        return None, (RowError(Cause.TOO_LARGE, f"The row is nested more than {MAX_DEPTH} levels deep"),)

    repeated: list[str] = []

    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        built = dict(pairs)
        if len(built) < len(pairs):
            repeated.extend(key for key, times in Counter(key for key, _ in pairs).items() if times > 1)
        return built

    try:
        value = json.loads(
            text,
            object_pairs_hook=build_object,
            parse_constant=_refuse_constant,
            parse_int=_checked_int,
            parse_float=_checked_float,
        )
    except json.JSONDecodeError as error:
        cause, start, end = _likely_cause(text, error)
        # Python points at such a comma from 3.13 on, and past it before.
        position = start if cause == "a trailing comma" else error.pos
        return None, (_bad_syntax(text, first_line, position, cause, start, end),)
    except _BadNumberError as error:
        literal, cause = error.args
        matches = re.finditer(rf"{_STRING}|({re.escape(literal[:40])})", text, re.DOTALL)
        start = next(match.start() for match in matches if match[1])
        return None, (_bad_syntax(text, first_line, start, cause, start, start + len(literal)),)

    if not isinstance(value, dict):
        excerpt = excerpt_at(text, 0, 1)
        return None, (
            RowError(Cause.NOT_OBJECT, f"The row is {json_type(value)}, not an object", (), excerpt),
        )
    return value, (*(_duplicate_key(text, key) for key in repeated[:1]), *lone_surrogates(value))


def lone_surrogates(record: dict[str, Any]) -> Iterator[RowError]:
    for path, string in strings_in(record):
        if match := SURROGATE.search(string):
            message = f"U+{ord(match[0]):04X} is half of a UTF-16 pair"
            yield RowError(Cause.SURROGATE, message, path, excerpt_at(string, *match.span()))


def _nests_too_deep(text: str) -> bool:
    depth = 0
    for match in _STRUCTURE.finditer(text):
        symbol = text[match.start()]
        depth += (symbol in "[{") - (symbol in "]}")
        if depth > MAX_DEPTH:
            return True
    return False


def _refuse_constant(literal: str) -> float:
    raise _BadNumberError(literal, f"{literal} is not JSON; write null")


def _checked_int(literal: str) -> int:
    if len(literal) > 20 or not -(2**63) <= int(literal) < 2**64:
        raise _BadNumberError(literal, "this integer needs over 64 bits, which `datasets` refuses; quote it")
    return int(literal)


def _checked_float(literal: str) -> float:
    if math.isinf(float(literal)):
        raise _BadNumberError(literal, "this number is too large to store")
    return float(literal)


def _bad_syntax(
    text: str, first_line: int | None, position: int, cause: str, start: int, end: int
) -> RowError:
    if first_line is None:
        place = f"Column {position + 1}"
    elif first_line and (breaks := text.count("\n", 0, position)):
        column = position - text.rindex("\n", 0, position)
        place = f"Line {first_line + breaks}, column {column}"
    else:
        place = f"Character {position + 1} of the row"
    return RowError(Cause.BAD_JSON, f"{place}: {cause}", (), excerpt_at(text, start, end))


def _duplicate_key(text: str, key: str) -> RowError:
    written = json.dumps(key, ensure_ascii=False)
    start = text.rfind(f"{written}:")
    excerpt = excerpt_at(text, start, start + len(written)) if start >= 0 else None
    return RowError(Cause.DUPLICATE_KEY, f"The key {quoted(key)} appears twice in one object", (), excerpt)


def _likely_cause(text: str, error: json.JSONDecodeError) -> tuple[str, int, int]:
    """Give the cause in plain words, and the part of the line to mark."""
    at = error.pos
    here, earlier = text[at : at + 1], text[:at].rstrip()
    if error.msg.startswith("Unterminated string"):
        return (
            "the row is cut off inside this string, or the string has a raw newline",
            len(text) - 1,
            len(text),
        )
    if error.msg.startswith("Invalid control") and here in "\r\n":
        return "a string is not closed, or has a raw newline", at - 1, at
    if error.msg.startswith("Invalid control"):
        return f"a raw control character ({character_name(here)}) must be escaped", at, at + 1
    if error.msg.startswith("Invalid \\"):
        start = text.rfind("\\", 0, at + 1)
        return "a backslash must be doubled", start, start + 2
    if not here:
        return "the row is cut off", len(text) - 1, len(text)
    if here in "]}" and earlier.endswith(","):
        return "a trailing comma", len(earlier) - 1, len(earlier)
    if "trailing comma" in error.msg or text[at:].strip() == ",":
        return "a trailing comma", at, at + 1
    if here == "'":
        return "single quotes, as Python prints them; write rows with json.dumps", at, at + 1
    if word := re.compile("True|False|None|nan").match(text, at):
        return f"{word[0]} is Python, not JSON; write rows with json.dumps", *word.span()
    if here == "\ufeff":
        return "a byte-order mark, as left by joining files", at, at + 1
    if text.startswith(("//", "/*", "#"), at):
        return "a comment, which JSON does not have", at, at + 1
    if text.startswith("```", at):
        return "a Markdown code fence, as left by copying from a chat", at, at + 3
    if not text.lstrip().startswith(("{", "[")):
        return "the line does not begin a JSON object; it may be the rest of the row above", at, at + 1
    if error.msg == "Extra data":
        return "there is more text after the end of the row; put each row on its own line", at, at + 1
    if error.msg.startswith("Expecting ','"):
        return "a comma is missing, or a quote inside a string is not escaped", at, at + 1
    return error.msg[0].lower() + error.msg[1:], at, at + 1
