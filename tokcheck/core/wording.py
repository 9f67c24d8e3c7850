"""Small helpers for messages."""

import unicodedata
from collections.abc import Iterable


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def quoted(text: str, limit: int = 40) -> str:
    return f'"{text}"' if len(text) <= limit else f'"{text[:limit]}..."'


def listed(items: Iterable[str], limit: int = 8) -> str:
    names = list(items)
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def character_name(character: str) -> str:
    return f"U+{ord(character):04X} {unicodedata.name(character, '').lower()}".strip()


def json_type(value: object) -> str:
    """A JSON value's type as a reader would say it."""
    return JSON_TYPES[type(value)]


JSON_TYPES: dict[type, str] = {
    type(None): "null",
    bool: "a boolean",
    int: "a number",
    float: "a number",
    str: "text",
    list: "a list",
    dict: "an object",
}


def place_in_file(row: int | None, line: int | None) -> str:
    """The line, where the format has lines."""
    return f"line {line}" if line else f"row {row}"


def place_in_run(path: str, row: int | None, line: int | None) -> str:
    return f"{path}:{line}" if line else f"{path} row {row}" if row else path
