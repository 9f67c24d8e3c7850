"""Learn what a file is. Its content decides, and its name only settles what the content leaves open."""

import codecs
import re
from pathlib import Path

from tokcheck.core.patterns import regex
from tokcheck.core.settings.declared import FileSettings
from tokcheck.io.chunks import Meter
from tokcheck.io.compression import DamagedError, inner_suffix
from tokcheck.io.encoding import Encoding, choose_encoding
from tokcheck.io.readers import conll
from tokcheck.io.readers.delimited import sniff_table
from tokcheck.io.readers.json_layout import json_reader
from tokcheck.io.readers.jsonl import JsonLines
from tokcheck.io.readers.text import Fasta, PlainText, looks_like_fasta
from tokcheck.io.readers.word_table import sniff_word_table
from tokcheck.io.remote import is_url
from tokcheck.io.source import Reader, Recognizer, Unreadable
from tokcheck.io.stream import HEAD_BYTES, Stream, as_text, open_stream, scratch_copy

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".jsonlines")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
MARKDOWN_SUFFIXES = (".md", ".markdown")
TEXT_SUFFIXES = (".txt", ".text", *MARKDOWN_SUFFIXES)
FASTA_SUFFIXES = (".fasta", ".fa", ".fna", ".faa", ".ffn", ".frn", ".fas")
BINARY_SUFFIXES = (".parquet", ".pq", ".arrow", ".feather", ".xlsx", ".xlsm")

DOWNLOAD_AGAIN = "Download or export the file again."

_LFS_POINTERS = (b"version https://git-lfs.github.com/spec/", b"version https://hawser.github.com/spec/")
_ARROW = (b"ARROW1", b"\xff\xff\xff\xff")
_EXPORT = "Export the rows as JSON Lines, CSV, Parquet or .xlsx."
_NAME_IT = "Save it as UTF-8, or name its encoding: --encoding utf-16-le, utf-16-be, utf-32-le or utf-32-be."
_UNNAME_IT = (
    "Remove the encoding setting, "
    "or apply it only to the files that need it with [[overrides]] in the config."
)
_UNPACK = "Unpack it, and name the folder."
_NOT_READ = {
    rb"\xd0\xcf\x11\xe0": ("an old or password-protected Office file", "Save it as .xlsx, with no password."),
    rb"%PDF-": ("a PDF", "Extract its text first."),
    rb"SQLite format 3\0": ("an SQLite database", _EXPORT),
    rb"\x80[\x02-\x05]": ("a Python pickle, which can run code when it is read", _EXPORT),
    rb"(?s).{257}ustar": ("a tar archive", _UNPACK),
    rb"7z\xbc\xaf|Rar!\x1a": ("a 7z or RAR archive", _UNPACK),
}
_WEB_PAGE = regex(rb"\s*<(?:!doctype html|html[\s>])", re.IGNORECASE)
_CONTROLS = bytes([*range(9), *range(14, 27), *range(28, 32)])


def detect(
    file: str, name: str, settings: FileSettings, known: Recognizer, scratch: Path
) -> tuple[Stream, dict[str, Reader]]:
    """Give a file's stream and its readers: a workbook's by sheet, or else one under "". Raises OSError."""
    stream, head = open_stream(file, name)
    is_zip, is_arrow = head.startswith(b"PK\x03\x04"), head.startswith(_ARROW)
    is_parquet = head.startswith(b"PAR1") and _is_binary(head[:64])
    if not (is_zip or is_arrow or is_parquet):
        text_stream, reader = _open_text(stream, head, inner_suffix(name), settings, known)
        return stream if isinstance(reader, Unreadable) else text_stream, {"": reader}
    try:
        # These formats are read from their end, and only Parquet can be read so at a URL.
        if stream.compression or (is_url(file) and not is_parquet):
            stream = scratch_copy(stream.raw_blocks(Meter()), scratch)
        if is_zip:
            return stream, _sheets(stream, known)
    except DamagedError as error:
        return stream, {"": Unreadable(f"The file cannot be read: {error}", DOWNLOAD_AGAIN)}
    from tokcheck.io.readers.arrow import Arrow, Parquet

    return stream, {"": Parquet() if is_parquet else Arrow((stream.file,))}


def _open_text(
    stream: Stream, head: bytes, suffix: str, settings: FileSettings, known: Recognizer
) -> tuple[Stream, Reader]:
    for magic, (what, hint) in _NOT_READ.items():
        if re.match(magic, head) and (b"\0" in head[:1024] or magic == rb"%PDF-"):
            return stream, Unreadable(f"The file is {what}", hint)
    encoding = choose_encoding(head, settings.encoding)
    if encoding.codec != "utf-8" and not encoding.mark_length:
        is_all_ascii = head.isascii() and len(head) < HEAD_BYTES
        if is_all_ascii and head.decode(encoding.codec, "replace") == head.decode():
            encoding = Encoding("utf-8", needs_mark=True)  # It reads the same, so nothing needs converting.
        elif _would_garble(head, encoding.codec):
            message = f"The file is valid UTF-8, and --encoding would garble it as {encoding.codec}"
            return stream, Unreadable(message, _UNNAME_IT)
    stream, head = as_text(stream, head, encoding)
    return stream, _text_reader(head, suffix, settings, known)


