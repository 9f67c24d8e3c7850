"""What the rules of rows look at: the rows of one chunk."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tokcheck.batch.context import FileContext
from tokcheck.core.example import Conversation, Preference, Side, Tokenized, sides
from tokcheck.core.row import Cause, Ids, Row, Tokens
from tokcheck.core.rule import Violation
from tokcheck.core.screen import Screen
from tokcheck.model.model import Model

_RARE: list[str] = []


def rare(pattern: str) -> str:
    """Declare, on import, an RE2 pattern that few fields match, so that `Batch.rare_text` holds those."""
    _RARE.append(pattern)
    return pattern


class JoinedIds:
    """The ids of a batch's sequences in one array, to be searched at once."""

    def __init__(self, sequences: list[Ids]) -> None:
        self.flat: Ids = np.concatenate([np.zeros(0, np.uint32), *sequences])
        self.starts = np.cumsum([0, *map(len, sequences)])

    def owners(self, positions: NDArray[np.intp]) -> NDArray[np.intp]:
        """The index in `Batch.encoded` of the sequence at each position."""
        return np.searchsorted(self.starts, positions, "right") - 1

    def sequences_where(self, found: NDArray[np.bool_]) -> list[int]:
        # Not np.unique, whose first call imports numpy.ma.
        return list(dict.fromkeys(self.owners(np.flatnonzero(found)).tolist()))


class Batch:
    """Rows of one chunk, and the views of them that rules share."""

    def __init__(self, rows: list[Row], context: FileContext) -> None:
        self.rows = rows
        self.context = context

    @property
    def model(self) -> Model:
        """For rules that declare that they need one."""
        assert self.context.model is not None
        return self.context.model

    def errors(self, cause: Cause) -> Iterator[Violation]:
        for row in [row for row in self.rows if row.errors]:
            for error in row.errors:
                if error.cause is cause:
                    violation = Violation(
                        error.message, row, error.path, error.excerpt, error.edits, hint=error.hint
                    )
                    violation.severity = "error" if error.breaks_trl and self.context.dataset else None
                    yield violation

    @cached_property
    def conversations(self) -> list[tuple[Row, Conversation]]:
        """A preference pair gives two."""
        found = []
        for row in self.rows:
            example = row.example
            if isinstance(example, Conversation):
                found.append((row, example))
            elif isinstance(example, Preference):
                found += ((row, side) for side in sides(example) if isinstance(side, Conversation))
        return found

    @cached_property
    def tokenized(self) -> list[tuple[Row, Tokenized]]:
        return [(row, row.example) for row in self.rows if isinstance(row.example, Tokenized)]

    @cached_property
    def pairs(self) -> list[tuple[Row, Preference]]:
        return [(row, row.example) for row in self.rows if isinstance(row.example, Preference)]

    @cached_property
    def encoded(self) -> list[tuple[Row, Side, Tokens]]:
        """Each sequence that has tokens. Not for rules that run before encoding."""
        found: list[tuple[Row, Side, Tokens]] = []
        for row in self.rows:
            example, tokens = row.example, row.tokens
            if isinstance(example, Preference):
                found += (
                    (row, *each) for each in zip(sides(example), tokens.both if tokens else (), strict=False)
                )
            elif example and tokens:
                found.append((row, example, tokens))
        return found

    @cached_property
    def ids(self) -> "JoinedIds":
        return JoinedIds([tokens.every_id for _, _, tokens in self.encoded])

    @cached_property
    def by_roles(self) -> dict[tuple[str, ...], list[tuple[Row, Conversation]]]:
        """A chunk has few distinct sequences of roles, so a rule about order looks at each once."""
        groups: dict[tuple[str, ...], list[tuple[Row, Conversation]]] = {}
        for pair in self.conversations:
            groups.setdefault(pair[1].roles, []).append(pair)
        return groups

    @cached_property
    def rows_with_blank_text(self) -> list[Row]:
        blank = [index for index, field in enumerate(self.text.fields) if not field.text.strip()]
        return list({self.text.rows[index].number: self.text.rows[index] for index in blank}.values())

    @cached_property
    def overlong(self) -> list[Row]:
        limit = self.context.limit
        return [row for row in self.rows if limit and row.tokens and row.tokens.length > limit]

    @cached_property
    def text(self) -> Screen:
        """Every field that reaches the model."""
        rows = [row for row in self.rows if row.example for _ in row.example.fields]
        return Screen(rows, [field for row in self.rows if row.example for field in row.example.fields])

    @cached_property
    def rare_text(self) -> Screen:
        """The fields that match any `rare` pattern. A pass for all of them is as quick as a pass for one."""
        found = list(self.text.matching("|".join(f"(?:{each})" for each in _RARE)))
        return Screen([row for row, _ in found], [field for _, field in found])

    @cached_property
    def non_ascii_text(self) -> Screen:
        """Usually a small part of `text`, and the only part that most character rules can hit."""
        text = self.text
        kept = [index for index, field in enumerate(text.fields) if not field.text.isascii()]
        return Screen([text.rows[index] for index in kept], [text.fields[index] for index in kept])
