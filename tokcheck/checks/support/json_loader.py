"""Predict what `load_dataset("json")` does to a file, from the types that its paths hold."""

from collections.abc import Iterator

from tokcheck.checks.support.facts import FileFacts
from tokcheck.collectors.columns import ColumnTypes
from tokcheck.core.example import is_message_extra
from tokcheck.core.paths import FieldPath
from tokcheck.core.rule import Violation
from tokcheck.core.wording import listed
from tokcheck.formats.known.spans import SpanColumns
from tokcheck.io.column_types import Column
from tokcheck.io.readers.json_document import JsonDocument
from tokcheck.io.readers.jsonl import JsonLines

# A path, what the whole file holds there, and what the part that fixes the schema holds there.
TypedPath = tuple[FieldPath, Column, Column | None]


def mixed_types(file: FileFacts) -> Iterator[Violation]:
    """Report each path whose types make the loader fail, or store it as JSON."""
    for path, column, early in _typed_paths(file):
        if any(path[: len(explained)] == explained for explained in file.total(ColumnTypes).mistyped):
            continue
        name, trained = _name(path), _is_trained(path, file)
        if violation := _late_arrival(name, column, early):
            violation.severity = "error" if trained or file.context.dataset else None
            violation.cause = f"late {name}"
            yield violation
        elif _is_mixed(column) and (trained or column.json_text):
            rarest = min(column.types.values(), key=lambda seen: (seen.count, -seen.first.row))
            types = listed(f"{kind} ({seen.count:,})" for kind, seen in column.types.items())
            effect = "decodes its text as JSON" if column.json_text else "stores it as JSON"
            # Strings beside lists of parts are how multimodal data is written.
            is_error = trained and not (path[-1] == "content" and column.types.keys() == {"text", "list"})
            message = f"{name} mixes {types}, so `datasets` {effect}"
            yield Violation(message, rarest.first, severity="error" if is_error else None, cause=name)


def altered_values(file: FileFacts) -> Iterator[Violation]:
    """Report each trained path whose dates or numbers the loader changes."""
    for path, column, early in _typed_paths(file):
        if not _is_trained(path, file) or early is None:
            continue
        name = _name(path)
        if column.types.keys() == {"text"} and column.all_dates:
            yield Violation(f"{name} contains only dates, which `datasets` turns into timestamps", cause=name)
        elif column.types.keys() == {"integer", "float"}:
            message = f"{name} also contains floats, so `datasets` turns its integers into floats"
            yield Violation(message, column.types["integer"].first, cause=name)
        elif _stored_as_json(early) and column.fragile_float:
            number, place = column.fragile_float
            message = f"`datasets` stores {name} as JSON, which alters the number {number!r}"
            yield Violation(message, place, cause=name)


def _typed_paths(file: FileFacts) -> Iterator[TypedPath]:
    """Yield the paths of a file that the loader takes as it is. It reads an array whole."""
    reader = file.source.reader
    if isinstance(reader, JsonLines):
        yield from _paths((), file.columns, file.total(ColumnTypes).early or file.columns)
    elif isinstance(reader, JsonDocument) and reader.layout == "array":
        yield from _paths((), file.columns, file.columns)


def _paths(path: FieldPath, column: Column, early: Column | None) -> Iterator[TypedPath]:
    """Yield this path and each below it that the loader gives a type."""
    if path:
        yield path, column, early
    if early is None or (path and (_stored_as_json(early) or _is_mixed(column))):
        return
    for key, child in column.keys.items():
        yield from _paths((*path, key), child, early.keys.get(key))
    if column.items:
        yield from _paths((*path, 0), column.items, early.items)


def _late_arrival(name: str, column: Column, early: Column | None) -> Violation | None:
    if early and _stored_as_json(early):
        return None
    ending = "after the first 10 MB, so `datasets` fails to load the file"
    if early is None:
        return Violation(f"{name} first appears {ending}", column.first)
    if column.ragged and early.keys:
        return Violation(f"The keys of {name} change {ending}")
    for kind, seen in column.types.items():
        # The loader casts these without complaint.
        castable = kind == "integer" and not early.types.keys().isdisjoint(("float", "text"))
        if kind not in early.types and not castable:
            return Violation(f"{name} first has the type {kind} {ending}", seen.first)
    return None


def _is_mixed(column: Column) -> bool:
    return len(column.types) > 1 and column.types.keys() != {"integer", "float"}


def _stored_as_json(column: Column) -> bool:
    return column.ragged or _is_mixed(column)


def _is_trained(path: FieldPath, file: FileFacts) -> bool:
    if isinstance(file.converter.reading, SpanColumns):
        return False  # No trainer takes offsets, and a triple of them mixes types by design.
    return path[0] in file.converter.columns and not is_message_extra(path)


def _name(path: FieldPath) -> str:
    return "".join("[]" if step == 0 else f".{step}" for step in path).removeprefix(".")
