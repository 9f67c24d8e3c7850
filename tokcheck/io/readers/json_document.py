"""Read JSON that is not a record to a line: an array, a series of objects, or rows inside an object."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import Literal

import msgspec

from tokcheck.core.keys import is_turns
from tokcheck.core.patterns import regex
from tokcheck.core.row import Cause, Row, RowError
from tokcheck.core.wording import listed, quoted
from tokcheck.io.chunks import Meter, Piece
from tokcheck.io.compression import DamagedError
from tokcheck.io.encoding import decoding_error
from tokcheck.io.readers.json_cursor import Cursor
from tokcheck.io.readers.json_records import parse_pieces
from tokcheck.io.source import Reader
from tokcheck.io.sources.split_names import split_name
from tokcheck.io.stream import Stream

Layout = Literal["array", "objects", "wrapped", "keyed", "columns"]
KeyPath = tuple[str, ...]

MEMBER_KEY = regex(r'("(?:[^"\\\n]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+")\s*:\s*')
_LIST_OF_OBJECTS = regex(r"\[\s*\{[^\]]{0,4000}")
_MISSING_COMMA = RowError(Cause.BAD_JSON, "A comma is missing after this row")
_TRAILING_COMMA = RowError(Cause.BAD_JSON, "A trailing comma follows this row")
_OPENERS: dict[type, bytes] = {str: b'"', list: b"["}
MAX_WRAPPERS = 2
_CUT_OFF = "the JSON is cut off before its closing bracket"


class JsonDocument(Reader, frozen=True):
    layout: Layout
    # The keys that lead to the object that holds the rows.
    under: KeyPath = ()
    # A wrapping object's keys that are known to hold rows, and those of other lists of objects.
    lists: tuple[str, ...] = ()
    ignored: frozenset[str] = frozenset()
    # A list past the head of the file is in neither. It is read if it begins with one of these columns.
    columns: tuple[str, ...] = ()
    # The wrapper's own system prompt, instruction or context, which each row takes unless it has one.
    shared: tuple[tuple[str, str], ...] = ()
    # What most of the rows are. Lists are turns, or else cells under `names` or their positions.
    elements: type = dict
    names: tuple[str, ...] = ()
    # A minified file has one line, which is no help in finding a row.
    has_lines: bool = True

    format = "json"

    def describe(self) -> str:
        under = listed(quoted(".".join((*self.under, key))) for key in self.lists)
        left_out = listed(map(quoted, sorted(self.ignored)))
        return {
            "array": "a JSON array",
            "objects": "JSON objects",
            "wrapped": f"JSON, under {under}" + f", without {left_out}" * bool(left_out),
            "keyed": "a JSON object keyed by id",
            "columns": "a JSON object of columns",
        }[self.layout]

    def pieces(self, stream: Stream, meter: Meter) -> Iterator[Piece]:
        cursor = Cursor(stream.blocks(meter))
        for piece in self._top_level(cursor):
            piece.line *= self.has_lines
            yield piece

    def rows(self, pieces: Sequence[Piece]) -> list[Row]:
        rows = parse_pieces(
            [_as_object(piece) if piece.raw[:1] == _OPENERS.get(self.elements) else piece for piece in pieces]
        )
        for row, piece in zip(rows, pieces, strict=True):
            if row.record is None:
                continue
            if piece.raw[:1] == b"[":
                cells = row.record["text"]
                names = chain(self.names, map(str, count(len(self.names) + 1)))
                row.record = {"messages": cells} if is_turns(cells) else dict(zip(names, cells, strict=False))
            if self.layout == "keyed" and piece.value is not None:
                row.record.setdefault("key" if "id" in row.record else "id", piece.value)
            if self.layout == "wrapped" and self.columns and split_name(piece.value):
                row.list_key = piece.value
            for key, value in self.shared:
                row.record.setdefault(key, value)
        return rows

    def _top_level(self, cursor: Cursor) -> Iterator[Piece]:
        while symbol := cursor.peek():
            if symbol == "[":
                yield from _elements(cursor)
            elif symbol == "{" and self.layout == "columns":
                yield from _transposed(cursor)
            elif symbol == "{" and self.layout in ("wrapped", "keyed"):
                yield from self._inside(cursor, self.under)
            else:
                piece = cursor.take()
                if cursor.skip(",") and not cursor.stumbled:
                    piece.error = piece.error or _TRAILING_COMMA
                yield piece

    def _inside(self, cursor: Cursor, under: KeyPath) -> Iterator[Piece]:
        if not under and self.layout == "keyed":
            yield from _elements(cursor)
            return
        for key in member_keys(cursor):
            if under and key == under[0] and cursor.peek() == "{":
                yield from self._inside(cursor, under[1:])
            elif not under and self.holds_rows(key, cursor):
                for piece in _elements(cursor):
                    piece.value = key
                    yield piece
            elif not under and key in dict(self.shared):
                if error := decoding_error(cursor.take(keyed=True).raw, f"value of {quoted(key)}"):
                    raise DamagedError(error.message[0].lower() + error.message[1:])
            else:
                skip_value(cursor, key)

    def holds_rows(self, key: str, cursor: Cursor) -> bool:
        """Tell whether the value at the cursor, which stands under this key, is a list of rows."""
        if key in self.lists:
            return cursor.peek() == "["
        if key in self.ignored or not self.columns:
            return False
        start = cursor.sees(_LIST_OF_OBJECTS)
        written = (json.dumps(each, ensure_ascii=ascii) for each in self.columns for ascii in (True, False))
        keys = (re.escape(each.encode().decode("latin-1")) + r"\s*:" for each in written)
        has_column = start and re.search("|".join(keys), start[0])
        return bool(start and (has_column or split_name(key)))


def _elements(cursor: Cursor) -> Iterator[Piece]:
    """Yield the values of the array or object at the cursor. An object's have their key as `value`."""
    keyed = cursor.peek() == "{"
    opener, closer = "{}" if keyed else "[]"
    cursor.skip(opener)
    while not cursor.skip(closer):
        start = cursor.offset
        key, error = _key(cursor) if keyed else (None, None)
        if not cursor.peek():
            raise DamagedError(_CUT_OFF)
        piece = cursor.take(keyed)
        piece.value, piece.lead, piece.error = key, piece.offset - start, piece.error or error
        try:
            comma, following = cursor.skip(","), cursor.peek()
        except DamagedError:
            yield piece
            raise
        if keyed and key is None:
            piece.error = piece.error or RowError(Cause.BAD_JSON, "The row has no key before it")
        elif following and not cursor.stumbled and comma == (following == closer):
            piece.error = piece.error or (_TRAILING_COMMA if comma else _MISSING_COMMA)
        yield piece
        if not following and cursor.stumbled and piece.error is None:
            raise DamagedError(_CUT_OFF)


