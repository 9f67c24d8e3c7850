"""How a shape says that a row cannot become an example."""

import json
from typing import Any

from tokcheck.core.finding import excerpt_of
from tokcheck.core.paths import FieldPath
from tokcheck.core.row import Cause, Fault
from tokcheck.core.wording import json_type


class ShapeError(Exception):
    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.message)
        self.fault = fault


def wrong_type(path: FieldPath, value: Any, expected: str) -> ShapeError:
    written = json.dumps(value, ensure_ascii=False)
    message = f"Found {json_type(value)} where {expected} belongs"
    return ShapeError(Fault(Cause.WRONG_TYPE, message, path, excerpt_of(written, 0, len(written))))


def require_text(holder: dict[str, Any], key: str, parent: FieldPath = ()) -> str:
    value = holder.get(key)
    if isinstance(value, str):
        return value
    if key not in holder:
        raise ShapeError(Fault(Cause.WRONG_TYPE, f'"{key}" is missing', (*parent, key)))
    raise wrong_type((*parent, key), value, "text")
