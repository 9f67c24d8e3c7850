"""Keep the secrets that content/secret knows out of whatever a report quotes or a command writes."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from typing import Any

from msgspec.structs import replace

from tokcheck.analysis.patterns import (
    PackPattern,
    PackRule,
    hidden_from,
    masked,
    matches,
    read_pack,
    screen_for,
    violation_for,
)
from tokcheck.batch.rows import Batch
from tokcheck.core.example import Tokenized
from tokcheck.core.finding import Excerpt
from tokcheck.core.paths import strings_in
from tokcheck.core.row import Row
from tokcheck.core.rule import Violation
from tokcheck.core.screen import Screen, linear_pattern, utf8
from tokcheck.core.shipped import shipped_folder
from tokcheck.model.model import Model

# A shorter piece of a key tells nothing, and ordinary text would share it by chance.
_PIECE = 5
_ESCAPE_OR_KEY = re.compile(r"\\u[0-9a-fA-F]{4}|\\.|([A-Za-z][A-Za-z0-9+/]{19,})")
_JSON_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"')


def secrets_masked(text: str) -> str:
    """Every character keeps its place."""
    return masked(text, found) if (found := _secrets_in(text)) else text


def has_secret(text: str) -> bool:
    return bool(_secrets_in(text))


def secrets_in_other_columns(batch: Batch) -> Iterator[Violation]:
    """Find secrets in the columns that are not trained on, since those are written and shared too."""
    rule, screen = _secret_rule()
    for row in _rows_that_match(batch.rows, screen):
        trained = {field.path for field in row.example.fields} if row.example else set()
        for path, text in strings_in(row.record):
            is_trained = any(path[:depth] in trained for depth in range(1, len(path) + 1))
            if not is_trained and (found := _secrets_in(text)):
                yield violation_for(rule, found, row, path, text)


def _rows_that_match(rows: list[Row], screen: Any) -> Iterator[Row]:
    # Some writers of JSON escape every slash.
    raws = [row.raw.replace(b"\\/", b"/") for row in rows]
    joined, ends = b"\0".join(raws), list(accumulate(len(raw) + 1 for raw in raws))
    position = 0
    while position < len(joined) and (match := screen.search(joined, position)):
        at = bisect_right(ends, match.start())
        yield rows[at]
        position = ends[at]


def row_without_secrets(raw: bytes, has_one: bool = False) -> bytes:
    """Mask the secrets in a record as it was written. One that has none stays byte for byte.

    In a record that is known to have one, all that looks like a key is masked, since a key often stands
    beside its bare other half, and may have shown itself only after a fix.
    """
    # JSON's escapes can hide a secret, and must stay whole, so its strings are masked by their values.
    text = raw.decode(errors="surrogateescape")
    if "\\" in text:
        text = _JSON_STRING.sub(_masked_literal, text)
    text = secrets_masked(text)
    if has_one:
        text = _ESCAPE_OR_KEY.sub(lambda found: "*" * len(found[1]) if found[1] else found[0], text)
    return text.encode(errors="surrogateescape")


def _masked_literal(literal: re.Match[str]) -> str:
    try:
        value = json.loads(literal[0]) if "\\" in literal[0] else ""
    except ValueError:  # Only quotes in a table or a text.
        return literal[0]
    return json.dumps(secrets_masked(value)) if _secrets_in(value) else literal[0]


def text_without_secrets(batch: Batch) -> Screen:
    """For counting words, or a key that recurs would be listed as a term."""
    rule, _ = _secret_rule()
    suspects = {id(field) for _, field in batch.rare_text.matching(screen_for(rule))}
    if not suspects:
        return batch.text
    fields = (
        replace(each, text=secrets_masked(each.text)) if id(each) in suspects else each
        for each in batch.text.fields
    )
    return Screen(batch.text.rows, list(fields))


class Mask:
    """An excerpt may begin or end inside a key, where no pattern knows it. Its row has the whole key."""

    def __init__(self, row: Row | None = None, model: Model | None = None) -> None:
        self._pieces: set[str] = set()
        if row is None:
            return
        text = row.raw.decode(errors="replace")
        if row.record is not None and "\\" in text:
            text = "\0".join(each for _, each in strings_in(row.record))
        if model and not model.hosted and isinstance(row.example, Tokenized):
            text += model.reference.decode([id for id in row.example.ids if id < model.vocabulary_size])
        for _, start, end in _secrets_in(text):
            hidden = range(hidden_from(start, end), end - _PIECE + 1)
            self._pieces.update(text[at : at + _PIECE] for at in hidden)

    def text(self, text: str) -> str:
        hidden = secrets_masked(text)
        if not self._pieces:
            return hidden
        characters = list(hidden)
        for at in range(len(text)):
            if text[at : at + _PIECE] in self._pieces:
                characters[at : at + _PIECE] = "*" * _PIECE
        return "".join(characters)

    def excerpt(self, excerpt: Excerpt) -> Excerpt:
        text = self.text(excerpt.before + excerpt.culprit + excerpt.after)
        start, end = len(excerpt.before), len(text) - len(excerpt.after)
        return Excerpt(text[:start], text[start:end], text[end:])


def _secrets_in(text: str) -> list[tuple[PackPattern, int, int]]:
    rule, screen = _secret_rule()
    return list(matches(rule, text, None, is_json=True)) if screen.search(utf8(text)) else []


@cache
def _secret_rule() -> tuple[PackRule, Any]:
    """With its screen, compiled."""
    rules = read_pack(str(shipped_folder() / "packs" / "content.toml")).rules
    rule = next(rule for rule in rules if rule.id == "content/secret")
    return rule, linear_pattern(screen_for(rule))
