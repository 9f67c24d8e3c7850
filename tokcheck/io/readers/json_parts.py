"""Find the sets of rows in one JSON document that must be read apart, such as its splits."""

import os.path
from contextlib import suppress

from msgspec.structs import replace

from tokcheck.io.chunks import Meter
from tokcheck.io.compression import DamagedError
from tokcheck.io.readers.json_cursor import Cursor
from tokcheck.io.readers.json_document import MAX_WRAPPERS, JsonDocument, KeyPath, member_keys, skip_value
from tokcheck.io.sources.split_names import split_name
from tokcheck.io.stream import Stream


def find_parts(document: JsonDocument, stream: Stream) -> dict[str, JsonDocument]:
    """Give a document for each part, by its keys. Give none where the document is one set of rows.

    It takes a pass over the file, since the rows that come first may be longer than any head.
    """
    has_keyed_splits = document.layout == "keyed" and any(map(split_name, document.under))
    if document.layout != "wrapped" and not has_keyed_splits:
        return {}
    cursor = Cursor(stream.blocks(Meter()))
    parts: list[tuple[KeyPath, JsonDocument]] = []

    def search(holder: KeyPath) -> None:
        for key in member_keys(cursor):
            path = (*holder, key)
            if part := _part_at(document, path, cursor):
                parts.append((path, part))
            if not part and len(holder) < MAX_WRAPPERS and cursor.peek() == "{":
                search(path)
            else:
                skip_value(cursor, key)

    with suppress(DamagedError):  # The pass meets the same damage, and reports it at its place.
        if cursor.peek() == "{":
            search(())
    if all(path[:-1] == document.under and not any(map(split_name, path)) for path, _ in parts):
        return {}
    shared = len(os.path.commonprefix([path[:-1] for path, _ in parts])) if len(parts) > 1 else 0
    return {".".join(path[shared:]): part for path, part in parts}


def _part_at(document: JsonDocument, path: KeyPath, cursor: Cursor) -> JsonDocument | None:
    """Give the reader for the value at the cursor, if it is a set of rows."""
    if document.layout == "keyed":
        is_split = len(path) == len(document.under) and cursor.peek() == "{" and any(map(split_name, path))
        return replace(document, under=path) if is_split else None
    judge = document if path[:-1] == document.under else replace(document, lists=(), ignored=frozenset())
    if not judge.holds_rows(path[-1], cursor):
        return None
    part = replace(document, under=path[:-1], lists=path[-1:], columns=())
    # What stands beside the first list, such as a system prompt, holds only for the lists at or below it.
    is_below = path[: len(document.under)] == document.under
    return part if is_below else replace(part, shared=(), ignored=frozenset())
