"""A spill holds a chunk's rows on disk until the decisions about the whole dataset are made."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from tokcheck.batch.checked import CheckedBatch
from tokcheck.core.rule import Place

Entry = TypeVar("Entry", bound=Struct)


class Spill(NamedTuple):
    path: Path
    rows: int
    content_bytes: int
    # Its file, and the rows and lines that come before it. The merge fills this in.
    before: Place = Place(0, 0)
    # The columns for which its rows hold only a stand-in.
    spared: tuple[str, ...] = ()


def new_spill(folder: Path, checked: CheckedBatch, entries: Sequence[Struct]) -> Spill:
    """Write a record of the chunk's rows, under a new name, since a cluster may run a chunk twice."""
    path, chunk = folder / os.urandom(16).hex(), checked.chunk
    path.write_bytes(msgspec.msgpack.encode(entries))
    return Spill(path, len(checked.rows), chunk.end - chunk.start)


def read_entries(spill: Spill, kind: type[list[Entry]]) -> list[Entry]:
    return msgspec.msgpack.decode(spill.path.read_bytes(), type=kind)
