"""Give a row for each of the examples that one record holds, as in SQuAD and OpenAssistant."""

import json
from collections.abc import Iterator
from typing import Any

from tokcheck.core.example import Record
from tokcheck.core.keys import free_name
from tokcheck.core.row import Cause, Row, RowError
from tokcheck.io.chunks import MAX_ROW_BYTES, Chunk
from tokcheck.io.source import Reader
from tokcheck.io.stream import Stream
from tokcheck.io.strict_json import lone_surrogates

# The keys of the lists of examples, and what the summary calls one.
_LISTS = {"paragraphs": "question", "qas": "question", "instances": "instance"}
_REPLIES = "replies"
# Each row repeats what its record shares, so a small record could make gigabytes.
_MOST_BYTES = 4 * MAX_ROW_BYTES
_TOO_MANY = RowError(Cause.TOO_LARGE, f"The examples in this record add up to over {_MOST_BYTES >> 20} MB")


class Unnested(Reader, frozen=True):
    """This reader divides the records of another. Its rows have the line on which their record begins."""

    inner: Reader
    unit: str

    @property
    def format(self) -> str:  # type: ignore[override]
        return self.inner.format

    @property
    def compresses_itself(self) -> bool:  # type: ignore[override]
        return self.inner.compresses_itself

    def describe(self) -> str:
        return f"{self.inner.describe()}, with a row for each {self.unit}"

    def files(self, stream: Stream) -> tuple[str, ...]:
        return self.inner.files(stream)

    def cut(self, stream: Stream) -> Iterator[Chunk]:
        return self.inner.cut(stream)

    def parse(self, stream: Stream, chunk: Chunk) -> tuple[list[Row], int]:
        records, lines = self.inner.parse(stream, chunk)
        rows = [each for record in records for each in _rows_of(record)]
        for number, row in enumerate(rows, 1):
            row.number = number
        return rows, lines


def nested_unit(record: Record) -> str | None:
    """Say what a record holds several of, or give None if it is one example."""
    if _is_message(record.get("prompt")):
        return "branch of a tree"
    return _LISTS[key] if (key := _list_key(record)) else None


def _rows_of(row: Row) -> list[Row]:
    if row.record is None or not nested_unit(row.record):
        return [row]
    rows, size = [], 0
    for record in _examples(row.record):
        raw = json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace")
        if (size := size + len(raw)) > _MOST_BYTES:
            return [Row(0, row.line, row.raw, None, (_TOO_MANY,), (_TOO_MANY,))]
        # The record's own errors have paths inside it, so each row gets only those that it has itself.
        errors = tuple(lone_surrogates(record)) if row.has(Cause.SURROGATE) else ()
        rows.append(Row(0, row.line, raw, record, errors, errors, list_key=row.list_key))
    for first in rows[:1]:
        others = (each for each in row.parse_errors if each.cause is not Cause.SURROGATE)
        first.errors = first.parse_errors = (
            *first.parse_errors,
            *(RowError(each.cause, each.message) for each in others),
        )
    return rows or [row]


def _list_key(record: Record) -> str | None:
    for key in _LISTS:
        items = record.get(key)
        if isinstance(items, list) and items and all(isinstance(each, dict) for each in items):
            return key if key != "paragraphs" or "qas" in items[0] else None
    return None


def _examples(record: Record) -> Iterator[Record]:
    if _is_message(record.get("prompt")):
        shared = {key: value for key, value in record.items() if key != "prompt"}
        yield from (shared | {"conversation": turns} for turns in _branches(record["prompt"], []))
    elif key := _list_key(record):
        shared = {name: value for name, value in record.items() if name != key}
        # A paragraph with no questions holds no example.
        for item in (each for each in record[key] if each.get("qas") != []):
            own = {free_name(name, item) if name in item else name: value for name, value in shared.items()}
            yield from _examples(own | item)
    else:
        yield record


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get(_REPLIES), list) and "role" in value


def _is_kept(message: Record) -> bool:
    """Tell whether a message was neither deleted nor found to be spam."""
    return not message.get("deleted") and message.get("review_result") is not False


def _branches(message: Record, earlier: list[Record]) -> Iterator[list[Record]]:
    """Yield each way from the root to an answer that no later answer follows, or else the root alone."""
    turns = [*earlier, {"role": message.get("role"), "content": message.get("text")}]
    replies = message.get(_REPLIES)
    kept = (
        (each for each in replies if isinstance(each, dict) and _is_kept(each))
        if isinstance(replies, list)
        else ()
    )
    has_longer = False
    for reply in kept:
        for branch in _branches(reply, turns):
            has_longer = True
            yield branch
    if not has_longer and (message.get("role") == "assistant" or not earlier):
        yield turns
