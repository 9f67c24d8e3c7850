"""These helpers word numbers, names and places for messages."""

import shlex
import unicodedata
from collections.abc import Iterable


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(usd: float, beside: float | None = None) -> str:
    """Write money in cents, unless it would then look the same as the amount that it stands `beside`."""
    if beside is not None and (round(usd, 2) == round(beside, 2) or usd < 0.01):
        return f"${usd:,.6f}".rstrip("0")
    return f"${usd:,.2f}" if usd >= 0.01 or not usd else "under $0.01"


def magnitude(number: float) -> str:
    """Write a large number as 135M or 8.03B."""
    size, letter = next(
        (each for each in ((1e12, "T"), (1e9, "B"), (1e6, "M")) if number >= each[0]), (1e3, "K")
    )
    return f"{float(f'{number / size:.3g}'):g}{letter}"


def quoted(text: str, limit: int = 40) -> str:
    return f'"{text}"' if len(text) <= limit else f'"{text[:limit]}..."'


def listed(items: Iterable[str], limit: int = 8) -> str:
    names = list(items)
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def joining(flag: str, columns: Iterable[str]) -> str:
    """Write the flag with a pattern that has each column on a line."""
    return f"{flag} " + shlex.quote("\\n".join(f"{{{column}}}" for column in columns))


def character_name(character: str) -> str:
    return f"U+{ord(character):04X} {unicodedata.name(character, '').lower()}".strip()


def json_type(value: object) -> str:
    """Name a JSON value's type as a reader would say it."""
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
    """Name a row by its line, where the format has lines."""
    return f"line {line}" if line else f"row {row}"


def place_in_run(path: str, row: int | None, line: int | None) -> str:
    return f"{path}:{line}" if line else f"{path} row {row}" if row else path


def storable(text: str) -> str:
    """Escape lone surrogates, which a path, key or value can hold and no output format can."""
    return text.encode("utf-8", "backslashreplace").decode()
