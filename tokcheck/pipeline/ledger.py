"""Sort the parked rows of `prepare` into splits and rejects, and account for every one."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from tokcheck.core.rule import Place
from tokcheck.pipeline.findings import storable
from tokcheck.pipeline.run import Observer, Run
from tokcheck.read.manifest import Ledger
from tokcheck.write.rejects import reject_line
from tokcheck.write.spool import Rows, SpooledRow, take_spool


class Sorter:
    def __init__(self, run: Run, split_of: Callable[[int, int], str]) -> None:
        """`split_of` takes a file's position in the run, and a row of it."""
        self._run, self._split_of = run, split_of
        self.ledger = Ledger()
        self.splits: Counter[str] = Counter()
        self.rejected_by_rule: Counter[str] = Counter()
        self.edits_by_rule: Counter[str] = Counter()
        # Rows that were rejected only for being copies.
        self.duplicates = 0
        self.lengths: dict[str, array[int]] = {}

    def sort(self, rejects: Path, observer: Observer) -> Iterator[tuple[str, Rows]]:
        """Write the rejects, and yield the other rows a chunk at a time, each with their split."""
        observer.begin("Writing", sum(len(total.spools) for total in self._run.total.files))
        with rejects.open("wb") as file:
            for index, total in enumerate(self._run.total.files):
                path = storable(total.job.source.path)
                for spool in total.spools:
                    by_split: dict[str, Rows] = {}
                    for number, row in enumerate(
                        take_spool(spool.path, list[SpooledRow]), spool.rows_before + 1
                    ):
                        if row.parts and (index, number) in self._run.dropped:
                            row.parts, row.reasons = [], self._run.dropped[index, number]
                        if row.reasons:
                            self._reject(file, path, Place(number, row.line + spool.lines_before), row)
                        if row.parts:
                            split = self._split_of(index, number)
                            self._keep(
                                by_split.get(split)
                                or by_split.setdefault(split, Rows(index, spool.rows_before, path, [], [])),
                                number,
                                row,
                            )
                    self.splits.update({split: len(rows.parts) for split, rows in by_split.items()})
                    for split, rows in by_split.items():
                        self.lengths.setdefault(split, array("i")).extend(
                            [part.length for part in rows.parts]
                        )
                        yield split, rows
                    observer.advance(1)
        self.ledger.rows_read = sum(len(file.rows) for file in self._run.files)
        self.ledger.rows_written = self.splits.total()

    def lengths_in(self, splits: Iterable[str]) -> NDArray[np.int32]:
        return np.concatenate(
            [np.zeros(0, np.int32), *(np.frombuffer(self.lengths[each], np.int32) for each in splits)]
        )

    def _reject(self, file: BinaryIO, path: str, place: Place, row: SpooledRow) -> None:
        file.write(reject_line(path, place, row.raw, row.reasons, is_partial=bool(row.parts)))
        if row.parts:
            self.ledger.parts_rejected += len(row.reasons)
            return
        rules = {reason.rule for reason in row.reasons}
        self.ledger.rows_rejected += 1
        self.rejected_by_rule.update(rules)
        self.duplicates += "dataset/duplicate" in rules

    def _keep(self, rows: Rows, number: int, row: SpooledRow) -> None:
        ledger = self.ledger
        ledger.rows_kept += 1
        if row.fixes:
            self.edits_by_rule.update(row.fixes)
        if row.shortened == "truncate":
            ledger.rows_truncated += 1
        elif row.shortened:
            ledger.rows_split += 1
            ledger.parts += len(row.parts)
        for part in row.parts:
            rows.numbers.append(number)
            rows.parts.append(part)
