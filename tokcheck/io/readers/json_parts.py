"""Find the sets of rows in one JSON document that must be read apart, such as its splits."""

import os.path
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from tokcheck.io.chunks import Meter
from tokcheck.io.compression import DamagedError
from tokcheck.io.readers.json_cursor import Cursor
from tokcheck.io.readers.json_document import MAX_WRAPPERS, JsonDocument, member_keys, skip_value
from tokcheck.io.sources.split_names import split_name
from tokcheck.io.stream import Stream

KeyPath = tuple[str, ...]


def find_parts(document: JsonDocument, stream: Stream) -> dict[str, JsonDocument]:
    """Give a document for each part, by its keys. Give none where the document is one set of rows.

    It takes a pass over the file, since the rows that come first may be longer than any head.
    """
    if document.layout == "keyed" and any(map(split_name, document.under)):
        paths = _find(stream, lambda path, cursor: _is_keyed_split(document, path, cursor))
        parts = {path: replace(document, under=path) for path in paths}
    elif document.layout == "wrapped":
        paths = _find(stream, lambda path, cursor: _is_list_of_rows(document, path, cursor))
        parts = {path: _one_list(document, path) for path in paths}
    else:
        return {}
    has_splits = any(split_name(key) for path in paths for key in path)
    if not has_splits and all(path[:-1] == document.under for path in paths):
        return {}
    shared = len(os.path.commonprefix([path[:-1] for path in paths])) if len(paths) > 1 else 0
    return {".".join(path[shared:]): part for path, part in parts.items()}


def _is_keyed_split(document: JsonDocument, path: KeyPath, cursor: Cursor) -> bool:
    return len(path) == len(document.under) and cursor.peek() == "{" and any(map(split_name, path))


def _is_list_of_rows(document: JsonDocument, path: KeyPath, cursor: Cursor) -> bool:
    if path[:-1] == document.under:
        return document.holds_rows(path[-1], cursor)
    return replace(document, lists=(), ignored=frozenset()).holds_rows(path[-1], cursor)


def _one_list(document: JsonDocument, path: KeyPath) -> JsonDocument:
    part = replace(document, under=path[:-1], lists=path[-1:], columns=())
    # What stands beside the first list, such as a system prompt, holds only for the lists at or below it.
    is_below = path[: len(document.under)] == document.under
    return part if is_below else replace(part, shared=(), ignored=frozenset())


def _find(stream: Stream, is_wanted: Callable[[KeyPath, Cursor], bool]) -> list[KeyPath]:
    def inside(holder: KeyPath) -> Iterator[KeyPath]:
        for key in member_keys(cursor):
            path = (*holder, key)
            if is_wanted(path, cursor):
                yield path
            elif len(holder) < MAX_WRAPPERS and cursor.peek() == "{":
                yield from inside(path)
                continue
            skip_value(cursor, key)

    cursor, found = Cursor(stream.blocks(Meter())), []
    with suppress(DamagedError):  # The pass meets the same damage, and reports it at its place.
        for path in inside(()) if cursor.peek() == "{" else ():
            found.append(path)
    return found
