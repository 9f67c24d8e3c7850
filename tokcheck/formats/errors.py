"""A row format raises these errors when a row cannot become an example."""

import json
from typing import Any

from tokcheck.core.finding import excerpt_at
from tokcheck.core.paths import FieldPath
from tokcheck.core.row import Cause, RowError
from tokcheck.core.wording import json_type


class FormatError(Exception):
    def __init__(self, error: RowError) -> None:
        super().__init__(error.message)
        self.error = error


def wrong_type(path: FieldPath, value: Any, expected: str) -> FormatError:
    written = json.dumps(value, ensure_ascii=False)
    message = f"Expected {expected}, but found {json_type(value)}"
    return FormatError(RowError(Cause.WRONG_TYPE, message, path, excerpt_at(written, 0, len(written))))


def require_text(holder: dict[str, Any], key: str, parent: FieldPath = ()) -> str:
    value = holder.get(key)
    if isinstance(value, str):
        return value
    if key not in holder:
        raise FormatError(RowError(Cause.WRONG_TYPE, f'"{key}" is missing', (*parent, key)))
    raise wrong_type((*parent, key), value, "text")