def skip_value(cursor: Cursor, key: str, depth: int = MAX_WRAPPERS) -> None:
    """Pass a value. Rows are passed one by one, since there may be more than can be held."""
    line = cursor.line
    if cursor.sees(_LIST_OF_OBJECTS):
        for _ in _elements(cursor):
            pass
    elif depth and cursor.peek() == "{":
        for inner in member_keys(cursor):
            skip_value(cursor, inner, depth - 1)
    elif cursor.take(keyed=True).error is None and cursor.stumbled:
        raise DamagedError(f"the value of {quoted(key)} on line {line} is not valid JSON")


def member_keys(cursor: Cursor) -> Iterator[str]:
    """Yield the keys of the object at the cursor. The caller passes each value before the next key."""
    cursor.skip("{")
    more = cursor.peek() != "}"
    while more:
        if (key := _key(cursor)[0]) is None or not cursor.peek():
            raise _broken_wrapper(cursor)
        yield key
        more = cursor.skip(",")
    if not cursor.skip("}"):
        raise _broken_wrapper(cursor)


def _broken_wrapper(cursor: Cursor) -> DamagedError:
    return DamagedError(
        f"the JSON around the rows breaks on line {cursor.line}" if cursor.peek() else _CUT_OFF
    )


def _key(cursor: Cursor) -> tuple[str | None, RowError | None]:
    """Take the key at the cursor, with the error of one that does not decode."""
    match = cursor.skip_over(MEMBER_KEY)
    if not match:
        return None, None
    raw = match[1].encode("latin-1")
    key: str = json.loads(raw.decode(errors="replace"), strict=False)
    # No output can hold a lone surrogate.
    return key.encode(errors="replace").decode(), decoding_error(raw, "row's key")


def _transposed(cursor: Cursor) -> Iterator[Piece]:
    """Turn an object of columns into rows, each with its cells as `value`. This holds it all in memory."""
    rows: dict[object, list[tuple[str, Piece]]] = {}
    for key in member_keys(cursor):
        if cursor.peek() not in "[{":
            raise DamagedError(f"{quoted(key)} does not hold a column of values, unlike the keys before it")
        for position, cell in enumerate(_elements(cursor)):
            rows.setdefault(position if cell.value is None else cell.value, []).append((key, cell))
    for cells in rows.values():
        members = (b"%s: %s" % (msgspec.json.encode(key), cell.raw) for key, cell in cells)
        piece = Piece.bounded(0, b"{%s}" % b", ".join(members), dict(cells))
        piece.error = piece.error or next((cell.error for _, cell in reversed(cells) if cell.error), None)
        yield piece


def _as_object(piece: Piece) -> Piece:
    """Put a bare string or list under "text", as `datasets` does, since the parser takes only objects."""
    return Piece(piece.line, b'{"text": %s}' % piece.raw, piece.value, piece.error)
