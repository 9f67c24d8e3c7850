"""Predict what `load_dataset("json")` does to a file, from the types that its paths hold."""

from collections.abc import Iterator

from tokcheck.checks.support.facts import FileFacts
from tokcheck.collectors.columns import ColumnTypes
from tokcheck.core.example import is_message_extra
from tokcheck.core.paths import FieldPath
from tokcheck.core.rule import Violation
from tokcheck.core.wording import listed
from tokcheck.io.column_types import Column
from tokcheck.io.readers.json_document import JsonDocument
from tokcheck.io.readers.jsonl import JsonLines


def mixed_types(file: FileFacts) -> Iterator[Violation]:
    for path, column, early in _typed_paths(file):
        if any(path[: len(explained)] == explained for explained in file.total(ColumnTypes).mistyped):
            continue
        trained = _is_trained(path, file)
        if violation := _late_arrival(path, column, early):
            violation.severity, violation.cause = (
                "error" if trained or file.context.dataset else None,
                f"late {_name(path)}",
            )
            yield violation
        elif _is_mixed(column) and (trained or column.json_text):
            rarest = min(column.types.values(), key=lambda seen: (seen.count, -seen.first.row))
            types = listed(f"{name} ({seen.count:,})" for name, seen in column.types.items())
            effect = "decodes its text as JSON" if column.json_text else "stores it as JSON"
            # Strings beside lists of parts are how multimodal data is written.
            usual = path[-1] == "content" and column.types.keys() == {"text", "list"}
            message = f"{_name(path)} holds {types}, so `datasets` {effect}"
            yield Violation(
                message, rarest.first, severity="error" if trained and not usual else None, cause=_name(path)
            )


def altered_values(file: FileFacts) -> Iterator[Violation]:
    for path, column, early in _typed_paths(file):
        if not _is_trained(path, file) or early is None:
            continue
        if column.types.keys() == {"text"} and column.all_dates:
            yield Violation(
                f"{_name(path)} holds only dates, which `datasets` turns into timestamps", cause=_name(path)
            )
        elif column.types.keys() == {"integer", "float"}:
            message = f"{_name(path)} holds floats too, so `datasets` turns its integers into floats"
            yield Violation(message, column.types["integer"].first, cause=_name(path))
        elif _stored_as_json(early) and column.fragile_float:
            number, place = column.fragile_float
            message = f"`datasets` stores {_name(path)} as JSON, which alters the number {number!r}"
            yield Violation(message, place, cause=_name(path))


def _typed_paths(file: FileFacts) -> Iterator[tuple[FieldPath, Column, Column | None]]:
    """Of the layouts that the loader takes as they are. It reads an array whole."""
    reader = file.source.reader
    if isinstance(reader, JsonLines):
        yield from _paths(file.columns, file.total(ColumnTypes).early or file.columns)
    elif isinstance(reader, JsonDocument) and reader.layout == "array":
        yield from _paths(file.columns, file.columns)


def _paths(
    column: Column, early: Column | None, path: FieldPath = ()
) -> Iterator[tuple[FieldPath, Column, Column | None]]:
    """Each path that the loader types, with what the start of the file holds there."""
    if path:
        yield path, column, early
        if early is None or _stored_as_json(early) or _is_mixed(column):
            return
    assert early is not None
    for key, child in column.keys.items():
        yield from _paths(child, early.keys.get(key), (*path, key))
    if column.items:
        yield from _paths(column.items, early.items, (*path, 0))


def _late_arrival(path: FieldPath, column: Column, early: Column | None) -> Violation | None:
    if early and _stored_as_json(early):
        return None
    ending = "after the first 10 MB, so `datasets` fails to load the file"
    if early is None:
        return Violation(f"{_name(path)} first appears {ending}", column.first)
    if column.ragged and early.keys:
        return Violation(f"The keys of {_name(path)} change {ending}")
    for name, seen in column.types.items():
        # The loader casts these without complaint.
        castable = name == "integer" and not early.types.keys().isdisjoint(("float", "text"))
        if name not in early.types and not castable:
            return Violation(f"{_name(path)} first holds {name} {ending}", seen.first)
    return None


def _is_mixed(column: Column) -> bool:
    return len(column.types) > 1 and column.types.keys() != {"integer", "float"}


def _stored_as_json(column: Column) -> bool:
    return column.ragged or _is_mixed(column)


def _is_trained(path: FieldPath, file: FileFacts) -> bool:
    return path[0] in file.converter.columns and not is_message_extra(path)


def _name(path: FieldPath) -> str:
    return "".join("[]" if step == 0 else f".{step}" for step in path).removeprefix(".")
