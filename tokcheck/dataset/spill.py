"""A chunk's rows, parked on disk until the decisions about the whole dataset are made."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
import numpy as np
from msgspec import Struct

from tokcheck.core.row import Tokens
from tokcheck.model.encode import IGNORED

Parked = TypeVar("Parked", bound=Struct)

_IGNORED = np.int32(IGNORED).tobytes()


class Reason(Struct):
    rule: str
    message: str
    field: str | None = None


class Part(Struct, array_like=True, gc=False):
    """A row of the prepared dataset. A source row becomes one, unless it is split."""

    columns: dict[str, Any]
    # What the limit applies to, or 0 without a model.
    length: int = 0
    # Both are int32.
    input_ids: bytes | None = None
    labels: bytes | None = None
    # In place of labels that are the ids inside these spans, and -100 elsewhere.
    loss: list[tuple[int, int]] | None = None

    @staticmethod
    def of(columns: dict[str, Any], tokens: Tokens | None) -> "Part":
        part = Part(columns, tokens.length if tokens else 0)
        if tokens and not tokens.shorter:  # DPOTrainer takes no ids.
            part.input_ids = tokens.ids.tobytes()
            if tokens.labels is not None:
                part.labels = np.array(tokens.labels, np.int32).tobytes()
            elif tokens.target is not None:
                part.labels = tokens.target.tobytes()
            else:
                part.loss = tokens.loss
        return part

    def all_labels(self) -> bytes | None:
        if self.loss is None or self.input_ids is None:
            return self.labels
        labels = bytearray(_IGNORED) * (len(self.input_ids) // 4)
        for start, end in self.loss:
            labels[4 * start : 4 * end] = self.input_ids[4 * start : 4 * end]
        return bytes(labels)


class SpooledRow(Struct, array_like=True, gc=False):
    line: int
    raw: bytes
    # Why it is rejected or, if it has parts, why the rest of it is.
    reasons: list[Reason]
    parts: list[Part] = []
    # The id of the rule behind each edit that was made.
    fixes: list[str] = []
    shortened: Literal["truncate", "split"] | None = None


class Rows(NamedTuple):
    """Parts from one chunk of a source. `numbers[i]` is the source row of `parts[i]`."""

    file: int
    rows_before: int
    path: str
    numbers: list[int]
    parts: list[Part]


def write_spool(path: Path, rows: Sequence[Struct]) -> None:
    """Whole or not at all, since a cluster may run a chunk twice."""
    draft = path.with_suffix(f".{os.urandom(8).hex()}")
    draft.write_bytes(msgspec.msgpack.encode(rows))
    draft.replace(path)


def read_spool(path: Path, kind: type[list[Parked]]) -> list[Parked]:
    return msgspec.msgpack.decode(path.read_bytes(), type=kind)


def take_spool(path: Path, kind: type[list[Parked]]) -> list[Parked]:
    """Read it and free its disk space."""
    rows = read_spool(path, kind)
    path.unlink()
    return rows
