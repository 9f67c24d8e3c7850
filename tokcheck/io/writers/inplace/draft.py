"""Write a source file's next version, in its own encoding and compression."""

import codecs
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tokcheck.io.chunks import Meter
from tokcheck.io.compression import compressing
from tokcheck.io.source import Source
from tokcheck.io.stream import Stream
from tokcheck.io.writers.inplace.content import patched
from tokcheck.io.writers.inplace.patches import Editor, Patch


def write_draft(
    draft: Path, source: Source, editor: Editor[Any], patches: Iterable[Patch], to_utf8: bool
) -> None:
    """Write the patched content. Raises DamagedError, MisplacedError, or UnicodeError for a lost byte."""
    stream = source.stream
    codec = "utf-8" if to_utf8 else stream.encoding.codec
    # Excel needs the mark to tell that a table is UTF-8. In JSON it only stops parsers.
    has_mark = stream.encoding.mark_length and (not to_utf8 or source.reader.has_cells)
    # --encoding may stay in a config, and only the mark overrules it.
    has_mark = has_mark or (codec == "utf-8" and stream.encoding.needs_mark)
    blocks = patched(_as_utf8(stream, must_return=not to_utf8), patches, editor, stream.old_mac)
    if codec != "utf-8":
        blocks = codecs.iterencode(codecs.iterdecode(blocks, "utf-8"), codec)
    with draft.open("wb") as file, compressing(file, stream.compression) as compressed:
        compressed.write("\ufeff".encode(codec) if has_mark else b"")
        compressed.writelines(blocks)


def _as_utf8(stream: Stream, must_return: bool) -> Iterator[bytes]:
    """Yield the content as UTF-8. Unlike the reader, keep every line end and forgive no byte."""
    codec, blocks = stream.encoding.codec, stream.without_mark(stream.raw_blocks(Meter()))
    if codec == "utf-8":
        yield from blocks
        return
    decoder, encoder = codecs.getincrementaldecoder(codec)(), codecs.getincrementalencoder(codec)()
    unreturned = b""
    for block in blocks:
        text = decoder.decode(block)
        if must_return:
            returned, unreturned = encoder.encode(text), unreturned + block
            if not unreturned.startswith(returned):
                raise UnicodeError(f"{codec} has two spellings of a character")
            unreturned = unreturned[len(returned) :]
        yield text.encode()
    decoder.decode(b"", final=True)


def find_writer(file: Path) -> str | None:
    """Name a process that has the file open for writing, whose later rows would be lost by replacing it."""
    import psutil

    for process in psutil.process_iter(["name", "open_files"]):
        for opened in process.info["open_files"] or ():
            # Only Linux tells the mode. Elsewhere, any process that has the file open may be writing.
            with suppress(OSError):  # The process has closed and removed it meanwhile.
                if getattr(opened, "mode", None) != "r" and file.samefile(opened.path):
                    return f"{process.info['name']} (process {process.pid})"
    return None
