"""Turn a row's edits into patches to the bytes of its file, with one editor for each format."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from msgspec import Struct

from tokcheck.core.edit import Change, Edit, Round, Splice, changed
from tokcheck.core.paths import FieldPath
from tokcheck.core.patterns import regex
from tokcheck.core.row import Row
from tokcheck.io.chunks import Chunk, Piece
from tokcheck.io.readers.conll import Conll
from tokcheck.io.readers.delimited import Delimited
from tokcheck.io.readers.json_cursor import scan
from tokcheck.io.readers.json_document import JsonDocument
from tokcheck.io.readers.jsonl import JsonLines
from tokcheck.io.readers.nested import Unnested
from tokcheck.io.readers.table import is_blank
from tokcheck.io.readers.text import PlainText
from tokcheck.io.remote import is_url
from tokcheck.io.source import Reader, Source
from tokcheck.io.writers.inplace.json_text import Pending, json_changes, string_changes

Format = TypeVar("Format", bound=Reader)

USE_PREPARE = "run `tokcheck prepare` to write a fixed copy"

_BULLET = regex(rb"[ \t]*+(?:[-*+]|\d++[.)]) ")
# After such a line, indentation is meant: it is indented itself, is a list item, or opens a block.
_LEADS_ON = regex(rb"\A(?:[ \t]|" + _BULLET.pattern + rb")|[:;,{(\[\\]\Z")
_QUOTED_CELL = regex(r'"(?:[^"]++|"")*+"')


class Patch(Struct, array_like=True, gc=False):
    """A patch replaces or removes the bytes of one row."""

    # Its first line or, in a JSON document, its offset in the content.
    at: int
    old: bytes
    # None to remove it.
    new: bytes | None
    # The length of the key before it, which goes with it when it is removed.
    lead: int = 0


class UnwritableError(Exception):
    """The format has no way to spell the fixed row."""


class Editor(Generic[Format]):
    """An editor knows where one format's rows lie in a file, and how to spell their edits."""

    # What ends a line, as the format's reader counts them. None where patches are placed by offset.
    line_end: bytes | None = rb"\n"

    def __init__(self, reader: Format) -> None:
        self.reader = reader

    @property
    def has_gaps(self) -> bool:
        """Tell whether blank lines set rows apart, so that a removed row takes those after it along."""
        return False

    @property
    def is_scattered(self) -> bool:
        """Tell whether a row's patches lie among those of other rows."""
        return False

    def can_hold(self, piece: Piece, edit: Edit, neighbours: Sequence[Piece]) -> bool:
        """Tell whether an edit suits the file around its row. `neighbours` are the rows beside it."""
        return True

    def patches(self, piece: Piece, rounds: list[Round]) -> list[Patch]:
        """Give a row's patches. With no rounds, they only say where it is. Raises UnwritableError."""
        raise NotImplementedError


class _JsonLinesEditor(Editor[JsonLines]):
    def patches(self, piece: Piece, rounds: list[Round]) -> list[Patch]:
        return [Patch(piece.line, piece.raw, _edited(piece.raw.decode(), rounds, json_changes).encode())]


class _JsonDocumentEditor(Editor[JsonDocument]):
    line_end = None

    @property
    def is_scattered(self) -> bool:
        return self.reader.layout == "columns"

    def can_hold(self, piece: Piece, edit: Edit, neighbours: Sequence[Piece]) -> bool:
        """Refuse to edit a value that the row took from the object around it, or from its own key."""
        is_lent = edit.path[0] in ("id", "key", *dict(self.reader.shared))
        return not is_lent or (piece.raw[:1] == b"{" and edit.path[0] in scan(piece.raw.decode())[0])

    def patches(self, piece: Piece, rounds: list[Round]) -> list[Patch]:
        if self.is_scattered:
            return [self._patch(cell, rounds, _under(key)) for key, cell in piece.value.items()]
        return [self._patch(piece, rounds, self._in_element if piece.raw[:1] != b"{" else lambda path: path)]

    def _in_element(self, path: FieldPath) -> FieldPath:
        """Give an edit's path inside a row that is a bare string, or a list of turns or cells."""
        names, key = self.reader.names, str(path[0])
        if key in names or key.isdigit():
            return (names.index(key) if key in names else int(key) - 1, *path[1:])
        return path[1:]

    @staticmethod
    def _patch(piece: Piece, rounds: list[Round], within: Callable[[FieldPath], FieldPath | None]) -> Patch:
        new = _edited(piece.raw.decode(), rounds, json_changes, within)
        return Patch(piece.offset, piece.raw, new.encode(), piece.lead)


