"""Read a file as blocks or lines of UTF-8, whatever its compression, encoding and line ends."""

import codecs
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from tokcheck.io.chunks import MAX_ROW_BYTES, Meter
from tokcheck.io.compression import BLOCK_BYTES, DamagedError, detect_compression, unpacked_blocks
from tokcheck.io.encoding import KEEP_BAD_BYTES, Encoding
from tokcheck.io.remote import open_binary

# A line is read only this far: enough to see that it is too long, even after a CRLF is taken off.
LINE_LIMIT = MAX_ROW_BYTES + 3
# A head that is all ASCII is read this far, since it does not show whether --encoding suits the file.
HEAD_BYTES = 8 << 20


class Stream(Struct, frozen=True):
    """A stream names a file, and says how its bytes become text."""

    file: str
    size: int
    compression: str | None = None
    encoding: Encoding = Encoding("utf-8")
    # Lines end in a bare carriage return.
    old_mac: bool = False

    @property
    def seekable(self) -> bool:
        """Tell whether workers can each read their own byte range."""
        return not self.compression and not self.old_mac and self.encoding.codec == "utf-8"

    def raw_blocks(self, meter: Meter) -> Iterator[bytes]:
        with open_binary(self.file) as file:
            for block in unpacked_blocks(file, self.compression):
                meter.done = file.tell()
                yield block

    def blocks(self, meter: Meter) -> Iterator[bytes]:
        return self.as_utf8(self.raw_blocks(meter))

    def as_utf8(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        blocks = self.without_mark(blocks)
        if self.encoding.codec != "utf-8":
            texts = codecs.iterdecode(blocks, self.encoding.codec, KEEP_BAD_BYTES)
            blocks = (text.encode("utf-8", "surrogateescape") for text in texts)
        return (block.replace(b"\r", b"\n") for block in blocks) if self.old_mac else blocks

    def without_mark(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        skip = self.encoding.mark_length
        for block in blocks:
            yield block[skip:]
            skip = max(0, skip - len(block))


def scratch_copy(blocks: Iterable[bytes], scratch: Path) -> Stream:
    """Write blocks to a new file in the scratch folder, where they can be read again and in any order."""
    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as copy:
        copy.writelines(blocks)
        return Stream(copy.name, copy.tell())


def open_stream(file: str, name: str) -> tuple[Stream, bytes]:
    """Give a file's stream, taken to be UTF-8, and the head of its content. Raises OSError."""
    with open_binary(file) as opened:
        compression = detect_compression(opened.read(8), name)
        stream = Stream(file, opened.seek(0, os.SEEK_END), compression)
    head = bytearray()
    with suppress(DamagedError):  # The pass meets the same damage, and reports it at its place.
        for block in stream.raw_blocks(Meter()):
            head += block
            if len(head) >= HEAD_BYTES or (len(head) >= BLOCK_BYTES and not head.isascii()):
                break
    return stream, bytes(head)


def as_text(stream: Stream, head: bytes, encoding: Encoding) -> tuple[Stream, bytes]:
    """Give the stream with its encoding and line ends settled, and its head as UTF-8."""
    start = head[encoding.mark_length : BLOCK_BYTES].decode(encoding.codec, "replace").strip()
    old_mac = "\r" in start and "\n" not in start
    stream = Stream(stream.file, stream.size, stream.compression, encoding, old_mac)
    return stream, b"".join(stream.as_utf8([head]))


def whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Cut the blocks again at line feeds, keeping little more than LINE_LIMIT of an endless line.

    When the blocks end in damage, the half line before it belongs to the damage, and is left out.
    """
    partial = bytearray()
    for block in blocks:
        whole, newline, rest = block.rpartition(b"\n")
        if newline:
            yield b"".join((partial, whole, newline))
            partial.clear()
        if len(partial) < LINE_LIMIT:
            partial += rest
    if partial.endswith(bytes(16)):
        raise DamagedError("the file ends in NUL bytes, which suggests an interrupted write")
    if partial:
        yield bytes(partial)


def split_lines(data: bytes) -> list[bytes]:
    lines = data.split(b"\n")  # Not splitlines(): only a line feed ends a record.
    if not lines[-1]:
        lines.pop()
    return lines


def numbered_lines(blocks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield each line with its number and without its line end."""
    lines = (line.rstrip(b"\r") for data in whole_lines(blocks) for line in split_lines(data))
    return enumerate(lines, 1)
