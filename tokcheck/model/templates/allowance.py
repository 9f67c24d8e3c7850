"""Limit how much a template may do with one row. Nothing depends on the clock, so every run agrees."""

from collections.abc import Iterator, Mapping, MappingView
from typing import Any

from jinja2 import pass_context

from tokcheck.core.screen import utf8
from tokcheck.model.limits import MAX_TEXT_BYTES

# What any row may ask. A larger row may ask more, in proportion. See docs/reference/tokens.md.
_BASE_STEPS, _MAX_STEPS = 4_000, 10_000_000
_BASE_CHARACTERS, _GROWTH = 16_384, 16
# Beside its text, each key and value of a structure counts as this many characters.
_ITEM = 16
_CHARACTERS_IN_A_STEP, _ITEMS_IN_A_STEP = 256, 4
_REMEMBERED_SIZES = 64
_TOO_MANY_BYTES = f"the template makes over {MAX_TEXT_BYTES >> 20} MB of text"


class OverLimitError(Exception):
    """The message says which limit a template has passed, as a clause."""


class Allowance:
    """An allowance counts the steps and characters that one rendering uses, and stops it at a limit.

    Few renderings need more than any row may ask, so the row is measured only then.
    """

    def __init__(self, source_length: int) -> None:
        self._base_characters = _BASE_CHARACTERS + source_length
        self.begin([], {})

    def begin(self, messages: list[Any], variables: Mapping[str, Any]) -> None:
        self._unmeasured: tuple[list[Any], Mapping[str, Any]] | None = messages, variables
        self._steps = self._written = 0
        self._most_steps, self._most_characters = _BASE_STEPS, self._base_characters
        # By id, each with its structure, which keeps the id from being used again.
        self._sizes: dict[int, tuple[int, object]] = {}

    def _widen(self) -> None:
        if self._unmeasured:
            size, turns = value_size(self._unmeasured), len(self._unmeasured[0])
            # Some templates look through all the turns again for each turn.
            self._most_steps = min(_BASE_STEPS + 2 * size + 8 * turns**2, _MAX_STEPS)
            self._most_characters = min(self._base_characters + _GROWTH * size, MAX_TEXT_BYTES)
            self._unmeasured = None

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > self._most_steps:
            self._widen()
            if self._steps > self._most_steps:
                raise OverLimitError("the template takes more steps than a row of this size allows")

    def make_room(self, characters: int, slack: int = 1) -> None:
        """Refuse a value of this size if it is too large. `slack` is how many times too high it may be."""
        if characters > slack * self._most_characters:
            self._widen()
            if characters > slack * MAX_TEXT_BYTES == slack * self._most_characters:
                raise OverLimitError(_TOO_MANY_BYTES)
            if characters > slack * self._most_characters:
                raise OverLimitError("the template makes more text than a row of this size allows")

    # The next four are filters. Two take a context, or Jinja would fold them into constants and pay once.

    @pass_context
    def step(self, _context: object, _value: object) -> bool:
        """Pay for one pass of a loop. It is always true, so that it can stand in the loop's condition."""
        self._steps += 1
        if self._steps > self._most_steps:
            self.spend(0)
        return True

    @pass_context
    def written(self, _context: object, value: Any) -> Any:
        """Pay for a value that the template prints."""
        self._written += len(value if isinstance(value, str) else str(value))
        if self._written > self._most_characters:
            # What a macro prints is printed again by each of its callers.
            self.make_room(self._written, slack=8)
        return value

    def built(self, value: Any) -> Any:
        """Pay for a value that the template has built."""
        if isinstance(value, str | bytes):
            if len(value) >= _CHARACTERS_IN_A_STEP:
                self.make_room(len(value))
                self.spend(len(value) // _CHARACTERS_IN_A_STEP)
        elif isinstance(value, dict | list | tuple):
            self._measure(value)
        return value

    def added(self, left: Any, right: Any) -> Any:
        """Add two values and pay for the sum. A list that grows turn by turn is not measured again."""
        if not isinstance(left, list | tuple):
            return self.built(left + right)
        both, size = left + right, self._measure(left) + self._measure(right) - _ITEM
        self.make_room(size)
        self.spend(len(both) // _CHARACTERS_IN_A_STEP)
        self._remember(both, size)
        return both

    def _measure(self, structure: object) -> int:
        if known := self._sizes.get(id(structure)):
            return known[0]
        items = size = 0
        for length in _lengths(structure):
            items, size = items + 1, size + length
            if size > self._most_characters:
                self.make_room(size)
        self.spend(items // _ITEMS_IN_A_STEP)
        self._remember(structure, size)
        return size

    def _remember(self, structure: object, size: int) -> None:
        if len(self._sizes) >= _REMEMBERED_SIZES:
            del self._sizes[next(iter(self._sizes))]
        self._sizes[id(structure)] = size, structure

    def finish(self, text: str) -> str:
        """Check all that the template wrote. The last limit is in bytes, as a tokenizer's memory is."""
        if len(text) > _BASE_CHARACTERS:
            self.make_room(len(text))
            if len(utf8(text)) > MAX_TEXT_BYTES:
                raise OverLimitError(_TOO_MANY_BYTES)
        return text


def value_size(value: Any) -> int:
    """Estimate how many characters a value takes to print."""
    return sum(_lengths(value))


def _lengths(value: Any) -> Iterator[int]:
    """Yield a length for each key and value inside a value, however deep."""
    pending = [value]
    while pending:
        each = pending.pop()
        if isinstance(each, str | bytes):
            yield _ITEM + len(each)
            continue
        yield _ITEM + (each.bit_length() // 3 if isinstance(each, int) else 0)
        if isinstance(each, dict):
            pending += each.values()
        if isinstance(each, dict | list | tuple | MappingView):
            pending += each  # type: ignore[arg-type]