def _would_garble(head: bytes, codec: str) -> bool:
    """Tell whether an encoding was named for a UTF-8 file. A code page would decode it with no error."""
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return False
    return b"\0" not in head and (not head.isascii() or codec.startswith(("utf-16", "utf-32")))


def _text_reader(head: bytes, suffix: str, settings: FileSettings, known: Recognizer) -> Reader:
    if not head.strip():
        return JsonLines()
    if _has_wide_characters(head[:8192]):
        return Unreadable(
            "The text is full of NUL bytes, so it may be UTF-16 or UTF-32 with no byte-order mark", _NAME_IT
        )
    head = head.rstrip(b"\0") or head  # The pass reports such an ending, after the rows before it.
    if head.lstrip().startswith(_LFS_POINTERS):
        message = "The file is a Git LFS pointer, and the data was not fetched"
        return Unreadable(message, "", is_lfs_pointer=True)
    if found := json_reader(head, suffix in JSON_SUFFIXES, known):
        return found
    if _is_binary(head[:8192]):
        return Unreadable("The file is binary data of no known kind", f"{DOWNLOAD_AGAIN} {_EXPORT}")
    if _WEB_PAGE.match(head) and suffix not in (*TEXT_SUFFIXES, ".html", ".htm"):
        return Unreadable(
            "The file is a web page",
            "The download saved the web page instead of the data. Download the raw file.",
        )
    if suffix not in MARKDOWN_SUFFIXES and looks_like_fasta(head, suffix in FASTA_SUFFIXES):
        return Fasta()

    is_tagged = suffix in conll.SUFFIXES or (settings.task == "tagging" and suffix not in TABLE_SUFFIXES)
    # Flags that name its columns take each line for a row.
    is_mapped = settings.task != "tagging" and (settings.text or settings.prompt or settings.task == "sft")
    may_be_tagged = suffix not in (*MARKDOWN_SUFFIXES, *JSON_SUFFIXES) and not is_mapped
    if may_be_tagged and (tagged := sniff_word_table(head) or conll.sniff_conll(head, is_tagged)):
        return tagged
    table = sniff_table(head, known, prefers_tabs=suffix in (".tsv", ".tab"))
    header = table.header
    if suffix in TABLE_SUFFIXES or table.declares_delimiter or known.maps_by_position:
        return table
    # Prose has commas too, so under another name a table must show itself plainly.
    is_regular = len(header.names) > 1 and table.regularity >= 0.9
    is_named_text = suffix in TEXT_SUFFIXES or settings.text_unit is not None
    if header.known and not (suffix in MARKDOWN_SUFFIXES or (is_named_text and header.titles > 3)):
        is_drawn = table.delimiter == "|" and not header.names[0]  # A Markdown table.
        if (is_regular and not is_drawn) or (not is_named_text and (header.known > 1 or not header.titles)):
            return table
    elif is_regular and header.line and not is_named_text and b"\n" in head.strip():
        return table
    if suffix in BINARY_SUFFIXES:
        return Unreadable(
            f"The file name ends in {suffix}, but the content is not in that format", DOWNLOAD_AGAIN
        )
    if suffix in JSON_SUFFIXES:
        return JsonLines()
    is_markdown = suffix in MARKDOWN_SUFFIXES
    return PlainText(settings.text_unit or ("paragraph" if is_markdown else "line"), is_markdown)


def _has_wide_characters(start: bytes) -> bool:
    """Tell whether NUL bytes set the first characters apart, or lie beside most line ends."""
    padded_line_ends = len(re.findall(rb"[^\0]\0{1,3}\n|\n\0{1,3}[^\0]", start))
    return bool(re.match(rb"\0{0,3}(?:[^\0]\0{1,3}){3}", start)) or 2 * padded_line_ends > start.count(b"\n")


def _is_binary(start: bytes) -> bool:
    """Tell binary data, where one byte in ten is a control character, from text with a stray one."""
    controls = len(start) - len(start.translate(None, _CONTROLS))
    return controls > len(start) / 25 and (controls > 2 or len(start) < 16)


def _sheets(stream: Stream, known: Recognizer) -> dict[str, Reader]:
    from tokcheck.io.readers.excel import is_workbook, open_sheets

    if not is_workbook(stream.file):
        hint = "If it is an archive, unpack it and name the folder. If it is a spreadsheet, save it as .xlsx."
        return {"": Unreadable("The file is a zip archive, and not an .xlsx workbook", hint)}
    return open_sheets(stream.file, known) or {"": Unreadable("The workbook has no rows", DOWNLOAD_AGAIN)}
