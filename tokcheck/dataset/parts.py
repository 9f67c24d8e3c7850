"""`prepare` spills the rows that it may write as Arrow tables, from which it later takes those it keeps.

"parts" has each part's `row` in the chunk, its `length`, ids and labels, and its columns. A column has the
type that its values in this chunk suggest. Where the whole dataset needs another, it is built again from
`record`, which holds the same values with nothing lost. "copies" has the columns that pass through.
"""

import errno
import json
import os
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Struct
from numpy.typing import NDArray

from tokcheck.batch.checked import CheckedBatch, Collector
from tokcheck.core.example import Tokenized
from tokcheck.core.row import Reason, Row
from tokcheck.core.rule import Place
from tokcheck.dataset.passthrough import ColumnType, copy_columns
from tokcheck.dataset.spill import Spill, new_spill
from tokcheck.io.writers.arrays import build_array, column_type, id_lists
from tokcheck.model.loss import labels_for

TableName = Literal["parts", "copies"]


class RowEntry(Struct, array_like=True, gc=False):
    """The spill has one of these beside the table for each row that was read."""

    line: int
    raw: bytes
    # Why it is rejected or, if it has parts, why the rest of it is.
    reasons: list[Reason]
    parts: int
    # The id of the rule behind each edit that was made.
    fixes: list[str]
    shortened: str | None


@dataclass
class Spilled:
    spills: list[Spill] = field(default_factory=list)
    # The columns that are copied from an Arrow or Parquet source as it has them.
    passthrough: dict[str, ColumnType] = field(default_factory=dict)


@dataclass(frozen=True)
class SpillParts(Collector[Spilled, Spilled]):
    folder: Path = Path()
    # The ids and labels also go into a plain file, from which packing reads single parts.
    for_packing: bool = False

    def start(self) -> Spilled:
        return Spilled()

    def collect(self, checked: CheckedBatch) -> Spilled:
        parts = Counter([part.number for part in checked.parts])
        entries = [
            RowEntry(
                row.line,
                row.raw,
                checked.rejects.get(row.number, []),
                parts[row.number],
                checked.rules_applied(row.number) if row.number in checked.edits else [],
                checked.shortened.get(row.number),
            )
            for row in checked.rows
        ]
        spill, copies = new_spill(self.folder, checked, entries), copy_columns(checked)
        _write(spill, "parts", pa.table(_arrays(checked, copies.types if copies else ())))
        if self.for_packing:
            spill.path.with_suffix(".ids").write_bytes(b"".join(map(_id_pairs, checked.parts)))
        if copies is None:
            return Spilled([spill])
        _write(spill, "copies", copies.table)
        return Spilled([spill._replace(spared=tuple(copies.spared))], copies.types)

    def merge(self, total: Spilled, part: Spilled, before: Place) -> Spilled:
        total.spills += (each._replace(before=before) for each in part.spills)
        total.passthrough |= part.passthrough
        return total


def read_table(spill: Spill, name: TableName) -> Any:
    """Map one of a spill's tables into memory. A source that is not Arrow has no copies."""
    path = spill.path.with_suffix(f".{name}")
    return pa.ipc.open_file(pa.memory_map(os.fsencode(path))).read_all() if path.exists() else pa.table({})


def _id_pairs(part: Row) -> bytes:
    """Give each id with its label, and without any padding that was stored."""
    assert part.tokens is not None
    pairs = np.empty((len(part.tokens.ids), 2), np.int32)
    labels = labels_for(part.tokens)
    pairs[:, 0], pairs[:, 1] = part.tokens.ids, part.tokens.ids if labels is None else labels
    mask = part.example.aligned.get("attention_mask") if isinstance(part.example, Tokenized) else None
    return (pairs[np.array(mask) != 0] if mask else pairs).tobytes()


def read_ids(spills: list[Spill], starts: NDArray[np.int64], lengths: NDArray[np.int32]) -> NDArray[np.int32]:
    """Read the pairs of id and label of parts, each from its own spill and place, and join them."""
    places = np.append(0, np.cumsum(lengths)).tolist()
    pairs = np.empty((places[-1], 2), np.int32)
    in_order = sorted(range(len(spills)), key=lambda at: spills[at].before)
    for spill, own in groupby(in_order, spills.__getitem__):
        with spill.path.with_suffix(".ids").open("rb", buffering=0) as file:
            for at in own:
                file.seek(pairs.strides[0] * int(starts[at]))
                wanted = pairs[places[at] : places[at + 1]]
                if len(wanted) and file.readinto(wanted.data) != wanted.nbytes:
                    raise OSError(errno.EIO, "a temporary file is truncated")
    return pairs


def remove_spill(spill: Spill) -> None:
    for suffix in ("", ".parts", ".copies", ".ids"):
        spill.path.with_suffix(suffix).unlink(missing_ok=True)


def column_name(key: str) -> str:
    """Name a column of the rows apart from the table's own. A key may be any text."""
    return json.dumps(key)


def _write(spill: Spill, name: TableName, table: Any) -> None:
    with spill.path.with_suffix(f".{name}").open("wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)


def _arrays(checked: CheckedBatch, copied: Collection[str]) -> dict[str, Any]:
    parts, records, export = checked.parts, checked.output or [], checked.job.context.export
    arrays = {
        "row": build_array([part.number - 1 for part in parts], pa.int64()),
        "length": build_array([part.tokens.length if part.tokens else 0 for part in parts], pa.int64()),
        "record": build_array(list(map(msgspec.msgpack.encode, records)), pa.binary()),
    }
    if export.writes_ids:
        lone = [part.tokens if len(part.sequences) == 1 else None for part in parts]
        arrays["input_ids"] = id_lists([each.ids if each else None for each in lone])
        arrays["labels"] = id_lists([labels_for(each) if each else None for each in lone])
        if any(isinstance(part.example, Tokenized) for part in parts):  # Other masks are all ones.
            arrays["attention_mask"] = id_lists(list(map(_attention_mask, parts)))
        if any(each and each.token_types is not None for each in lone):
            arrays["token_type_ids"] = id_lists([each.token_types if each else None for each in lone])
    if export.format != "jsonl":
        for key in checked.columns.keys.keys() - set(copied):
            kind = column_type(key, checked.columns.keys[key])
            arrays[column_name(key)] = build_array([record.get(key) for record in records], kind)
    return arrays


def _attention_mask(part: Row) -> NDArray[Any] | None:
    if isinstance(part.example, Tokenized) and "attention_mask" in part.example.aligned:
        return np.array(part.example.aligned["attention_mask"], np.int32)
    return np.ones(len(part.tokens.ids), np.int32) if part.tokens else None
