"""Sort the parked rows of `prepare` into shards and rejects, a lot at a time, and account for every one."""

import tempfile
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
from numpy.typing import NDArray

from tokcheck.core.layout import REJECTS
from tokcheck.core.rule import Place
from tokcheck.core.settings.declared import OutputFormat
from tokcheck.dataset.rejects import reject_line
from tokcheck.dataset.spill import Reason, Rows, SpooledRow, read_spool
from tokcheck.engine.merge import Spool
from tokcheck.io.manifest import Ledger
from tokcheck.io.sources.split_names import training_first

if TYPE_CHECKING:
    from tokcheck.dataset.writer import Schema, Shard


@dataclass(frozen=True)
class Decided:
    """A parked chunk, with what the dataset as a whole makes of its rows."""

    file: int
    path: str
    spool: Spool
    # By their number in the file.
    dropped: dict[int, list[Reason]]
    # The split of its rows, and those that go to another, by their number.
    split: str
    moved: dict[int, str]


@dataclass(frozen=True)
class Writing:
    # None when no dataset will be written, and only the rejects are wanted.
    schema: "Schema | None"
    format: OutputFormat
    scratch: Path


@dataclass
class Sorted:
    """What became of the rows of a lot, or of all."""

    ledger: Ledger = field(default_factory=Ledger)
    rejected_by_rule: Counter[str] = field(default_factory=Counter)
    edits_by_rule: Counter[str] = field(default_factory=Counter)
    # By the position of their file: the rows that were rejected, and those of them that were copies.
    rejected: Counter[int] = field(default_factory=Counter)
    duplicates: Counter[int] = field(default_factory=Counter)
    # Of each row that is written, by split.
    lengths: "dict[str, array[int]]" = field(default_factory=dict)
    shards: "list[Shard]" = field(default_factory=list)
    rejects: list[Path] = field(default_factory=list)

    @property
    def splits(self) -> dict[str, int]:
        names = sorted(self.lengths, key=training_first)
        return {name: len(self.lengths[name]) for name in names}

    def lengths_in(self, splits: Iterable[str]) -> NDArray[np.int32]:
        return np.concatenate(
            [np.zeros(0, np.int32), *(np.frombuffer(self.lengths[each], np.int32) for each in splits)]
        )

    def add(self, later: "Sorted") -> None:
        for name in Ledger.__struct_fields__:
            setattr(self.ledger, name, getattr(self.ledger, name) + getattr(later.ledger, name))
        self.rejected_by_rule += later.rejected_by_rule
        self.edits_by_rule += later.edits_by_rule
        self.rejected += later.rejected
        self.duplicates += later.duplicates
        for split, lengths in later.lengths.items():
            self.lengths.setdefault(split, array("i")).extend(lengths)
        self.shards += later.shards
        self.rejects += later.rejects


def write_lot(writing: Writing, lot: list[Decided]) -> Sorted:
    """It changes nothing outside a folder of its own, so it can be run again."""
    from tokcheck.dataset.writer import ShardWriter  # `lint` does without pyarrow.

    folder = Path(tempfile.mkdtemp(dir=writing.scratch))
    done = Sorted(rejects=[folder / REJECTS])
    with done.rejects[0].open("wb") as rejects, ShardWriter(folder, writing.format) as writer:
        for chunk in lot:
            for split, rows in _sort(chunk, rejects, done):
                done.lengths.setdefault(split, array("i")).extend([part.length for part in rows.parts])
                if writing.schema:
                    writer.write(split, rows, writing.schema)
        done.shards = writer.finish()
    return done


def _sort(chunk: Decided, rejects: BinaryIO, done: Sorted) -> Iterator[tuple[str, Rows]]:
    spool = chunk.spool
    by_split: dict[str, Rows] = {}
    for number, row in enumerate(read_spool(spool.path, list[SpooledRow]), spool.rows_before + 1):
        done.ledger.rows_read += 1
        if row.parts and number in chunk.dropped:
            row.parts, row.reasons = [], chunk.dropped[number]
        if row.reasons:
            place = Place(number, row.line + spool.lines_before)
            rejects.write(reject_line(chunk.path, place, row.raw, row.reasons, is_partial=bool(row.parts)))
            _count_rejected(row, chunk.file, done)
        if row.parts:
            split = chunk.moved.get(number, chunk.split)
            if split not in by_split:
                by_split[split] = Rows(chunk.file, spool.rows_before, chunk.path, [], [])
            by_split[split].numbers.extend([number] * len(row.parts))
            by_split[split].parts.extend(row.parts)
            _count_kept(row, done)
    return iter(by_split.items())


def _count_rejected(row: SpooledRow, file: int, done: Sorted) -> None:
    if row.parts:
        done.ledger.parts_rejected += len(row.reasons)
        return
    rules = {reason.rule for reason in row.reasons}
    done.ledger.rows_rejected += 1
    done.rejected_by_rule.update(rules)
    done.rejected[file] += 1
    done.duplicates[file] += "dataset/duplicate" in rules


def _count_kept(row: SpooledRow, done: Sorted) -> None:
    ledger = done.ledger
    ledger.rows_kept += 1
    ledger.rows_written += len(row.parts)
    if row.fixes:
        done.edits_by_rule.update(row.fixes)
    if row.shortened == "truncate":
        ledger.rows_truncated += 1
    elif row.shortened:
        ledger.rows_split += 1
        ledger.parts += len(row.parts)
