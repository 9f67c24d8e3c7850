"""A fix is data: a splice, a replacement or a removal, which is applied to a copy of the record."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from tokcheck.core.paths import FieldPath, value_at

# A range of a text, and what belongs there.
Change = tuple[int, int, str]


class Splice(Struct, frozen=True, gc=False):
    """Replace part of the string at `path`."""

    path: FieldPath
    start: int
    end: int
    text: str


class Replace(Struct, frozen=True):
    """Set the value at `path`."""

    path: FieldPath
    value: Any
    # What the file has there, when the converter has already put `value` in its place.
    parsed_from: str | None = None


class Remove(Struct, frozen=True, gc=False):
    """Take the item at `path` off the end of its list, along with any others that are named."""

    path: FieldPath


Edit = Splice | Replace | Remove


class Applied(Struct, frozen=True, gc=False):
    rule: str
    edit: Edit
    # The whole value at the edit's path, as the round found it.
    old: Any


# Edits that were made together. None lies inside another, and their places are those before the round.
Round = list[Applied]


def apply_edits(record: dict[str, Any], edits: Iterable[tuple[str, Edit]]) -> tuple[dict[str, Any], Round]:
    """Give a copy of the record with these (rule id, edit) pairs applied, and those that were.

    Edits that collide are left out. The caller checks the record again, which finds them again.
    """
    edits = list(edits)
    record = _copied(record, [edit.path[:-1] for _, edit in edits])
    replacements, removals = [], []
    splices: dict[FieldPath, list[tuple[str, Splice]]] = defaultdict(list)
    for rule, edit in edits:
        if isinstance(edit, Splice):
            splices[edit.path].append((rule, edit))
        elif isinstance(edit, Replace):
            replacements.append((rule, edit))
        else:
            removals.append((rule, edit))
    # One kind at a time, since a value that is replaced may hold what the others were measured on.
    if replacements:
        return record, _replace(record, replacements)
    if removals:
        return record, _remove(record, removals)
    return record, [each for path, pending in splices.items() for each in _splice(record, path, pending)]


def changed(text: str, changes: Iterable[Change]) -> str:
    """Apply changes to a text. They must be in order, and must not overlap."""
    pieces, done = [], 0
    for start, end, new in changes:
        pieces += [text[done:start], new]
        done = end
    return "".join([*pieces, text[done:]])


def _copied(record: dict[str, Any], paths: list[FieldPath]) -> dict[str, Any]:
    """Copy the record, and the lists and objects on these paths. The rest is shared."""
    record = dict(record)
    for path in set(paths):
        holder: Any = record
        for step in path:
            holder[step] = holder[step].copy()
            holder = holder[step]
    return record


def _replace(record: dict[str, Any], replacements: list[tuple[str, Replace]]) -> Round:
    applied: dict[FieldPath, Applied] = {}
    for rule, edit in sorted(replacements, key=lambda pair: len(pair[1].path)):
        if not any(edit.path[: depth + 1] in applied for depth in range(len(edit.path))):
            holder, key = value_at(record, edit.path[:-1]), edit.path[-1]
            applied[edit.path] = Applied(rule, edit, edit.parsed_from or holder.get(key))
            holder[key] = edit.value
    return list(applied.values())


def _remove(record: dict[str, Any], removals: list[tuple[str, Remove]]) -> Round:
    applied = {edit.path: Applied(rule, edit, value_at(record, edit.path)) for rule, edit in removals}
    for path in applied:
        value_at(record, path[:-1]).pop()
    return list(applied.values())


def _splice(record: dict[str, Any], path: FieldPath, pending: list[tuple[str, Splice]]) -> Round:
    holder = value_at(record, path[:-1])
    text, done = holder[path[-1]], 0
    applied, changes = [], []
    for rule, splice in sorted(pending, key=lambda pair: (pair[1].start, -pair[1].end)):
        if splice.start >= done:
            applied.append(Applied(rule, splice, text))
            changes.append((splice.start, splice.end, splice.text))
            done = splice.end
    holder[path[-1]] = changed(text, changes)
    return applied
