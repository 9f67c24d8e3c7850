"""What the other rules look at: a file, a model, the whole dataset, or the job."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokcheck.analysis.dedup.keys import Keys
from tokcheck.analysis.dedup.similarity import (
    Positions,
    first_alike,
    first_similar,
    positions,
    similar_groups,
)
from tokcheck.analysis.vocab.terms import Term
from tokcheck.analysis.vocab.words import WordTally
from tokcheck.batch.context import FileContext
from tokcheck.core.example import Example
from tokcheck.core.rule import Place
from tokcheck.core.wording import place_in_file, place_in_run
from tokcheck.io.column_types import Column
from tokcheck.io.source import Source
from tokcheck.io.sources.split_names import SPLITS, TRAIN
from tokcheck.io.sources.unread import Unread
from tokcheck.model.loading.embeddings import Untrained
from tokcheck.model.model import Model
from tokcheck.model.tokenizers.engines import Engine
from tokcheck.targets.pricing.estimate import Estimate
from tokcheck.tasks.detection import Converter

# What is remembered of each row once its chunk is done.
ROW_FACTS = np.dtype(
    [
        ("line", np.int64),
        # It has an example that can be written.
        ("is_usable", np.bool_),
        # The split that it names for itself: see Mark.
        ("split", np.uint8),
        ("is_split_sure", np.bool_),
        # The trainer's default limit would cut off all of its answers.
        ("loses_answers", np.bool_),
        # Of a pair: 1 when the chosen answer is the longer, and -1 when the rejected one is.
        ("longer", np.int8),
        # What the limit applies to. Like the next two, -1 or 0 for a row that has no tokens.
        ("length", np.int32),
        ("tokens", np.int32),
        ("supervised", np.int32),
        # How many of its tokens are left after a cut at the limit.
        ("billed", np.int32),
        # Its tokens per character and, if that is high, a code point of the kind that makes it so.
        ("density", np.float16),
        ("dearest", np.uint32),
    ]
)
ROLE_NAMES = ("system", "user", "assistant", "tool", "tools", "prompt", "completion", "text", "stored")
# What `stats` and `cost` also remember: the tokens of each role; where the answers begin and end;
# and the answers, each taken as a request, with the tokens that those read and write.
MEASURES = np.dtype(
    [(name, np.int32) for name in (*ROLE_NAMES, "words", "answer_start", "answer_end", "requests")]
    + [("read", np.int64), ("written", np.int32)]
)


@dataclass(frozen=True)
class FileFacts:
    source: Source
    context: FileContext
    converter: Converter
    rows: NDArray[np.void]
    damage: str | None
    # `datasets` fixes its schema from the start of a file, so that part is also kept apart.
    columns: Column
    early_columns: Column
    # Paths whose types row/wrong-type has explained, with 0 for every list index.
    mistyped: frozenset[tuple[str | int, ...]]
    # How many rows a trainer would not take as they stand.
    reshaped: int
    # Of every row, or at least of those that share one with another row.
    keys: Keys
    # One of MEASURES for each row, or none.
    measures: NDArray[np.void]

    @property
    def is_writable(self) -> NDArray[np.bool_]:
        """For each row, whether it has an example and, if there is a model, tokens."""
        writable: NDArray[np.bool_] = self.rows["is_usable"] & (
            self.rows["length"] >= (0 if self.context.model else -1)
        )
        return writable

    @property
    def is_held_out(self) -> NDArray[np.bool_]:
        """For each row, whether it is for evaluation: by its file's split, or by a column of its own."""
        codes = self.rows["split"]
        # In a column of another name, "test" is a split only beside "train".
        is_meant = self.rows["is_split_sure"] | (codes == SPLITS.index(TRAIN)).any()
        held: NDArray[np.bool_] = ((codes > SPLITS.index(TRAIN)) & is_meant) | self.source.is_for_evaluation
        return held


