"""Recognize gzip, zstd, bzip2 and xz by content, and decompress or compress them a block at a time.

The loop over frames is written by hand. The file objects of fsspec, xopen and the standard library end a
bzip2 or xz file with no error at a corrupt or padded later frame, which loses rows in silence.
"""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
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
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
# Each is imported when it is met, since Python may be built without it.
_MODULES = {"gzip": "gzip", "zstd": _ZSTD, "bzip2": "bz2", "xz": "lzma"}


class DamagedError(Exception):
    """Nothing after this point of a file can be read. The message says why, as a clause."""


@contextmanager
def reported_as_damage(what: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn a library's errors about a file's content into a DamagedError."""
    try:
        yield
    except DamagedError:
        raise
    except errors as error:
        raise DamagedError(f"the {what} is cut off or corrupt ({first_line(error)})") from None


def detect_compression(start: bytes, name: str) -> str | None:
    claimed = SUFFIXES.get(Path(name).suffix.lower())
    for kind, magics in _MAGIC.items():
        cut_in_magic = kind == claimed and start and any(magic.startswith(start) for magic in magics)
        if start.startswith(magics) or cut_in_magic:
            return kind
    return None


def inner_suffix(name: str) -> str:
    """Give a name's suffix without that of its compression: .csv for data.CSV.gz."""
    path = Path(name.lower())
    return path.with_suffix("").suffix if path.suffix in SUFFIXES else path.suffix


def unpacked_blocks(file: BinaryIO, kind: str | None) -> Iterator[bytes]:
    """Yield a file's content as soon as it is decompressed, so that what precedes damage is not lost."""
    if kind is None:
        yield from iter(lambda: file.read(BLOCK_BYTES), b"")
        return
    module = importlib.import_module(_MODULES[kind])
    try:
        if kind == "gzip":
            stream = module.open(file)
            yield from iter(lambda: stream.read1(BLOCK_BYTES), b"")
        else:
            yield from _frames(file, kind, module)
    except EOFError:
        raise DamagedError(f"the {kind} data is cut off") from None
    except MemoryError:
        raise
    except Exception as error:  # Each module has an error of its own.
        raise DamagedError(f"the {kind} data is corrupt ({first_line(error)})") from None


def _frames(file: BinaryIO, kind: str, module: Any) -> Iterator[bytes]:
    pending = b""
    while pending := pending or file.read(1 << 16):
        if not (pending := pending.lstrip(b"\0")):  # xz may pad between frames.
            continue
        if kind == "zstd":  # `zstd --long` writes windows past the default bound.
            decompressor = module.ZstdDecompressor(options={module.DecompressionParameter.window_log_max: 31})
        else:
            decompressor = module.LZMADecompressor() if kind == "xz" else module.BZ2Decompressor()
        while not decompressor.eof:
            if decompressor.needs_input and not (pending := pending or file.read(1 << 16)):
                raise EOFError
            if block := decompressor.decompress(pending, BLOCK_BYTES):
                yield block
            pending = b""
        pending = decompressor.unused_data


def compressing(file: BinaryIO, kind: str | None) -> Any:
    """Open a file object that compresses into `file`, and leaves it open when it is closed."""
    if kind is None:
        return nullcontext(file)
    module = importlib.import_module(_MODULES[kind])
    if kind == "gzip":  # With no name and no time in its header, the same rows give the same bytes.
        return module.GzipFile("", "wb", 6, file, mtime=0)
    if kind == "zstd":
        return module.open(file, "wb", options={module.CompressionParameter.checksum_flag: 1})
    return module.open(file, "wb")
