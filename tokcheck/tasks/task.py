"""A task owns the encoding, truncation and output columns of its examples. The catalogue lists the tasks."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from msgspec import Struct, structs

from tokcheck.core.example import Example, Record
from tokcheck.core.keys import free_name
from tokcheck.core.paths import FieldPath
from tokcheck.core.row import Cause, Row, RowError, Tokens
from tokcheck.core.screen import utf8
from tokcheck.core.settings.declared import FileSettings, TrainOn
from tokcheck.formats.reading import FileSample, Inferred, Names
from tokcheck.formats.row_format import RowFormat
from tokcheck.model.limits import MAX_TEXT_BYTES
from tokcheck.model.loading.changes import ModelChanges
from tokcheck.model.loading.spec import Kind as ModelKind
from tokcheck.model.model import Model
from tokcheck.model.tokenizers.collisions import spelling_out, unused_controls
from tokcheck.model.tokenizers.engines import Engine
from tokcheck.tasks.cuts import most_that_fits

Kind = TypeVar("Kind", bound=Example)
# With this length, a variant that cannot be encoded fits no limit.
_UNUSABLE = 2**31
_OF_RENDERING = (Cause.NO_TEMPLATE, Cause.RENDER_ERROR, Cause.NO_SPANS)


class EncodedRow(Struct, gc=False):
    """A row has a sequence for each of its sides, or an error. One whose loss is unknown has both."""

    sequences: tuple[Tokens, ...] = ()
    errors: tuple[RowError, ...] = ()


class Fitted(NamedTuple):
    """These examples take the place of one that was over the limit."""

    parts: list[Example]
    # The exchanges that are in no part: where each begins, and why.
    left_out: Sequence[tuple[FieldPath, str]] = ()


class CannotFitError(Exception):
    """A row cannot be made to fit the limit. The message says why, as a clause."""


class Task(Generic[Kind]):
    """A task trains on one kind of example. It must give `examples`, `encode` and `output_columns`."""

    examples: type[Kind]
    # It takes those examples only for this kind of model.
    model_kind: ModelKind | None = None
    # As --task has it, and in full for the summary.
    name = "sft"
    title = "supervised fine-tuning"
    # The short name by which TRL and the services know it.
    method = "SFT"
    # The formats that only it reads. They are tried after the shipped ones, and have its name.
    formats: tuple[RowFormat, ...] = ()
    # For a task that gives `read`: the sets of columns, each under any of its names, that mark its rows.
    marks: tuple[tuple[Names, ...], ...] = ()
    # The target that takes its output, where that is not TRL.
    trainer: str | None = None
    # Some of its tokens carry loss, so that they can be counted as supervised.
    has_token_loss = True
    # The columns that its trainer reads. A source column of such a name travels along under another.
    own_columns: Names = ()
    # Its output has the ids and labels beside the text.
    writes_ids = True
    # What becomes of a row over the limit, without --overlong.
    overlong = "drop"
    max_text_bytes = MAX_TEXT_BYTES

    @property
    def writes_answers(self) -> bool:
        """Tell whether the model learns to write, as it does with TRL and at the hosted services."""
        return self.trainer is None

    def read(self, sample: FileSample) -> Inferred | None:
        """Claim a file, or give None. Raises FormatError if the flags name this task, and it cannot."""
        return None

    def encode(self, examples: list[Kind], encoder: "Encoder") -> Iterable[EncodedRow]:
        """Give each example the ids and the loss that the trainer would."""
        raise NotImplementedError

    def output_columns(self, example: Kind) -> Record:
        """Give the example under the column names that the trainer reads."""
        raise NotImplementedError

    def output_row(self, example: Kind, row: Row) -> Record:
        """Give the row as `prepare` writes it: the example's columns, and then the unused ones."""
        if row.consumed is None:
            return row.record or {}
        return with_unused_columns(
            self.output_columns(example), row.record or {}, row.consumed, self.own_columns
        )

    def part_row(self, columns: Record, whole: Kind, part: Kind) -> Record:
        """Give a shortened part of a row as `prepare` writes it, from the `columns` of the whole row."""
        own = self.output_columns(part)
        if "messages" in self.output_columns(whole).keys() - own.keys():  # The part sets its prompt apart.
            columns = {key: value for key, value in columns.items() if key != "messages"}
        return columns | {key: own[key] for key in own if key not in ("tools", "chat_template_kwargs")}

    def expand(self, example: Kind) -> list[Kind]:
        """Divide an example that holds more than one row of the output can."""
        return [example]

    def truncate(self, example: Kind, ruler: "Ruler") -> Fitted:
        """Shorten an example until it fits. Raises CannotFitError."""
        raise CannotFitError("rows of this kind are never cut")

    def split(self, example: Kind, ruler: "Ruler") -> Fitted:
        """Divide an example into several that fit. Raises CannotFitError."""
        raise CannotFitError("a row with one answer cannot be split, but --overlong truncate may keep it")

    def excess(self, example: Kind) -> str | None:
        """Say how the example is too large to tokenize, if it is."""
        size = sum(len(utf8(field.text)) for side in example.sides for field in side.fields)
        if size <= self.max_text_bytes:
            return None
        return (
            f"The row has {size:,} bytes of text, "
            f"but tokcheck tokenizes at most {self.max_text_bytes >> 20} MB"
        )


