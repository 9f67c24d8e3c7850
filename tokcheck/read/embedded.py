"""Lists and objects that are held in a string, as JSON or as Python prints them."""

import ast
import json
import warnings
from typing import Any

from tokcheck.read.strict_json import parse_strictly

# Python's parser needs about a hundred times the memory of what it reads.
_MAX_LITERAL = 1 << 20


def parse_embedded(text: str, fallback: Any = None) -> Any:
    """JSON held in a string, under the same limits as a row."""
    record, faults = parse_strictly(f'{{"value":{text}}}'.encode("utf-8", "surrogatepass"))
    return record["value"] if record and len(record) == 1 and not faults else fallback


def parse_structure(text: str) -> tuple[list[Any] | dict[str, Any], str] | None:
    """The list or object, and the language that it is written in."""
    if text.lstrip()[:1] not in ("[", "{"):
        return None
    if (value := parse_embedded(text)) is not None:
        return value, "JSON"
    value = _parse_python(text.strip())
    return (value, "Python") if isinstance(value, list | dict) else None


def _parse_python(text: str) -> Any:
    if len(text) > _MAX_LITERAL:
        return None
    # pandas writes a list that came from Parquet as NumPy prints it: a line for each item, and no commas.
    # A repr has no raw newline inside a string.
    for candidate in (text, text.replace("}\n {", "}, {")):
        try:
            with warnings.catch_warnings(action="ignore"):
                return parse_embedded(json.dumps(ast.literal_eval(candidate)))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None
