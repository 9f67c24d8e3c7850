"""Open a data file and learn what it is from its first bytes."""

import codecs
import gzip
import io
import stat
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tokcheck.core.errors import TokcheckError, first_line
from tokcheck.read.encoding import Encoding, detect_encoding

BLOCK_BYTES = 1 << 20
# Far enough to meet the first accent of most files that have one.
_SNIFF_BYTES = 8 << 20
_LFS_POINTERS = (b"version https://git-lfs.github.com/spec/", b"version https://hawser.github.com/spec/")
_OTHER_FORMATS = {
    b"PAR1": "a Parquet file",
    b"ARROW1": "an Arrow file",
    b"\xff\xff\xff\xff": "an Arrow file",
    b"PK\x03\x04": "a zip archive or Excel workbook",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"BZh": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
}
# A byte that is never valid UTF-8 stands in for what did not decode, so the parser blames that one record.
codecs.register_error("tokcheck-mark", lambda error: ("\udcff", getattr(error, "end", 0)))


class DamagedError(Exception):
    """A compressed file ended early or is corrupt."""


class Source(Struct, frozen=True):
    # As the user wrote it.
    path: str
    size: int
    gzipped: bool
    encoding: Encoding
    # Lines end in a bare carriage return.
    old_mac: bool = False
    kind: Literal["jsonl", "lfs-pointer", "other"] = "jsonl"
    # What an "other" file looks like.
    looks_like: str = ""

    @property
    def seekable(self) -> bool:
        """Whether workers can each read their own byte range."""
        return not self.gzipped and not self.old_mac and self.encoding.codec == "utf-8"


def open_source(path: str) -> Source:
    try:
        status = Path(path).stat()
        if stat.S_ISDIR(status.st_mode):
            raise TokcheckError(f"{path} is a folder. Name the files in it, as in {Path(path) / '*.jsonl'}.")
        if not stat.S_ISREG(status.st_mode):
            raise TokcheckError(f"{path} is not a regular file. Save the data to a file first.")
        with Path(path).open("rb") as file:
            gzipped = file.read(2) == b"\x1f\x8b"
        head = _head(path, gzipped)
    except OSError as error:
        raise unreadable(path, error) from None

    for magic, name in _OTHER_FORMATS.items():
        if head.startswith(magic):
            return Source(path, status.st_size, gzipped, Encoding("utf-8"), kind="other", looks_like=name)
    encoding = detect_encoding(head)
    start = head[encoding.mark_length : BLOCK_BYTES].decode(encoding.codec, "replace").strip()
    if start[:64].encode().startswith(_LFS_POINTERS):
        return Source(path, status.st_size, gzipped, encoding, kind="lfs-pointer")
    old_mac = "\r" in start and "\n" not in start
    if other := _not_jsonl(start.split("\r" if old_mac else "\n"), path):
        return Source(path, status.st_size, gzipped, encoding, kind="other", looks_like=other)
    return Source(path, status.st_size, gzipped, encoding, old_mac)


def unreadable(path: str, error: OSError) -> TokcheckError:
    return TokcheckError(f"Cannot read {path}: {error.strerror or first_line(error)}.")


def utf8_blocks(source: Source) -> Iterator[tuple[bytes, int]]:
    """The content as UTF-8 with no byte-order mark, and how many bytes of the file were read so far."""
    codec = source.encoding.codec
    decoder = None if codec == "utf-8" else codecs.getincrementaldecoder(codec)("tokcheck-mark")
    skip = source.encoding.mark_length
    for block, position in _raw_blocks(source.path, source.gzipped):
        block, skip = block[skip:], 0
        if decoder:
            block = decoder.decode(block).encode("utf-8", "surrogateescape")
        yield (block.replace(b"\r", b"\n") if source.old_mac else block), position
    if decoder:
        yield decoder.decode(b"", final=True).encode("utf-8", "surrogateescape"), source.size


def _raw_blocks(path: str, gzipped: bool) -> Iterator[tuple[bytes, int]]:
    with Path(path).open("rb") as file:
        stream: io.BufferedIOBase = gzip.GzipFile(fileobj=file) if gzipped else file
        try:
            # read1 hands over what it has, so the rows before a damaged spot are not lost with it.
            while block := stream.read1(BLOCK_BYTES):
                yield block, file.tell()
        except EOFError:
            raise DamagedError("the gzip data is cut off") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise DamagedError(f"the gzip data is corrupt ({first_line(error)})") from None


def _head(path: str, gzipped: bool) -> bytes:
    head = bytearray()
    try:
        for block, _ in _raw_blocks(path, gzipped):
            head += block
            if len(head) >= _SNIFF_BYTES or (len(head) >= BLOCK_BYTES and not head.isascii()):
                break
    except DamagedError:
        return bytes(head)  # The pass meets the same damage, and reports it at its place.
    return bytes(head)


def _not_jsonl(lines: list[str], path: str) -> str | None:
    """Name a file that is plainly something else, so that it gets one finding and not one a line."""
    first = lines[0].strip()
    if not first:
        return None
    if first == "{" and len(lines) > 1 and not lines[1].startswith("{"):
        return "pretty-printed JSON"
    opens_array = first.startswith("[") and first[1:].lstrip()[:1] in ("", "{")
    if opens_array and (len(lines) == 1 or not first.endswith("]")):
        return "a JSON array"
    if any(line.lstrip().startswith("{") for line in lines[:1000]):
        return None
    if "\x00" in first:
        return "binary data"
    named_jsonl = path.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson"))
    return None if named_jsonl else "CSV or plain text"
