"""Keep the secrets that content/secret knows out of whatever a report quotes."""

from functools import cache
from typing import Any

from msgspec.structs import replace

from tokcheck.checks.batch import Batch
from tokcheck.checks.packs import PackRule, Pattern, hidden_from, masked, matches, read_pack, screen_for
from tokcheck.core.example import Tokenized
from tokcheck.core.finding import Excerpt
from tokcheck.core.paths import strings_in
from tokcheck.core.row import Row
from tokcheck.core.screen import Screen, linear_pattern, utf8
from tokcheck.core.shipped import shipped_folder
from tokcheck.model.model import Model

# A shorter piece of a key tells nothing, and ordinary text would share it by chance.
_PIECE = 5


def secrets_masked(text: str) -> str:
    """Every character keeps its place."""
    return masked(text, found) if (found := _secrets_in(text)) else text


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


def _secrets_in(text: str) -> list[tuple[Pattern, int, int]]:
    rule, screen = _secret_rule()
    return list(matches(rule, text, None, is_json=True)) if screen.search(utf8(text)) else []


@cache
def _secret_rule() -> tuple[PackRule, Any]:
    """With its screen, compiled."""
    rules = read_pack(str(shipped_folder() / "packs" / "content.toml")).rules
    rule = next(rule for rule in rules if rule.id == "content/secret")
    return rule, linear_pattern(screen_for(rule))
