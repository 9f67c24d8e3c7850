"""Recognize gzip, zstd, bzip2 and xz by content, unpack them a bounded block at a time, and pack them."""

import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from tokcheck.core.errors import first_line

BLOCK_BYTES = 1 << 20
SUFFIXES = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bzip2", ".xz": "xz"}
_MAGIC = {
    "gzip": (b"\x1f\x8b",),
    # The second opens a skippable frame, which pzstd writes first.
    "zstd": (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"),
    "bzip2": tuple(b"BZh%d" % level for level in range(1, 10)),
    "xz": (b"\xfd7zXZ",),
}


class DamagedError(Exception):
    """Nothing after this point of a file can be read. The message says why, as a clause."""


def detect_compression(start: bytes, name: str) -> str | None:
    claimed = SUFFIXES.get(Path(name).suffix.lower())
    for kind, magics in _MAGIC.items():
        cut_in_magic = kind == claimed and start and any(magic.startswith(start) for magic in magics)
        if start.startswith(magics) or cut_in_magic:
            return kind
    return None


def inner_suffix(name: str) -> str:
    """.csv for data.CSV.gz."""
    path = Path(name.lower())
    return path.with_suffix("").suffix if path.suffix in SUFFIXES else path.suffix


def unpacked_blocks(file: BinaryIO, kind: str | None) -> Iterator[bytes]:
    """Each block is handed over as soon as it is whole, so what precedes a damaged spot is not lost."""
    if kind is None:
        yield from iter(lambda: file.read(BLOCK_BYTES), b"")
        return
    read, corrupt = _unpacker(kind)
    try:
        yield from read(file)
    except EOFError:
        raise DamagedError(f"the {kind} data is cut off") from None
    except (OSError, corrupt) as error:
        raise DamagedError(f"the {kind} data is corrupt ({first_line(error)})") from None


def _unpacker(kind: str) -> tuple[Callable[[BinaryIO], Iterator[bytes]], type[Exception]]:
    if kind == "gzip":
        import zlib

        return _gzip_blocks, zlib.error
    if kind == "bzip2":
        import bz2

        return lambda file: _frames(file, bz2.BZ2Decompressor), OSError
    if kind == "xz":
        import lzma

        return lambda file: _frames(file, lzma.LZMADecompressor), lzma.LZMAError
    zstd = _zstd()
    # `zstd --long` writes windows past the library's default bound.
    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}
    return lambda file: _frames(file, lambda: zstd.ZstdDecompressor(options=options)), zstd.ZstdError


def _zstd() -> Any:
    return importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


def packer(file: BinaryIO, kind: str | None) -> Any:
    """A context manager for a file that compresses into `file`, and leaves it open."""
    if kind is None:
        return nullcontext(file)
    if kind == "gzip":
        import gzip

        # With no name and no time in its header, the same rows give the same bytes.
        return gzip.GzipFile("", "wb", 6, file, mtime=0)
    if kind == "zstd":
        return _zstd().open(file, "wb", options={_zstd().CompressionParameter.checksum_flag: 1})
    return importlib.import_module({"bzip2": "bz2", "xz": "lzma"}[kind]).open(file, "wb")


def _gzip_blocks(file: BinaryIO) -> Iterator[bytes]:
    import gzip

    stream = gzip.GzipFile(fileobj=file)
    return iter(lambda: stream.read1(BLOCK_BYTES), b"")


def _frames(file: BinaryIO, new_decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """BZ2File and LZMAFile take a corrupt second frame for padding, and end there without a word."""
    pending = b""
    while pending := pending or file.read(1 << 16):
        if not (pending := pending.lstrip(b"\0")):  # xz may pad between frames.
            continue
        decompressor = new_decompressor()
        while not decompressor.eof:
            if decompressor.needs_input and not (pending := pending or file.read(1 << 16)):
                raise EOFError
            if block := decompressor.decompress(pending, BLOCK_BYTES):
                yield block
            pending = b""
        pending = decompressor.unused_data
