"""Cut a file into chunks of whole lines. The bounds depend on the file alone, never on `--jobs`."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from tokcheck.read.source import DamagedError, Source, unreadable, utf8_blocks

CHUNK_BYTES = 1 << 20
MAX_ROW_BYTES = 32 << 20
# A line is read only this far: enough to see that it is too long, even after a CRLF is taken off.
_READ_LIMIT = MAX_ROW_BYTES + 3


class Chunk(Struct, frozen=True):
    """The lines that begin in [start, end) of a file's content."""

    start: int
    end: int
    # How many bytes of the file on disk it stands for, to show progress.
    weight: int
    # The lines themselves, when a worker cannot seek to them.
    data: bytes | None = None
    # Why nothing after this chunk could be read.
    damage: str | None = None


def cut(source: Source) -> Iterator[Chunk]:
    if source.kind != "jsonl":
        return
    if source.seekable:
        for start in range(0, source.size, CHUNK_BYTES):
            end = min(start + CHUNK_BYTES, source.size)
            yield Chunk(start, end, end - start)
        return
    try:
        yield from _cut_stream(source)
    except OSError as error:
        raise unreadable(source.path, error) from None


def read_chunk(source: Source, chunk: Chunk) -> bytes:
    if chunk.data is not None:
        return chunk.data
    try:
        with Path(source.path).open("rb") as file:
            if chunk.start == 0:
                file.seek(source.encoding.mark_length)
            else:
                # A line that began earlier belongs to an earlier chunk.
                file.seek(chunk.start - 1)
                file.readline(chunk.end - chunk.start + 1)
            data = file.read(max(0, chunk.end - file.tell()))
            if data and not data.endswith(b"\n"):
                data += file.readline(_READ_LIMIT)
    except OSError as error:
        raise unreadable(source.path, error) from None
    return data


def _cut_stream(source: Source) -> Iterator[Chunk]:
    lines = bytearray()  # Whole lines that wait for a chunk.
    partial = bytearray()  # The line being read.
    start = reported = 0
    damage = None
    try:
        for block, position in utf8_blocks(source):
            whole, newline, rest = block.rpartition(b"\n")
            if newline:
                lines += partial + whole + newline
                partial.clear()
            if len(partial) < _READ_LIMIT:
                partial += rest
            if len(lines) >= CHUNK_BYTES:
                yield Chunk(start, start + len(lines), position - reported, bytes(lines))
                start, reported = start + len(lines), position
                lines.clear()
        lines += partial
    except DamagedError as error:
        damage = str(error)  # The half line before the damage is the same fault, so it is not a row.
    yield Chunk(start, start + len(lines), source.size - reported, bytes(lines), damage)
