"""A worker's share of `fix`: turn the edits of a chunk's rows into patches for the file, and park them."""

import json
from pathlib import Path

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from tokcheck.core.edit import Edit
from tokcheck.core.row import Cause, Row
from tokcheck.dataset.hunks import Hunk, make_hunks
from tokcheck.dataset.spill import write_spool
from tokcheck.engine.check import Examination
from tokcheck.engine.plan import FileJob
from tokcheck.io.chunks import Chunk
from tokcheck.io.writers.inplace.patches import Patch, UnwritableError, editor_for, source_piece


class Revision(msgspec.Struct, array_like=True, gc=False):
    """A row that has changed, or that a rule of the whole dataset may yet remove."""

    number: int
    line: int
    raw: bytes
    patches: list[Patch]
    # The id of the rule behind each edit.
    fixes: list[str]
    hunks: list[Hunk]


class Reviser:
    def __init__(self, job: FileJob, chunk: Chunk) -> None:
        editor = editor_for(job.source.reader)
        assert editor is not None
        self._job, self._chunk, self._editor = job, chunk, editor

    def can_hold(self, row: Row, edit: Edit) -> bool:
        piece, around = source_piece(row, self._chunk, self._editor), (self._chunk.pieces or ())
        neighbours = [*around[max(0, row.number - 2) : row.number - 1], *around[row.number : row.number + 1]]
        return _is_sound(row) and self._editor.can_hold(piece, edit, neighbours)

    def park(self, path: Path, examined: Examination) -> list[Row]:
        """The chunk's rows as the new file should read them."""
        job, rows = self._job, list(examined.batch.rows)
        originals = self._originals(examined)
        revisions = []
        for row in rows if "unsafe" in job.fixes else [rows[number - 1] for number in originals]:
            if not _is_sound(row):
                continue
            piece, rounds = source_piece(row, self._chunk, self._editor), examined.rounds.get(row.number, [])
            try:
                patches = self._editor.patches(piece, rounds)
            except UnwritableError:
                row, rounds = originals[row.number], []
                rows[row.number - 1], patches = row, self._editor.patches(piece, rounds)
            fixes = examined.rules_applied(row.number) if rounds else []
            hunks = list(make_hunks(rounds)) if job.writes == "diff" else []
            revisions.append(Revision(row.number, row.line, row.raw, patches, fixes, hunks))
        write_spool(path, revisions)
        return rows

    def _originals(self, examined: Examination) -> dict[int, Row]:
        """The edited rows as they were, in order."""
        if not examined.rounds:
            return {}
        rows = [row for row in self._job.source.parse(self._chunk)[0] if row.number in examined.rounds]
        self._job.converter.convert_rows(rows)
        return {row.number: row for row in rows}


def contents_of(rows: list[Row]) -> NDArray[np.uint64]:
    """A hash of all that was read of each row, to prove that a new file reads as it was meant to."""
    return np.array([xxhash.xxh3_64_intdigest(_content(row)) for row in rows], np.uint64)


def _content(row: Row) -> bytes:
    if row.record is None:
        return row.raw
    try:
        return msgspec.json.encode(row.record)
    except UnicodeEncodeError:  # A lone surrogate.
        return json.dumps(row.record).encode()


def _is_sound(row: Row) -> bool:
    """A row that does not parse cleanly is left for a person to mend."""
    return row.record is not None and all(error.cause is Cause.SURROGATE for error in row.parse_errors)
