"""A checked batch is what the rules made of a chunk, and a collector takes one statistic from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Generic, Literal, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from tokcheck.batch.job import FileJob
from tokcheck.batch.rows import Batch
from tokcheck.batch.tally import Tally
from tokcheck.core.edit import Round
from tokcheck.core.example import Record
from tokcheck.core.row import Reason, Row
from tokcheck.core.rule import Place, Rule, Violation
from tokcheck.io.chunks import Chunk
from tokcheck.io.column_types import Column, survey

Part = TypeVar("Part")
Total = TypeVar("Total")
Violations = list[tuple[Rule[Any], Violation]]


@dataclass(frozen=True)
class CheckedBatch:
    """A checked batch has a chunk's rows with their violations and edits, by row number from 1."""

    job: FileJob
    # The job's position in the run.
    file: int
    chunk: Chunk
    batch: Batch
    # Those of blocking rules are here even where they are not reported.
    violations: Mapping[int, Violations]
    edits: Mapping[int, list[Round]]
    # The tokens that a row had before it was fixed.
    unfixed: Mapping[int, Tally]
    # The rows that can be written, and what they become: themselves, unless a step has shortened them.
    kept: list[Row]
    parts: list[Row]
    # Where rows are written anew: each part's columns, why a row or some of it is not, and how it was cut.
    output: list[Record] | None = None
    rejects: Mapping[int, list[Reason]] = field(default_factory=dict)
    shortened: Mapping[int, str] = field(default_factory=dict)

    @property
    def rows(self) -> list[Row]:
        return self.batch.rows

    @cached_property
    def columns(self) -> Column:
        """Survey the types of the output, or else of the records as they were parsed."""
        if self.output is not None:
            return survey(self.output, self.parts)
        objects = [row for row in self.rows if row.record is not None]
        return survey([row.parsed or row.record or {} for row in objects], objects)

    def is_reported(self, rule: Rule[Any], number: int) -> bool:
        return self.job.reports(rule, self.chunk.row_in_file(number))

    def reported(self, number: int) -> Violations:
        return [each for each in self.violations.get(number, ()) if self.is_reported(each[0], number)]

    def rules_applied(self, number: int) -> list[str]:
        """List the id of the rule behind each edit of the row."""
        return [applied.rule for each in self.edits.get(number, ()) for applied in each]


class Collector(Generic[Part, Total]):
    """A collector is one statistic. A rule or a command names it, and reads it with `FileFacts.total`.

    One that has options is a frozen dataclass, with a default for each.
    """

    # The files that add to one total: each alone, those of one model, or all.
    scope: ClassVar[Literal["file", "model", "run"]] = "file"

    def start(self) -> Total:
        """Give the total of no rows."""
        raise NotImplementedError

    def collect(self, checked: CheckedBatch) -> Part:
        """Take a part from one batch. It runs in a worker, perhaps twice, and changes nothing it is given."""
        raise NotImplementedError

    def merge(self, total: Total, part: Part, before: Place) -> Total:
        """Add the next part in input order. `before` has its file, and the rows and lines that precede it."""
        return cast(Total, total + part)  # type: ignore[operator]


class GrowingArray:
    """This array grows in place, since joining a list of arrays would hold every row twice."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype, self._bytes = dtype, bytearray()

    def extend(self, part: NDArray[Any], **offsets: int) -> "GrowingArray":
        """Add entries, and to each of the named columns its offset."""
        own = part.copy() if offsets else part  # Ray's arrays are read-only.
        for name, offset in offsets.items():
            own[name] += offset
        self._bytes += own.tobytes()
        return self

    @property
    def array(self) -> NDArray[Any]:
        return np.frombuffer(self._bytes, self._dtype)


class PerRow(Collector[NDArray[Any], GrowingArray]):
    """This collector's total is an array with an entry for each row of a file."""

    dtype: ClassVar[np.dtype[Any]]

    def start(self) -> GrowingArray:
        return GrowingArray(self.dtype)

    def merge(self, total: GrowingArray, part: NDArray[Any], before: Place) -> GrowingArray:
        return total.extend(part)