def template_tokens(file: FileFacts) -> NDArray[np.int32]:
    """For each row, those that belong to no role."""
    rest: NDArray[np.int32] = file.rows["tokens"] - sum(file.measures[name] for name in ROLE_NAMES)
    return rest


@dataclass(frozen=True)
class JobFacts:
    """What would be trained on: the files as they are or, in `prepare`, what is written."""

    context: FileContext
    rows: int
    validation_rows: int
    # Each file's name and bytes.
    sizes: list[tuple[str, int]]
    estimate: Estimate | None


@dataclass(frozen=True)
class ModelFacts:
    context: FileContext
    model: Model
    # The first examples of each shape that the model is used for.
    sample: list[Example]


@dataclass(frozen=True)
class ModelWords:
    """The words of the files that one model is for."""

    model: Model
    engine: Engine
    tally: WordTally


@dataclass(frozen=True)
class DatasetFacts:
    files: list[FileFacts]
    words: list[ModelWords]
    terms: list[Term]
    # The files of --eval.
    held_out: list[FileFacts]
    untrained: list[Untrained]
    # One for each row that has keys, or none where no rule needs them: see similarity.py.
    signatures: NDArray[np.uint8]
    # What was met in folders and workbooks, holds rows, and was not read.
    unread: tuple[Unread, ...]
    # Whether the settings of a row select the rule of this id.
    selects: Callable[[str, Place], bool]

    def column(self, name: str) -> NDArray[Any]:
        """One of ROW_FACTS, for the rows of every file in order."""
        parts = [file.rows[name] for file in self.files]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate((len(file.rows) for file in self.files), initial=0))

    def keys(self, name: str) -> NDArray[Any]:
        """One of ROW_KEYS, in the same order. The positions below are among these."""
        parts = [file.keys.rows[name] for file in self.files]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    @cached_property
    def _key_starts(self) -> list[int]:
        return list(accumulate((len(file.keys.rows) for file in self.files), initial=0))

    def turns(self) -> NDArray[np.void]:
        """Those of every file, with each `row` as a position in `keys`."""
        turns = np.concatenate([file.keys.turns for file in self.files])
        turns["row"] += np.repeat(self._key_starts[:-1], [len(file.keys.turns) for file in self.files])
        return turns

    def place_of_key(self, position: int) -> Place:
        file = bisect_right(self._key_starts, position) - 1
        row = self.files[file].keys.rows["row"][position - self._key_starts[file]]
        return self.place(self._starts[file] + int(row))

    def place(self, position: int) -> Place:
        """Of a row by its position in a `column`."""
        file = bisect_right(self._starts, position) - 1
        index = position - self._starts[file]
        return Place(index + 1, int(self.files[file].rows["line"][index]), file)

    @cached_property
    def is_held_out(self) -> NDArray[np.bool_]:
        """For each row that has keys, whether it is for evaluation."""
        return np.concatenate([file.is_held_out[file.keys.rows["row"]] for file in self.files])

    @cached_property
    def originals(self) -> Positions:
        """For each row, the position of the first with the same content, which is usually its own."""
        return first_alike(self.keys("digest"))

    @cached_property
    def near_originals(self) -> Positions:
        """The same for rows that are nearly the same, leaving exact copies out."""
        rows = len(self.originals)
        if not len(self.signatures):
            return positions(rows)
        return first_similar(self.signatures[:rows], self.originals == positions(rows))

    def near_groups(self) -> NDArray[np.intp]:
        """Give each row of a `column` the position of the first that near-duplicates chain it to."""
        rows = self.keys("row") + np.repeat(self._starts[:-1], np.diff(self._key_starts))
        groups = np.arange(self._starts[-1])
        groups[rows] = rows[similar_groups(self.signatures[: len(rows)])]
        return groups

    def name(self, place: Place, seen_from: int) -> str:
        if place.file == seen_from:
            return place_in_file(place.row, place.line)
        return place_in_run(self.files[place.file].source.path, place.row, place.line)