class _TableEditor(Editor[Delimited]):
    line_end = rb"\r\n?|\n"

    def can_hold(self, piece: Piece, edit: Edit, neighbours: Sequence[Piece]) -> bool:
        """Refuse to begin a TSV cell with a straight quote, whose quoting many readers do not know."""
        if self.reader.delimiter != "\t" or not isinstance(edit, Splice) or edit.text != '"':
            return True
        cell = piece.value[self._position(str(edit.path[0]))]
        return not cell.lstrip().startswith(("“", "”")) or piece.raw.decode().split("\t") != piece.value

    def patches(self, piece: Piece, rounds: list[Round]) -> list[Patch]:
        text, cells = piece.raw.decode(), list(piece.value)
        for key in {str(applied.edit.path[0]) for each in rounds for applied in each}:
            at = self._position(key)
            cells[at] = _edited(cells[at], rounds, string_changes, _under(key))
        if rounds and is_blank(cells):
            raise UnwritableError
        new = changed(text, self._changes(text, piece.value, cells)) if rounds else text
        return [Patch(piece.line, piece.raw, new.encode())]

    def _position(self, key: str) -> int:
        keys = self.reader.header.keys()
        return keys.index(key) if key in keys else int(key.lstrip("_")) - 1

    def _changes(self, text: str, old: list[str], new: list[str]) -> Iterator[Change]:
        table = self.reader
        # In a TSV row with no quoting, a cell may begin with a quote that is only a character.
        is_literal = text.split(table.delimiter) == old
        # The reader takes the line ends inside cells for the file's own when all are CRLF.
        line_end = "\r\n" if "\r\n" in text and not any("\r\n" in cell for cell in old) else "\n"
        start = 0
        for before, after in zip(old, new, strict=True):
            while table.spaced and text.startswith(" ", start):
                start += 1
            quoted = None if is_literal else _QUOTED_CELL.match(text, start)
            end = quoted.end() if quoted else start + len(before)
            if after != before and (quoted or self._needs_quotes(after)):
                if is_literal and any(cell.startswith('"') for cell in old):
                    raise UnwritableError
                yield start, end, '"' + after.replace('"', '""').replace("\n", line_end) + '"'
            elif after != before:
                yield start, end, after
            start = end + 1

    def _needs_quotes(self, cell: str) -> bool:
        table = self.reader
        # Every reader takes a quote inside a TSV cell as it is, and some know no quoting at all.
        special = "\r\n" + table.delimiter + '"' * (table.delimiter != "\t")
        return any(each in cell for each in special) or cell.startswith(('"', " ") if table.spaced else '"')


