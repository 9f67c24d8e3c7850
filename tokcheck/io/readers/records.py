"""Rows that a script handed over as Python objects, copied to a file with one on each line."""

from collections.abc import Iterator
from dataclasses import dataclass

from tokcheck.core.row import Row
from tokcheck.io.chunks import Chunk
from tokcheck.io.readers.jsonl import JsonLines
from tokcheck.io.source import Reader
from tokcheck.io.stream import Stream


@dataclass(frozen=True)
class Records(Reader):
    """Not a kind of JsonLines, since nothing will load that file, and its lines mean nothing to anyone."""

    format = "python"

    def describe(self) -> str:
        return "Python objects"

    def cut(self, stream: Stream) -> Iterator[Chunk]:
        return JsonLines().cut(stream)

    def parse(self, stream: Stream, chunk: Chunk) -> tuple[list[Row], int]:
        rows, _ = JsonLines().parse(stream, chunk)
        for row in rows:
            row.line = 0
        return rows, 0
