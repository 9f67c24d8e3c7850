"""In a worker of `fix`, turn the edits of a chunk's rows into patches for the file, and spill them."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash
from msgspec.structs import replace
from numpy.typing import NDArray

from tokcheck.batch.checked import CheckedBatch, Collector, PerRow
from tokcheck.core.edit import Edit
from tokcheck.core.row import Cause, Row
from tokcheck.core.rule import Place
from tokcheck.dataset.inplace.hunks import Hunk, make_hunks
from tokcheck.dataset.spill import Spill, new_spill
from tokcheck.io.chunks import Chunk
from tokcheck.io.source import Source
from tokcheck.io.writers.inplace.patches import Editor, Patch, UnwritableError, editor_for, source_piece


class Revision(msgspec.Struct, array_like=True, gc=False):
    """A revision is a row that has changed, or that a rule of the whole dataset may yet remove."""

    number: int
    line: int
    raw: bytes
    patches: list[Patch]
    # The id of the rule behind each edit.
    fixes: list[str]
    hunks: list[Hunk]


class Contents(PerRow):
    """Hash all that was read of each row, to prove that a new file reads as it was meant to."""

    dtype = np.dtype(np.uint64)

    def collect(self, checked: CheckedBatch) -> NDArray[Any]:
        return _hash_contents(checked.rows)


@dataclass
class Revised:
    spills: list[Spill] = field(default_factory=list)
    # The hashes of the rows as the new file should read them, for each chunk.
    contents: list[NDArray[np.uint64]] = field(default_factory=list)
    has_edits: bool = False


@dataclass(frozen=True)
class SpillRevisions(Collector[Revised, Revised]):
    folder: Path = Path()
    with_hunks: bool = False

    def start(self) -> Revised:
        return Revised()

    def collect(self, checked: CheckedBatch) -> Revised:
        job, rows, revisions = checked.job, list(checked.rows), []
        editor = _editor(job.source)
        for row in checked.rows:
            rounds = checked.edits.get(row.number, [])
            if not _is_sound(row) or not (rounds or "unsafe" in job.fixes):
                continue
            piece = source_piece(row, checked.chunk, editor)
            try:
                patches = editor.patches(piece, rounds)
            except UnwritableError:
                rounds, patches = [], editor.patches(piece, [])
                rows[row.number - 1] = unfixed = replace(row, record=row.parsed)
                job.converter.convert_rows([unfixed])
            fixes = checked.rules_applied(row.number) if rounds else []
            hunks = list(make_hunks(rounds)) if self.with_hunks else []
            revisions.append(Revision(row.number, row.line, row.raw, patches, fixes, hunks))
        return Revised(
            [new_spill(self.folder, checked, revisions)], [_hash_contents(rows)], bool(checked.edits)
        )

    def merge(self, total: Revised, part: Revised, before: Place) -> Revised:
        total.spills += (each._replace(before=before) for each in part.spills)
        total.contents += part.contents
        total.has_edits |= part.has_edits
        return total


def can_hold(source: Source, chunk: Chunk, row: Row, edit: Edit) -> bool:
    """Tell whether the row's place in its file has room for an edit."""
    editor, around = _editor(source), chunk.pieces or ()
    neighbours = [*around[max(0, row.number - 2) : row.number - 1], *around[row.number : row.number + 1]]
    return _is_sound(row) and editor.can_hold(source_piece(row, chunk, editor), edit, neighbours)


def _editor(source: Source) -> Editor[Any]:
    editor = editor_for(source.reader)
    assert editor is not None
    return editor


def _hash_contents(rows: list[Row]) -> NDArray[np.uint64]:
    return np.array([xxhash.xxh3_64_intdigest(_content(row)) for row in rows], np.uint64)


def _content(row: Row) -> bytes:
    if row.record is None:
        return row.raw
    try:
        return msgspec.json.encode(row.record)
    except UnicodeEncodeError:  # A lone surrogate.
        return json.dumps(row.record).encode()


def _is_sound(row: Row) -> bool:
    """Tell whether a row parses cleanly. Any other is left for a person to mend."""
    return row.record is not None and all(error.cause is Cause.SURROGATE for error in row.parse_errors)
