"""What rules look at: a batch of rows, a file, a model, or the whole dataset."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tokcheck.core.example import Conversation, Example, Preference, Tokenized, sides
from tokcheck.core.row import Cause, Row
from tokcheck.core.rule import Hit, Place
from tokcheck.core.screen import Screen
from tokcheck.core.settings import Settings
from tokcheck.core.shipped import Target
from tokcheck.core.wording import place_in_file, place_in_run
from tokcheck.model.model import Model
from tokcheck.read.columns import Column
from tokcheck.read.shapes.shaping import Shaping
from tokcheck.read.source import Source
from tokcheck.vocab.terms import Term

# What is remembered of each row once its chunk is done.
ROW_FACTS = np.dtype(
    [
        ("line", np.int64),
        # Of the trained content. All zero for a row that takes no part in the search for duplicates.
        ("digest", np.uint64, 2),
        # What the limit applies to. Like the next two, -1 or 0 for a row that has no tokens.
        ("length", np.int32),
        ("tokens", np.int32),
        ("supervised", np.int32),
        # How many of its tokens are left after a cut at the limit.
        ("billed", np.int32),
    ]
)


@dataclass(frozen=True)
class Setup:
    """How one file is to be checked."""

    settings: Settings
    target: Target
    model: Model | None

    @property
    def limit(self) -> int | None:
        if self.model is None:
            return None
        return self.settings.max_length or self.model.config.context_window


class Batch:
    """Rows of one chunk, and the views of them that rules share."""

    def __init__(self, rows: list[Row], setup: Setup) -> None:
        self.rows = rows
        self.setup = setup

    @property
    def model(self) -> Model:
        """For rules that declare that they need one."""
        assert self.setup.model is not None
        return self.setup.model

    def faults(self, cause: Cause) -> Iterator[Hit]:
        for row in self.rows:
            for fault in row.faults:
                if fault.cause is cause:
                    yield Hit(fault.message, row, fault.path, fault.excerpt, fault.edits, hint=fault.hint)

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
        limit = self.setup.limit
        return [row for row in self.rows if limit and row.tokens and row.tokens.length > limit]

    @cached_property
    def text(self) -> Screen:
        """Every field that reaches the model."""
        rows = [row for row in self.rows if row.example for _ in row.example.fields]
        return Screen(rows, [field for row in self.rows if row.example for field in row.example.fields])

    @cached_property
    def non_ascii_text(self) -> Screen:
        """Usually a small part of `text`, and the only part that most character rules can hit."""
        text = self.text
        kept = [index for index, field in enumerate(text.fields) if not field.text.isascii()]
        return Screen([text.rows[index] for index in kept], [text.fields[index] for index in kept])


@dataclass(frozen=True)
class FileFacts:
    source: Source
    setup: Setup
    shaping: Shaping
    rows: NDArray[np.void]
    damage: str | None
    # `datasets` fixes its schema from the start of a file, so that part is also kept apart.
    columns: Column
    early_columns: Column
    # Paths whose types row/wrong-type has explained, with 0 for every list index.
    mistyped: frozenset[tuple[str | int, ...]]
    # How many rows a trainer would not take as they stand.
    reshaped: int


@dataclass(frozen=True)
class ModelFacts:
    setup: Setup
    model: Model
    # The first examples of the first file that uses the model.
    sample: list[Example]


@dataclass(frozen=True)
class DatasetFacts:
    files: list[FileFacts]
    terms: list[Term]

    def name(self, place: Place, seen_from: int) -> str:
        if place.file == seen_from:
            return place_in_file(place.row, place.line)
        return place_in_run(self.files[place.file].source.path, place.row, place.line)
