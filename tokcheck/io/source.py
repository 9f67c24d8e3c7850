"""A source is one set of rows, and a reader turns a file format into them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct

from tokcheck.core.row import Row
from tokcheck.io.chunks import Chunk, Meter, Piece, into_chunks
from tokcheck.io.prepared import PreparedFolder
from tokcheck.io.sources.split_names import is_held_out, without_ending
from tokcheck.io.stamps import Stamp
from tokcheck.io.stream import Stream

_USUAL_COMPRESSION = 4


class Recognizer(Protocol):
    """A recognizer tells a reader what is a row or a header, and what only surrounds them."""

    @property
    def mapped_columns(self) -> Sequence[str]:
        """Name the columns that --prompt and the like refer to."""

    @property
    def maps_by_position(self) -> bool: ...

    def match_columns(self, names: Iterable[str]) -> list[str]:
        """Pick the names that make a record a row, even a faulty one."""

    def is_example(self, record: dict[str, Any]) -> bool: ...


class Reader(Struct, frozen=True):
    """A reader knows one file format, and holds what was learnt of one file's layout."""

    # The format's name in the JSON report, and in the summary.
    format = ""
    title = ""
    # Every value is text, so a list in a cell is parsed without complaint.
    has_cells = False
    compresses_itself = False

    def describe(self) -> str:
        """Name the format for the summary, with any choice that a person should be able to check."""
        return self.title

    def pieces(self, stream: Stream, meter: Meter) -> Iterator[Piece]:
        """Find the bounds of the records, and no more, since the parent runs this. Raises DamagedError."""
        raise NotImplementedError

    def rows(self, pieces: Sequence[Piece]) -> list[Row]:
        """Make a row of each record, with errors if it does not parse. A worker runs this."""
        raise NotImplementedError

    def for_mapped(self, columns: Sequence[str]) -> "Reader":
        """Give the reader to use when these columns become text."""
        return self

    def class_names(self, stream: Stream) -> dict[str, tuple[str, ...]]:
        """Give the names that the file stores for the numbers of each column of classes."""
        return {}

    def has_spared(self, chunk: Chunk) -> bool:
        """Tell whether this chunk's rows have placeholders for lists of floats."""
        return False

    def sparing_vectors(self, needed: frozenset[str] | None) -> "Reader":
        """Give a reader that reads no list of floats but those spelt as `needed`. None reads all."""
        return self

    def files(self, stream: Stream) -> tuple[str, ...]:
        return (stream.file,)

    def cut(self, stream: Stream) -> Iterator[Chunk]:
        return into_chunks(lambda meter: self.pieces(stream, meter), stream.size)

    def with_pieces(self, stream: Stream, chunk: Chunk) -> Chunk:
        """Give the chunk with its records read, where `cut` left that to the worker."""
        return chunk

    def parse(self, stream: Stream, chunk: Chunk) -> tuple[list[Row], int]:
        """Give a chunk's rows, and how many lines the merge must add to those of later chunks."""
        return self.rows(chunk.pieces or ()), 0


class Unreadable(Reader, frozen=True):
    """This stands in for the reader of a file that gives no rows, and says why."""

    message: str
    hint: str
    is_lfs_pointer: bool = False
    # The path itself could not be opened, which makes the exit status 2.
    is_absent: bool = False

    format = "unreadable"

    def cut(self, stream: Stream) -> Iterator[Chunk]:
        return iter(())


@dataclass(frozen=True)
class Source:
    """A source is a file, sheet, split or saved dataset, with the reader for its rows."""

    # The name that reports show.
    path: str
    stream: Stream
    reader: Reader
    # The split of a dataset that it is.
    split: str | None = None
    prepared: PreparedFolder | None = None
    # A script handed its rows over, and the file is only a copy of them.
    is_in_memory: bool = False
    # The state of the user's files behind it. A pipe and a script's rows have none.
    stamps: tuple[Stamp, ...] = ()
    # Its sheet or key, where the file has others. `path` then ends with it, in brackets.
    part: str | None = None
    # Its name speaks of evaluation, but does not settle that it is a split.
    may_be_held_out: bool = False
    # The path of the command line or the config that led to it, which may be a folder or a glob.
    named_by: str = ""

    @property
    def problem(self) -> Unreadable | None:
        return self.reader if isinstance(self.reader, Unreadable) else None

    @property
    def is_for_evaluation(self) -> bool:
        """Tell whether it is a held-out split. A file that was named on its own never is."""
        return is_held_out(self.split or (without_ending(Path(self.path).name) if self.prepared else ""))

    @property
    def files(self) -> tuple[str, ...]:
        return self.reader.files(self.stream)

    @property
    def content_bytes(self) -> int:
        """Estimate the decompressed size, to decide whether workers are worth starting."""
        packed = self.stream.compression or self.reader.compresses_itself
        return self.stream.size * (_USUAL_COMPRESSION if packed else 1)

    def cut(self) -> Iterator[Chunk]:
        return self.reader.cut(self.stream)

    def parse(self, chunk: Chunk) -> tuple[list[Row], int]:
        return self.reader.parse(self.stream, chunk)


def why_absent(sources: Iterable[Source]) -> list[str]:
    """Say why each path that could not be opened could not."""
    problems = (source.problem for source in sources)
    return [problem.message for problem in problems if problem and problem.is_absent]
