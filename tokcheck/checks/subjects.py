"""What rules look at: a batch of rows, a file, a model, or the whole dataset."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokcheck.checks.keys import Keys
from tokcheck.checks.similarity import Positions, first_alike, first_similar, positions
from tokcheck.core.example import Conversation, Example, Preference, Side, Tokenized, sides
from tokcheck.core.row import Cause, Ids, Row, Tokens
from tokcheck.core.rule import Hit, Place
from tokcheck.core.screen import Screen
from tokcheck.core.settings import Settings
from tokcheck.core.targets import Target
from tokcheck.core.wording import place_in_file, place_in_run
from tokcheck.cost.estimate import Estimate
from tokcheck.model.embeddings import Untrained
from tokcheck.model.engines import Engine
from tokcheck.model.model import Model
from tokcheck.read.columns import Column
from tokcheck.read.manifest import Prepared
from tokcheck.read.shapes.shaping import Shaping
from tokcheck.read.source import Source
from tokcheck.trainers.job import Feed
from tokcheck.vocab.terms import Term
from tokcheck.vocab.words import WordTally

# What is remembered of each row once its chunk is done.
ROW_FACTS = np.dtype(
    [
        ("line", np.int64),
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
class Setup:
    """How one file is to be checked."""

    settings: Settings
    target: Target
    model: Model | None
    prepared: Prepared | None = None
    # The rows will be written anew, so the form in which the file holds them does not matter.
    is_preparing: bool = False
    # How a trainer's config has the file read.
    feed: Feed | None = None
    # It is a table, or its rows are mapped, so nobody would upload it as it is.
    is_raw: bool = False

    @property
    def is_upload(self) -> bool:
        """The file is to be judged as the one that a service gets."""
        return self.target.upload is not None and not self.is_preparing and not self.is_raw

    @cached_property
    def ceiling(self) -> int | None:
        """The longest row that the model and its service can take."""
        window = self.model.config.context_window if self.model else None
        return min(filter(None, (window, self.target.limits.max_tokens)), default=None)

    @cached_property
    def limit(self) -> int | None:
        if self.model is None:
            return None
        if cut_at := self.target.token_limit(self.settings.max_length):
            return cut_at if self.settings.max_length else min(cut_at, self.ceiling or cut_at)
        return self.ceiling

    @property
    def is_estimate(self) -> bool:
        """Of its token counts."""
        return bool(self.model and self.model.hosted and not self.model.hosted.encoding)

    @property
    def uses_trainers_format(self) -> bool:
        """The trainer renders rows with a template of its own, and the model's only stands in for it."""
        if not self.feed or not self.model or self.settings.chat_template:
            return False
        return self.feed.format == "own" or (
            self.feed.format == "own if none" and not self.model.tokenizer.templates
        )

    @cached_property
    def uploads_ids(self) -> bool:
        return (
            self.is_preparing and self.target.upload is not None and self.settings.output_format == "parquet"
        )

    @property
    def how_to_name_a_model(self) -> str:
        if self.target.service and self.target.is_closed:
            return f"Add --model with one of {', '.join(self.target.service.models)}."
        if self.prepared and self.prepared.flags:
            return f"Add the job's --model. The folder was prepared with {self.prepared.flags}"
        return (
            "Add --model with a Hub id, a folder, or a service's model such as gemini-2.5-flash; "
            'or put model = "..." in tokcheck.toml.'
        )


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

    def __init__(self, rows: list[Row], setup: Setup) -> None:
        self.rows = rows
        self.setup = setup

    @property
    def model(self) -> Model:
        """For rules that declare that they need one."""
        assert self.setup.model is not None
        return self.setup.model

    def faults(self, cause: Cause) -> Iterator[Hit]:
        for row in [row for row in self.rows if row.faults]:
            for fault in row.faults:
                if fault.cause is cause:
                    hit = Hit(fault.message, row, fault.path, fault.excerpt, fault.edits, hint=fault.hint)
                    hit.severity = "error" if fault.breaks_trl and self.setup.feed else None
                    yield hit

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
        limit = self.setup.limit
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
    # Of every row, or at least of those that share one with another row.
    keys: Keys
    # One of MEASURES for each row, or none.
    measures: NDArray[np.void]


def template_tokens(file: FileFacts) -> NDArray[np.int32]:
    """For each row, those that belong to no role."""
    rest: NDArray[np.int32] = file.rows["tokens"] - sum(file.measures[name] for name in ROLE_NAMES)
    return rest


@dataclass(frozen=True)
class JobFacts:
    """What would be trained on: the files as they are or, in `prepare`, what is written."""

    setup: Setup
    rows: int
    validation_rows: int
    # Each file's name and bytes.
    sizes: list[tuple[str, int]]
    estimate: Estimate | None


@dataclass(frozen=True)
class ModelFacts:
    setup: Setup
    model: Model
    # The first examples of the first file that uses the model.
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

    def name(self, place: Place, seen_from: int) -> str:
        if place.file == seen_from:
            return place_in_file(place.row, place.line)
        return place_in_run(self.files[place.file].source.path, place.row, place.line)
