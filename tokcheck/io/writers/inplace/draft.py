"""A source file's next version: written beside it, in its encoding and compression, then renamed over it."""

import codecs
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tokcheck.io.chunks import Meter
from tokcheck.io.compression import packer
from tokcheck.io.source import Source
from tokcheck.io.stream import Stream
from tokcheck.io.writers.inplace.content import patched
from tokcheck.io.writers.inplace.patches import Editor, Patch


def write_draft(
    draft: Path, source: Source, editor: Editor[Any], patches: Iterable[Patch], to_utf8: bool
) -> None:
    """Raises DamagedError, MisplacedError, and UnicodeError when a byte would not survive."""
    stream = source.stream
    codec = "utf-8" if to_utf8 else stream.encoding.codec
    # Excel needs the mark to tell that a table is UTF-8. In JSON it only stops parsers.
    has_mark = stream.encoding.mark_length and (not to_utf8 or source.reader.has_cells)
    # --encoding may stay in a config, and only the mark overrules it.
    has_mark = has_mark or (codec == "utf-8" and stream.encoding.needs_mark)
    blocks = patched(_as_utf8(stream, must_return=not to_utf8), patches, editor, stream.old_mac)
    with draft.open("wb") as file:
        with packer(file, stream.compression) as packed:
            packed.write("\ufeff".encode(codec) if has_mark else b"")
            if codec != "utf-8":
                blocks = codecs.iterencode(codecs.iterdecode(blocks, "utf-8"), codec)
            packed.writelines(blocks)
        file.flush()
        os.fsync(file.fileno())


def _as_utf8(stream: Stream, must_return: bool) -> Iterator[bytes]:
    """Unlike the reader, this keeps every line end, and forgives no byte."""
    codec, skip = stream.encoding.codec, stream.encoding.mark_length
    decoder, encoder = codecs.getincrementaldecoder(codec)(), codecs.getincrementalencoder(codec)()
    unreturned = b""
    for block in stream.raw_blocks(Meter()):
        block, skip = block[skip:], max(0, skip - len(block))
        if codec == "utf-8":
            yield block
            continue
        text = decoder.decode(block)
        if must_return:
            returned, unreturned = encoder.encode(text), unreturned + block
            if not unreturned.startswith(returned):
                raise UnicodeError(f"{codec} has two spellings of a character")
            unreturned = unreturned[len(returned) :]
        yield text.encode()
    decoder.decode(b"", final=True)


def put_in_place(draft: Path, file: Path, like: Path) -> None:
    """Rename `draft` to `file`, with the owner and permissions of `like`."""
    status = like.stat()
    if hasattr(os, "chown"):
        for owner in (-1, status.st_uid):  # Only root may give a file away, but anyone may choose its group.
            with suppress(PermissionError):
                os.chown(draft, owner, status.st_gid)
    shutil.copystat(like, draft)
    os.utime(draft)
    draft.replace(file)