class _TextEditor(Editor[PlainText]):
    @property
    def has_gaps(self) -> bool:
        return self.reader.unit == "paragraph"

    def can_hold(self, piece: Piece, edit: Edit, neighbours: Sequence[Piece]) -> bool:
        assert isinstance(edit, Splice)
        text = self.reader
        if text.unit == "file":
            return True
        splits_row = ("\n" if text.unit == "line" else "\n\n") in edit.text
        # A rule sees one row, and cannot know that it is part of a block, a list or a table.
        return not (splits_row or piece.value or self._is_layout(piece, edit, neighbours))

    def _is_layout(self, piece: Piece, edit: Splice, neighbours: Sequence[Piece]) -> bool:
        is_markdown, is_line = self.reader.is_markdown, self.reader.unit == "line"
        if edit.start == 0 and piece.raw.startswith((b"  ", b"\t")):
            above = b"".join(each.raw for each in neighbours if each.line < piece.line)
            return bool(
                is_markdown or _LEADS_ON.search(above.rpartition(b"\n")[2]) or _BULLET.match(piece.raw)
            )
        if is_markdown and is_line and piece.raw.endswith(b"  ") and edit.end == len(piece.raw.decode()):
            return True
        adjacent = [each.raw for each in neighbours if is_line and abs(each.line - piece.line) == 1]
        return edit.text == " " and any(_line_up(piece.raw, other) for other in adjacent)

    def patches(self, piece: Piece, rounds: list[Round]) -> list[Patch]:
        new = _edited(piece.raw.decode(), rounds, string_changes, _under("text")).encode()
        if rounds and [each.raw for each in self.reader.records([new])] != [new]:
            raise UnwritableError
        return [Patch(piece.line, piece.raw, new)]


class _ConllEditor(Editor[Conll]):
    """No fix changes a tagged word, so this only says where a sentence is, for its removal."""

    @property
    def has_gaps(self) -> bool:
        return True

    def can_hold(self, piece: Piece, edit: Edit, neighbours: Sequence[Piece]) -> bool:
        return False

    def patches(self, piece: Piece, rounds: list[Round]) -> list[Patch]:
        return [Patch(piece.line, piece.raw, piece.raw)]


_EDITORS: dict[type[Reader], type[Editor[Any]]] = {
    JsonLines: _JsonLinesEditor,
    JsonDocument: _JsonDocumentEditor,
    Delimited: _TableEditor,
    PlainText: _TextEditor,
    Conll: _ConllEditor,
}


def editor_for(reader: Reader) -> Editor[Any] | None:
    editor = _EDITORS.get(type(reader))
    return editor(reader) if editor else None


def why_not_in_place(source: Source) -> str | None:
    if source.prepared:
        return "it is the output of `tokcheck prepare`; fix its source, and prepare it again"
    if isinstance(source.reader, Unnested):
        return f"each of its records holds several rows; {USE_PREPARE}"
    if editor_for(source.reader) is None:
        return f"only JSON, CSV, TSV and text files can be rewritten; {USE_PREPARE}"
    if is_url(source.path):
        return f"a file at a URL cannot be rewritten; {USE_PREPARE}"
    if source.stream.file != source.path:
        return f"a pipe cannot be rewritten; {USE_PREPARE}"
    return None


def source_piece(row: Row, chunk: Chunk, editor: Editor[Any]) -> Piece:
    """Give the piece that a row came from. JSON Lines has none for each row, so one is made."""
    if chunk.pieces is None or isinstance(editor.reader, JsonLines):
        return Piece(row.line, row.raw)
    return chunk.pieces[row.number - 1]


def _line_up(one: bytes, other: bytes) -> bool:
    """Tell whether a wide gap in either line ends where the other has a word begin."""
    lines = [each[:1000].decode(errors="replace") for each in (one, other)]
    return any(
        re.match(r" \S", beside[gap.end() - 1 :])
        for line, beside in (lines, lines[::-1])
        for gap in re.finditer(r"(?<=\S) {3,}+(?=\S)", line)
    )


def _under(key: str) -> Callable[[FieldPath], FieldPath | None]:
    return lambda path: path[1:] if path[0] == key else None


def _edited(
    text: str,
    rounds: list[Round],
    changes_for: Callable[[str, Pending], list[Change]],
    within: Callable[[FieldPath], FieldPath | None] = lambda path: path,
) -> str:
    """Apply the rounds to `text`. `within` gives an edit's path inside it, or None if it lies elsewhere."""
    for each in rounds:
        paths = ((within(applied.edit.path), applied.edit) for applied in each)
        if pending := [(path, edit) for path, edit in paths if path is not None]:
            text = changed(text, changes_for(text, pending))
    return text
