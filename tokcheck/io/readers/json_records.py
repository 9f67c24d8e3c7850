"""Parse JSON records a chunk at a time. Any doubt sends one from the fast parser to the strict one."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from tokcheck.core.row import Cause, Row
from tokcheck.io.chunks import KEPT_OF_TOO_LARGE, MAX_ROW_BYTES, TOO_LARGE, Piece
from tokcheck.io.stream import split_lines
from tokcheck.io.strict_json import MAX_DEPTH, parse_strictly

_decode = msgspec.json.Decoder(dict).decode
_encode = msgspec.json.Encoder().encode
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")
# What is left of a line without these bounds its depth, and holds its colons.
_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b"[{:\n")


def parse_lines(data: bytes) -> tuple[list[Row], int]:
    """A row for each line that is not blank, and the number of lines."""
    lines = split_lines(data)
    skeletons = data.translate(None, _NOT_STRUCTURE).split(b"\n")
    doubtful = _doubtful_lines(data)
    rows: list[Row] = []
    quick = []
    colons = 0
    for number, (line, skeleton) in enumerate(zip(lines, skeletons, strict=False), 1):
        line = line.removesuffix(b"\r")
        if len(line) > MAX_ROW_BYTES:
            errors = (TOO_LARGE,)
            rows.append(Row(len(rows) + 1, number, line[:KEPT_OF_TOO_LARGE], None, errors, errors))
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


def parse_pieces(pieces: Sequence[Piece]) -> list[Row]:
    """A row for each piece, which holds one JSON value on any number of lines."""
    # Like a line feed, a carriage return is space between values and an error inside a string.
    rows, _ = parse_lines(b"\n".join([piece.raw.replace(b"\n", b"\r").strip() or b"?" for piece in pieces]))
    for row, piece in zip(rows, pieces, strict=True):
        row.line, row.raw = piece.line, piece.raw[: KEPT_OF_TOO_LARGE if TOO_LARGE in row.errors else None]
        if piece.error == TOO_LARGE:
            row.record, row.parse_errors = None, (TOO_LARGE,)
        elif row.has(Cause.BAD_JSON):
            row.record, row.parse_errors = parse_strictly(piece.raw, piece.line)
        elif piece.error:
            row.parse_errors += (piece.error,)
        row.errors = row.parse_errors
    return rows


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
    row.record, row.parse_errors = parse_strictly(row.raw)
    row.errors = row.parse_errors
