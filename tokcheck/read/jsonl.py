"""Parse a chunk of JSON Lines. Ordinary lines take a fast parser; any doubt sends a line to the strict one."""

from typing import Any

import msgspec

from tokcheck.core.row import Cause, Fault, Row
from tokcheck.core.screen import linear_pattern
from tokcheck.read.chunks import MAX_ROW_BYTES
from tokcheck.read.strict_json import MAX_DEPTH, parse_strictly

_decode = msgspec.json.Decoder(dict).decode
_encode = msgspec.json.Encoder().encode
# An integer that may not fit in 64 bits, or an escaped colon, which would upset the count of colons.
_DOUBTFUL = r"\d{19}|\\u003[aA]"


def parse_lines(data: bytes) -> tuple[list[Row], int]:
    """A row for each line that is not blank, and the number of lines."""
    lines = data.split(b"\n")  # Not splitlines(): only a line feed ends a record.
    if not lines[-1]:
        lines.pop()
    rows: list[Row] = []
    quick = []
    for number, line in enumerate(lines, 1):
        line = line.removesuffix(b"\r")
        if len(line) > MAX_ROW_BYTES:
            fault = Fault(Cause.TOO_LARGE, f"The row is over {MAX_ROW_BYTES >> 20} MB")
            rows.append(Row(len(rows) + 1, number, line[:1000], None, (fault,), (fault,)))
        elif line and not line.isspace():
            row = Row(len(rows) + 1, number, line, _parse_quickly(line))
            rows.append(row)
            if row.record is None:
                _parse_again(row)
            else:
                quick.append(row)

    if len(quick) < len(rows) or _may_hide_fault(data, [row.record for row in quick]):
        for row in quick:
            if _may_hide_fault(row.raw, row.record):
                _parse_again(row)
    return rows, len(lines)


def _parse_quickly(line: bytes) -> dict[str, Any] | None:
    try:
        record: dict[str, Any] = _decode(line)
    except (ValueError, RecursionError):
        return None
    return None if _is_too_deep(record) else record


def _is_too_deep(record: dict[str, Any]) -> bool:
    level: list[Any] = [record]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for value in level
            for child in (value.values() if type(value) is dict else value)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True


def _may_hide_fault(raw: bytes, parsed: Any) -> bool:
    # The fast parser keeps the last of a repeated key, so writing its result back loses a colon.
    return raw.count(b":") != _encode(parsed).count(b":") or linear_pattern(_DOUBTFUL).search(raw) is not None


def _parse_again(row: Row) -> None:
    row.record, row.parse_faults = parse_strictly(row.raw)
    row.faults = row.parse_faults
