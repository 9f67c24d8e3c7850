"""One run of rows, and what every container that holds rows must do."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from tokcheck.core.row import Row
from tokcheck.io.chunks import Chunk, Meter, Piece, batched
from tokcheck.io.prepared import PreparedFolder
from tokcheck.io.sources.split_names import is_held_out, without_ending
from tokcheck.io.stamps import Stamp
from tokcheck.io.stream import Stream

_USUAL_COMPRESSION = 4


class Recognizer(Protocol):
    """A reader asks this what is a row or a header, to tell them from what surrounds them."""

    @property
    def mapped_columns(self) -> Sequence[str]:
        """Name the columns that --prompt and the like refer to."""

    @property
    def maps_by_position(self) -> bool: ...

    def match_columns(self, names: Iterable[str]) -> list[str]:
        """Pick the names that make a record a row, even a faulty one."""

    def is_example(self, record: dict[str, Any]) -> bool: ...


class Reader:
    """A format, with what was learnt of one file's layout. Subclasses are frozen dataclasses."""

    # As the JSON report names it.
    format = ""
    # Every value is text, so a list in a cell is parsed without complaint.
    has_cells = False
    compresses_itself = False

    def describe(self) -> str:
        """For the summary, with any choice that a person should be able to check."""
        raise NotImplementedError

    def pieces(self, stream: Stream, meter: Meter) -> Iterator[Piece]:
        """Runs in the parent process, so it should do no more than find the bounds. Raises DamagedError."""
        raise NotImplementedError

    def rows(self, pieces: Sequence[Piece]) -> list[Row]:
        """Runs in a worker. Every record becomes a row, with faults if it does not parse."""
        raise NotImplementedError

    def for_mapped(self, columns: Sequence[str]) -> "Reader":
        """As it must be read when these columns become text."""
        return self

    def files(self, stream: Stream) -> tuple[str, ...]:
        return (stream.file,)

    def cut(self, stream: Stream) -> Iterator[Chunk]:
        return batched(lambda meter: self.pieces(stream, meter), stream.size)

    def parse(self, stream: Stream, chunk: Chunk) -> tuple[list[Row], int]:
        """The rows, and how many lines the merge must add to those of later chunks."""
        return self.rows(chunk.pieces or ()), 0


@dataclass(frozen=True)
class Unreadable(Reader):
    message: str
    hint: str
    is_lfs_pointer: bool = False
    # The path itself could not be opened, which makes the exit status 2.
    is_absent: bool = False

    format = "unreadable"

    def describe(self) -> str:
        return ""

    def cut(self, stream: Stream) -> Iterator[Chunk]:
        return iter(())


@dataclass(frozen=True)
class Source:
    # As reports show it.
    path: str
    stream: Stream
    reader: Reader
    # The split of a dataset that it is.
    split: str | None = None
    prepared: PreparedFolder | None = None
    # A script handed its rows over, and the file is only a copy of them.
    is_in_memory: bool = False
    # Of the user's files behind it. A pipe and a script's rows have none.
    stamps: tuple[Stamp, ...] = ()
    # Its sheet or key, where the file has others. `path` then ends with it, in brackets.
    part: str | None = None
    # Its name speaks of evaluation, but does not settle that it is a split.
    may_be_held_out: bool = False

    @staticmethod
    def absent(path: str, cause: str) -> "Source":
        problem = Unreadable(f"Cannot read {path}: {cause}", "Check the path.", is_absent=True)
        return Source(path, Stream(path, 0), problem)

    @property
    def problem(self) -> Unreadable | None:
        return self.reader if isinstance(self.reader, Unreadable) else None

    @property
    def is_for_evaluation(self) -> bool:
        """A file that was named on its own is taken for training data, whatever it is called."""
        return is_held_out(self.split or (without_ending(Path(self.path).name) if self.prepared else ""))

    @property
    def files(self) -> tuple[str, ...]:
        return self.reader.files(self.stream)

    @property
    def content_bytes(self) -> int:
        """A guess, to decide whether workers are worth starting."""
        packed = self.stream.compression or self.reader.compresses_itself
        return self.stream.size * (_USUAL_COMPRESSION if packed else 1)

    def cut(self) -> Iterator[Chunk]:
        return self.reader.cut(self.stream)

    def parse(self, chunk: Chunk) -> tuple[list[Row], int]:
        return self.reader.parse(self.stream, chunk)
