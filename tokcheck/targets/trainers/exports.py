"""These trainers take only certain columns, so where each row came from is written beside the rows."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar

from tokcheck.core.errors import TokcheckError
from tokcheck.core.example import Conversation, Document, Record
from tokcheck.core.row import Row
from tokcheck.core.settings.declared import OutputFormat
from tokcheck.formats.known.tokenized import ID_COLUMNS
from tokcheck.io.sources.split_names import TRAIN, evaluation_splits
from tokcheck.targets.export import Export
from tokcheck.tasks.catalogue import find_task
from tokcheck.tasks.task import Task


@dataclass(frozen=True)
class _BareExport(Export):
    provenance = ()
    has_provenance_file = True
    own_format: ClassVar[OutputFormat] = "arrow"
    # What it calls the split that it evaluates on, if it looks for one by name.
    validation: ClassVar[str | None] = None

    @property
    def format(self) -> OutputFormat:
        return self.own_format

    def split_names(self, names: list[str]) -> list[str]:
        held_out = sorted(evaluation_splits(names), key=lambda name: name != self.validation)
        return (
            [self.validation if self.validation and [name] == held_out[:1] else name for name in names]
            if len(names) > 1
            else [TRAIN]
        )

    def check(self, task: Task[Any], has_model: bool) -> None:
        label, run = self.target.label, self.settings.run
        if task.name != "sft":
            raise TokcheckError(
                f"For {label}, tokcheck prepares only sft data, and these rows are for {task.name}: "
                "use --target trl."
            )
        if run.output_format not in (None, self.format):
            raise TokcheckError(f"For {label}, the format is {self.format}: leave out --output-format.")
        if run.columns == ("text" if self.writes_ids else "tokens"):
            raise TokcheckError(
                f"tokcheck cannot write --columns {run.columns} for {label}: leave out --columns."
            )
        if self.writes_ids and not has_model:
            raise TokcheckError(f"{label} gets token ids, which need a model to tokenize with: add --model.")


@dataclass(frozen=True)
class IdsExport(_BareExport):
    """Axolotl and Unsloth take ids and labels as they are, and do not tokenize again."""

    @property
    def writes_ids(self) -> bool:
        return self.is_rewritten

    @property
    def writes_text(self) -> bool:
        return False

    def token_columns(self, task: Task[Any], available: Collection[str]) -> list[str]:
        if "input_ids" not in available:
            raise TokcheckError(
                f"The output for {self.target.label} holds only token ids, so the images would be lost: "
                "use --target trl."
            )
        return [name for name in ID_COLUMNS if name in available]


@dataclass(frozen=True)
class FactoryExport(IdsExport):
    validation = "validation"

    @property
    def packed_columns(self) -> list[str]:
        """List what its own packing, which skips tokenized rows, writes. The mask numbers the sequences."""
        return [*ID_COLUMNS, "position_ids"]

    def count_unready(self, rows: list[Row], has_config: bool) -> int:
        """Count all but its own ids, since only a config says how it would render the others."""
        return (
            0
            if has_config
            else sum(set(row.record or ()) - {"position_ids"} != set(ID_COLUMNS) for row in rows)
        )


@dataclass(frozen=True)
class MlxExport(_BareExport):
    """mlx-lm takes no ids, only messages or plain text."""

    own_format = "jsonl"
    validation = "valid"

    @property
    def writes_ids(self) -> bool:
        return False

    @property
    def only_chat(self) -> bool:
        return True

    def count_unready(self, rows: list[Row], has_config: bool) -> int:
        return 0 if has_config else sum(not is_read_by_mlx(row) for row in rows)

    def columns(self, row: Row, part: Row) -> Record:
        example = part.example
        assert example is not None
        if isinstance(example, Conversation):
            return {"messages": example.messages} | ({"tools": example.tools} if example.tools else {})
        return find_task(type(example)).output_columns(example)

    def token_columns(self, task: Task[Any], available: Collection[str]) -> list[str]:
        return []


def is_read_by_mlx(row: Row, columns: tuple[str, ...] = ("prompt", "completion", "messages", "text")) -> bool:
    """Tell whether mlx-lm makes of a row what tokcheck has made of it."""
    (prompt, completion, chat, text), record, example = columns, row.record or {}, row.example
    if prompt in record and completion in record:
        return (
            isinstance(record[prompt], str) and isinstance(example, Conversation) and len(example.roles) == 2
        )
    if chat in record:
        return isinstance(example, Conversation) and example.messages == record[chat]
    return text in record and isinstance(example, Document)
