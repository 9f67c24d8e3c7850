"""A chunk's rows, parked on disk until the decisions about the whole dataset are made."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from tokcheck.core.row import Row
from tokcheck.model.encode import labels_of
from tokcheck.write.columns import cleaned_columns


class Reason(Struct):
    rule: str
    message: str
    field: str | None = None


class SpooledRow(Struct, array_like=True, gc=False):
    line: int
    raw: bytes
    # Why it is rejected. Only a row with no reasons has what follows.
    reasons: list[Reason]
    columns: dict[str, Any] = {}
    # The id of the rule behind each edit that was made.
    fixes: list[str] = []
    # Both are int32.
    input_ids: bytes | None = None
    labels: bytes | None = None


def spool_row(row: Row, reasons: list[Reason], fixes: list[str]) -> SpooledRow:
    if reasons:
        return SpooledRow(row.line, row.raw, reasons)
    spooled = SpooledRow(row.line, row.raw, [], cleaned_columns(row), fixes)
    if row.tokens and not row.tokens.shorter:  # DPOTrainer takes no ids.
        labels = labels_of(row.tokens)
        spooled.input_ids = row.tokens.ids.view(np.int32).tobytes()
        spooled.labels = None if labels is None else labels.tobytes()
    return spooled


def write_spool(path: Path, rows: list[SpooledRow]) -> None:
    path.write_bytes(msgspec.msgpack.encode(rows))


def take_spool(path: Path) -> list[SpooledRow]:
    """Read it and free its disk space."""
    rows = msgspec.msgpack.decode(path.read_bytes(), type=list[SpooledRow])
    path.unlink()
    return rows
