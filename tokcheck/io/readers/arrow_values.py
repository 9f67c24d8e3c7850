"""Write Arrow rows as JSON, so that they meet the same limits and checks as any other."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec
import pyarrow as pa

from tokcheck.core.errors import first_line
from tokcheck.core.example import ARGUMENT_KEYS
from tokcheck.core.row import Cause, RowError
from tokcheck.io.chunks import Piece
from tokcheck.io.embedded import parse_embedded

Convert = Callable[[Any], Any]
Within = Literal["row", "turn", "printed"]

# Templates print the objects under these keys, so a key that Arrow added would reach the model.
_PRINTED = ("tools", "functions", "tool_config", "toolConfig", "chat_template_kwargs")
_NULL_FILLED = (
    "Arrow gives this row's tools the keys of other rows' tools, set to null. "
    "A trainer that reads this file renders those keys"
)
# It writes times in ISO 8601, decimals as text, NaN as null and bytes as base64.
_encode = msgspec.json.Encoder(enc_hook=str).encode


def json_pieces(batch: Any) -> list[Piece]:
    try:
        records = batch.to_pylist()
    except (pa.ArrowException, ValueError, OverflowError, KeyError) as error:
        if batch.num_rows > 1:
            return [piece for row in range(batch.num_rows) for piece in json_pieces(batch.slice(row, 1))]
        return [
            Piece(0, b"{}", error=RowError(Cause.WRONG_TYPE, f"A value is unusable: {first_line(error)}"))
        ]
    filled: list[str] = []
    convert = _fields_converter(list(batch.schema), "row", filled)
    pieces = []
    for record in records:
        piece = Piece.bounded(0, _encode(convert(record) if convert else record))
        if filled:
            piece.error = piece.error or RowError(Cause.NULL_FILLED, f'{_NULL_FILLED}, such as "{filled[0]}"')
            filled.clear()
        pieces.append(piece)
    return pieces


def _converter(kind: Any, within: Within, filled: list[str]) -> Convert | None:
    """Give the function that a value of this type needs, if any. It is never called with None."""
    if isinstance(kind, pa.JsonType):
        return lambda text: parse_embedded(text, fallback=msgspec.Raw(text))  # The parser will say why.
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        return _text_if_utf8
    if pa.types.is_struct(kind):
        return _fields_converter(list(kind), within, filled)
    if pa.types.is_map(kind):
        item = _converter(kind.item_type, within, filled)
        return lambda pairs: {str(key): _apply(item, value) for key, value in pairs}
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        item = _converter(kind.value_type, within, filled)
        return item and (lambda values: [_apply(item, value) for value in values])
    return None


def _fields_converter(fields: list[Any], within: Within, filled: list[str]) -> Convert | None:
    # Inside a turn these are a call's. Elsewhere "input" is a column like any other.
    keys = (*_PRINTED, *ARGUMENT_KEYS) if within == "turn" else _PRINTED
    printed = within == "printed"
    if within == "row" and any(each.name in ("role", "from") for each in fields):
        within = "turn"
    converters = {
        each.name: _converter(each.type, "printed" if each.name in keys else within, filled)
        for each in fields
    }
    if not printed and not any(converters.values()):
        return None
    # A key that is null in every row was not filled in from another.
    always_null = {each.name for each in fields if pa.types.is_null(each.type)}

    def convert(record: dict[str, Any]) -> dict[str, Any]:
        converted = {}
        for key, value in record.items():
            if value is None and printed and key not in always_null:
                filled.append(key)
            else:
                converted[key] = _apply(converters[key], value)
        return converted

    return convert


def _apply(convert: Convert | None, value: Any) -> Any:
    return value if convert is None or value is None else convert(value)


def _text_if_utf8(value: bytes) -> str | bytes:
    """Decode bytes where they are text, since some writers do not mark their text columns."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value
