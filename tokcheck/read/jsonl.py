"""Parse a chunk of JSON Lines. Any doubt sends a line from the fast parser to the strict one."""

import re
from typing import Any

import msgspec
import numpy as np

from tokcheck.core.row import Cause, Fault, Row
from tokcheck.read.chunks import MAX_ROW_BYTES
from tokcheck.read.strict_json import MAX_DEPTH, parse_strictly

_decode = msgspec.json.Decoder(dict).decode
_encode = msgspec.json.Encoder().encode
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")
# What is left of a line without these bounds its depth, and holds its colons.
_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b"[{:\n")


def parse_lines(data: bytes) -> tuple[list[Row], int]:
    """A row for each line that is not blank, and the number of lines."""
    lines = data.split(b"\n")  # Not splitlines(): only a line feed ends a record.
    if not lines[-1]:
        lines.pop()
    skeletons = data.translate(None, _NOT_STRUCTURE).split(b"\n")
    doubtful = _doubtful_lines(data)
    rows: list[Row] = []
    quick = []
    colons = 0
    for number, (line, skeleton) in enumerate(zip(lines, skeletons, strict=False), 1):
        line = line.removesuffix(b"\r")
        if len(line) > MAX_ROW_BYTES:
            fault = Fault(Cause.TOO_LARGE, f"The row is over {MAX_ROW_BYTES >> 20} MB")
            rows.append(Row(len(rows) + 1, number, line[:1000], None, (fault,), (fault,)))
        elif line and not line.isspace():
            row = Row(len(rows) + 1, number, line, None if number in doubtful else _parse_quickly(line))
            rows.append(row)
            if row.record is None or (len(skeleton) > MAX_DEPTH and _is_too_deep(row.record)):
                _parse_again(row)
            else:
                quick.append(row)
                colons += skeleton.count(b":")

    # The fast parser keeps the last of a repeated key, so writing its result back loses a colon.
    written = np.frombuffer(_encode([row.record for row in quick]), np.uint8)
    if np.count_nonzero(written == ord(":")) != colons:
        for row in quick:
            if _encode(row.record).count(b":") != row.raw.count(b":"):
                _parse_again(row)
    return rows, len(lines)


def _doubtful_lines(data: bytes) -> set[int]:
    """Those with an integer that may not fit in 64 bits, or an escaped colon, which upsets their count."""
    codes = np.frombuffer(data, np.uint8)
    run = codes - np.uint8(ord("0")) < 10
    for step in (1, 2, 4, 8, 3):  # Each lengthens the run of digits that is asked for, up to 19.
        run = run[:-step] & run[step:]
    positions = [
        *np.flatnonzero(run[1:] > run[:-1]).tolist(),
        *(each.start() for each in _ESCAPED_COLON.finditer(data)),
    ]
    if not positions:
        return set()
    return set((np.searchsorted(np.flatnonzero(codes == ord("\n")), positions, "right") + 1).tolist())


def _parse_quickly(line: bytes) -> dict[str, Any] | None:
    try:
        record: dict[str, Any] = _decode(line)
    except (ValueError, RecursionError):
        return None
    return record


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


def _parse_again(row: Row) -> None:
    row.record, row.parse_faults = parse_strictly(row.raw)
    row.faults = row.parse_faults
