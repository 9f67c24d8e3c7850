"""Give a row's edits as `fix --diff` shows them."""

import json
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tokcheck.analysis.secrets import secrets_masked
from tokcheck.core.edit import Applied, Replace, Round, Splice
from tokcheck.core.paths import FieldPath, format_path
from tokcheck.core.wording import storable

_CONTEXT = 30
_LONGEST = 200
_MORE = "..."


class Hunk(Struct, array_like=True):
    """A hunk has edits that lie close together. Each side is text that stays and that changes, by turns."""

    field: str | None
    rules: list[str]
    before: list[str]
    # Empty when the value is removed.
    after: list[str]


def make_hunks(rounds: list[Round]) -> Iterator[Hunk]:
    for applied in rounds:
        by_path: dict[FieldPath, list[Applied]] = {}
        for each in applied:
            by_path.setdefault(each.edit.path, []).append(each)
        for path, edits in by_path.items():
            field, first = storable(format_path(path)), edits[0]
            if isinstance(first.edit, Splice):
                yield from _of_splices(field, edits)
            else:
                after = _whole(_as_json(first.edit.value)) if isinstance(first.edit, Replace) else []
                yield Hunk(field, [first.rule], _whole(_as_json(first.old)), after)


def removal_hunk(raw: bytes, rules: list[str]) -> Hunk:
    return Hunk(None, rules, _whole(raw.decode(errors="replace")), [])


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _whole(text: str) -> list[str]:
    return ["", storable(secrets_masked(text)[:_LONGEST]), _MORE * (len(text) > _LONGEST)]


def _of_splices(field: str, edits: list[Applied]) -> Iterator[Hunk]:
    text = secrets_masked(edits[0].old)
    groups: list[list[tuple[str, Splice]]] = []
    for each in edits:
        assert isinstance(each.edit, Splice)
        if not groups or each.edit.start - groups[-1][0][1].end > _CONTEXT:
            groups.append([])
        groups[-1].append((each.rule, each.edit))
    # The text around a hunk stops short of the next edit, which would seem to have been missed.
    floors = [0, *(group[-1][1].end for group in groups[:-1])]
    ceilings = [*(group[0][1].start for group in groups[1:]), len(text)]
    for group, floor, ceiling in zip(groups, floors, ceilings, strict=True):
        done = max(floor, group[0][1].start - _CONTEXT)
        opening = _MORE * bool(done)
        before: list[str] = []
        after: list[str] = []
        for _, splice in group:
            before += opening + text[done : splice.start], text[splice.start : splice.end]
            after += before[-2], splice.text
            done, opening = splice.end, ""
        end = min(ceiling, done + _CONTEXT)
        rest = text[done:end] + _MORE * (end < len(text))
        rules = list(dict.fromkeys(rule for rule, _ in group))
        yield Hunk(field, rules, [*map(storable, (*before, rest))], [*map(storable, (*after, rest))])