class Recipe:
    """A recipe is one trainer's way from a row to its ids and loss. It must pickle, for the workers."""

    # Which tokens it puts loss on, in words that follow "with loss on".
    loss_on = "what the trainer chooses"
    # It renders with the model's template, so that the checks of that template hold.
    uses_template = True

    def encode(self, rows: Sequence[Row], encoder: "Encoder") -> Iterable[EncodedRow | None]:
        """Encode rows that have been encoded as usual. None leaves a row as it is."""
        raise NotImplementedError

    def why_not(self, model: Model) -> str | None:
        """Say why it cannot follow the trainer for this model, and how to check the job instead."""
        return None

    def changes(self) -> ModelChanges | None:
        """Say what the trainer does to the model first, where only the trainer itself can tell."""
        return None


@dataclass(frozen=True)
class Encoder:
    """An encoder hands each example to its task, with the model and the trainer's habits."""

    model: Model
    engine: Engine
    find_task: Callable[[type[Example], ModelKind], Task[Any]]
    train_on: TrainOn
    # The trainer ends plain text and completions with the EOS token, or else tokcheck has assembled them.
    ends_text: bool
    ends_completions: bool
    recipe: Recipe | None = None
    # An answer whose reasoning the template strips gets no loss. No trainer does that by itself.
    masks_stripped: bool = False

    def encode(self, examples: Sequence[Example]) -> list[EncodedRow]:
        kinds, encoded = set(map(type, examples)), {}
        for kind in kinds:
            own = [example for example in examples if type(example) is kind]
            encoded[kind] = iter(self.find_task(kind, self.model.config.kind).encode(own, self))
        return [next(encoded[type(example)]) for example in examples]

    def encode_rows(self, rows: Sequence[Row]) -> None:
        """Give each row that has an example its sequences, or the error that prevents them."""
        # No tokenizer takes a lone surrogate.
        due = [row for row in rows if row.example and not (row.errors and row.has(Cause.SURROGATE))]
        for is_assembled in (False, True):
            own = [row for row in due if (row.consumed is not None) is is_assembled]
            encoder = replace(self, ends_completions=True) if is_assembled else self
            encodings = encoder.encode([row.example for row in own if row.example])
            for row, encoding in zip(own, encodings, strict=True):
                _take(row, encoding)
        if self.recipe and (due := [row for row in due if not row.has(Cause.TOO_LARGE)]):
            for row, other in zip(due, self.recipe.encode(due, self), strict=True):
                if other is not None:
                    row.errors = tuple(each for each in row.errors if each.cause not in _OF_RENDERING)
                    for usual, theirs in zip(row.sequences, other.sequences, strict=False):
                        theirs.stripped = usual.stripped if theirs.other_text is None else ()
                    row.sequences, row.tokens = (), None
                    _take(row, other)

    def spell_out(self, rows: Sequence[Row]) -> None:
        """Encode again, as text, each row whose ids hold a control token that the template never uses."""
        unused = list(unused_controls(self.model).values())
        encoded = (row for row in rows if row.tokens and np.isin(row.tokens.every_id, unused).any())
        if due := [row for row in encoded if not row.has(Cause.NO_SPANS)]:
            model = spelling_out(self.model)
            replace(self, model=model, engine=model.reference).encode_rows(due)
        for tokens in (each for row in due for each in row.sequences):
            tokens.is_spelt_out = True

    def encoded_part(self, row: Row, example: Example) -> Row:
        """Give a copy of an encoded row that has another example, which is encoded in the same way."""
        part = structs.replace(row, example=example, sequences=(), tokens=None, errors=())
        self.encode_rows([part])
        if row.tokens and row.tokens.is_spelt_out:
            self.spell_out([part])
        return part

    def with_eos(self, text: str) -> str:
        """End a text as TRL does, which appends the EOS string unless it is there."""
        eos = self.model.eos
        return text + eos if self.model.config.kind == "causal" and eos and not text.endswith(eos) else text


@dataclass(frozen=True)
class Ruler:
    """A ruler measures variants of one row against the limit, as the trainer would."""

    row: Row
    encoder: Encoder
    limit: int
    settings: FileSettings

    def length(self, example: Example) -> int:
        part = self.encoder.encoded_part(self.row, example)
        return part.tokens.length if part.tokens and not part.errors else _UNUSABLE

    def most(self, variant: Callable[[int], Example], ceiling: int, guess: int) -> int:
        """Find about the largest amount up to `ceiling` whose variant fits, or 0."""
        return most_that_fits(lambda amount: self.length(variant(amount)), self.limit, ceiling, guess)


def _take(row: Row, encoding: EncodedRow) -> None:
    row.errors += encoding.errors
    if sequences := encoding.sequences:
        row.sequences = sequences
        row.tokens = max(sequences, key=_length) if len(sequences) > 1 else sequences[0]


def _length(tokens: Tokens) -> int:
    return tokens.length


def with_unused_columns(
    own: Record, record: Record, consumed: Collection[str], reserved: Names = ()
) -> Record:
    """Add the record's other columns to an example's own, under new names where theirs are taken."""
    columns = dict(own)
    for key, value in record.items():
        # Of several answers only the first was used. A stray prompt would make TRL look for a completion.
        if key in consumed and (key.strip().lower() != "answers" or isinstance(value, str)):
            continue
        if key not in columns and key != "prompt" and key not in reserved:
            columns[key] = value
        elif value is not None and value != columns.get(key):
            columns[free_name(key, record)] = value
    return columns
