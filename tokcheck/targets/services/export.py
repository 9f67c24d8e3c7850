"""A hosted service takes one file for each split, in its own form of row."""

import codecs
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tokcheck.analysis.recoding import renderable_form
from tokcheck.core.errors import TokcheckError
from tokcheck.core.example import Conversation, Record
from tokcheck.core.row import Row
from tokcheck.core.settings.declared import OutputFormat
from tokcheck.core.targets import Upload
from tokcheck.model.model import Model
from tokcheck.targets.export import Export
from tokcheck.targets.services.uploads import upload_row
from tokcheck.tasks.task import Task


class UploadExport(Export):
    is_dataset = False
    provenance = ()

    @property
    def upload(self) -> Upload:
        assert self.target.upload is not None
        return self.target.upload

    @property
    def format(self) -> OutputFormat:
        return self.settings.run.output_format or "jsonl"

    @property
    def writes_ids(self) -> bool:
        return self.is_rewritten and self.format == "parquet"

    @property
    def writes_text(self) -> bool:
        return super().writes_text and not self.writes_ids

    @property
    def judges_source(self) -> bool:
        return not self.is_rewritten and not self.is_raw

    @property
    def only_chat(self) -> bool:
        return "completion" not in self.upload.shapes

    @property
    def has_shards(self) -> bool:
        return False

    @property
    def preamble(self) -> bytes:
        return codecs.BOM_UTF8 * self.upload.byte_order_mark

    def check(self, task: Task[Any], has_model: bool) -> None:
        target, takes_ids = self.target, "parquet" in self.upload.takes
        if target.service and len(target.service.uploads) > 1 and not target.model:
            advice = f"Add --model with one of {', '.join(target.service.models)}."
            raise TokcheckError(f"The row format for {target.label} depends on the model. {advice}")
        is_text = self.format == "jsonl" and self.settings.run.columns != "tokens"
        if not is_text and not (takes_ids and self.format == "parquet"):
            ids = ", or token ids with --output-format parquet" * takes_ids
            raise TokcheckError(
                f"{target.label} takes text as JSON Lines{ids}: leave out --output-format and --columns."
            )
        super().check(task, has_model)

    def next_step(self, folder: Path, splits: Iterable[str]) -> str:
        ending = ".jsonl" if self.format == "jsonl" else "-00000-of-00001.parquet"
        files = " and ".join(str(folder / f"{split}{ending}") for split in splits)
        return f" Upload {files} to {self.target.label}."

    def adapt(self, rows: list[Row], model: Model) -> bool:
        """Fit a call's arguments to the template, as the service does whatever their form in the file."""

        def fitted(chat: Conversation) -> Conversation:
            return replace(chat, messages=renderable_form(chat, model) or chat.messages)

        for row in rows if model.templates and not model.hosted else ():
            if row.example and not all(chat.plain for chat in row.example.find(Conversation)):
                row.example = row.example.map_sides(fitted)
        return True

    def count_unready(self, rows: list[Row], has_config: bool) -> int:
        return len(rows) * self.is_raw  # target/unsupported judges the others.

    def columns(self, row: Row, part: Row) -> Record:
        return upload_row(part, self.target, self.settings.train_on)

    def token_columns(self, task: Task[Any], available: Collection[str]) -> list[str]:
        return ["input_ids", "labels"] * self.writes_ids
