"""Fixes as data, and how they are applied to a record."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from tokcheck.core.paths import FieldPath, value_at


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


Edit = Splice | Replace


def apply_edits(record: dict[str, Any], edits: Iterable[tuple[str, Edit]]) -> list[str]:
    """Apply (rule id, edit) pairs in place, and return the rule id of each one that was applied.

    Edits that collide are left out. The caller checks the record again, which finds them again.
    """
    applied = []
    replaced: set[FieldPath] = set()
    splices: dict[FieldPath, list[tuple[str, Splice]]] = defaultdict(list)
    for rule, edit in edits:
        if isinstance(edit, Splice):
            splices[edit.path].append((rule, edit))
        elif edit.path not in replaced:
            replaced.add(edit.path)
            _set(record, edit.path, edit.value)
            applied.append(rule)
    if applied:
        return applied  # A replaced value may hold the strings that the splices were measured on.

    for path, pending in splices.items():
        text = value_at(record, path)
        pieces, done = [], 0
        for rule, splice in sorted(pending, key=lambda pair: (pair[1].start, -pair[1].end)):
            if splice.start >= done:
                pieces += [text[done : splice.start], splice.text]
                done = splice.end
                applied.append(rule)
        _set(record, path, "".join(pieces) + text[done:])
    return applied


def _set(record: dict[str, Any], path: FieldPath, value: Any) -> None:
    value_at(record, path[:-1])[path[-1]] = value
