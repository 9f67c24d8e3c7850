"""Build Arrow arrays that give every value back as it was read."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokcheck.io.column_types import Column
from tokcheck.io.loader_numbers import loader_safe_literal

# Templates print these objects, so their key order and number types matter. A struct keeps neither.
_VERBATIM = ("tools", "tool_calls", "function_call", "chat_template_kwargs")
_SCALARS = {"text": pa.string(), "integer": pa.int64(), "float": pa.float64(), "boolean": pa.bool_()}


def arrow_type(name: str, column: Column) -> Any:
    """Choose a native type that holds every value, or else JSON, which `datasets` decodes on access."""
    kinds = set(column.types)
    if not kinds:
        return pa.null()
    if kinds == {"integer", "float"} and column.largest_integer <= 2**53:
        return pa.float64()
    if len(kinds) > 1 or column.ragged or column.largest_integer >= 2**63:
        return pa.json_()
    kind = kinds.pop()
    if kind == "list":
        return pa.list_(arrow_type(name, column.items or Column()))
    if kind == "object":
        if name in _VERBATIM or any("\0" in key for key in column.keys):
            return pa.json_()
        return pa.struct([(key, arrow_type(key, child)) for key, child in column.keys.items()])
    return _SCALARS[kind]


def build_array(values: Sequence[Any], kind: Any) -> Any:
    if not holds_json(kind):
        return pa.array(values, kind)
    # pyarrow builds no extension type inside another, so the text is built and then read as JSON.
    return pa.array([_as_stored(value, kind) for value in values], _storage(kind)).view(kind)


def holds_json(kind: Any) -> bool:
    return "arrow.json" in str(kind)


def id_lists(rows: Sequence[NDArray[Any] | None]) -> Any:
    present = [row for row in rows if row is not None]
    values = np.concatenate([np.zeros(0, np.int32), *present], dtype=np.int32, casting="unsafe")
    offsets = np.cumsum([0, *(0 if row is None else len(row) for row in rows)], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, values, mask=pa.array([row is None for row in rows], pa.bool_()))


def _storage(kind: Any) -> Any:
    if pa.types.is_list(kind):
        return pa.list_(_storage(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(each.name, _storage(each.type)) for each in kind])
    return getattr(kind, "storage_type", kind)


def _as_stored(value: Any, kind: Any) -> Any:
    if value is not None and isinstance(kind, pa.JsonType):
        return msgspec.json.encode(_spell_floats(value))
    if isinstance(value, list):
        return [_as_stored(item, kind.value_type) for item in value]
    return (
        {key: _as_stored(item, kind[key].type) for key, item in value.items()}
        if isinstance(value, dict)
        else value
    )


def _spell_floats(value: Any) -> Any:
    if type(value) is float:
        return msgspec.Raw(loader_safe_literal(value))
    if type(value) is list:
        return [_spell_floats(item) for item in value]
    if type(value) is dict:
        return {key: _spell_floats(item) for key, item in value.items()}
    return value
