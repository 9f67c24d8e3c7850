"""These rows hold texts that an embedding model is to place near each other, or far apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tokcheck.core.example import Document, Example, Field
from tokcheck.core.paths import FieldPath
from tokcheck.core.row import Cause, RowError
from tokcheck.formats.errors import FormatError, require_text, wrong_type
from tokcheck.formats.mapping import ColumnPattern
from tokcheck.formats.reading import Reading, as_number, cell, replaced
from tokcheck.formats.row_format import View


class Related(Example):
    """An anchor has positives and perhaps negatives, or one other text and a score."""

    anchor: Document
    positives: tuple[Document, ...]
    negatives: tuple[Document, ...]
    score: float | None = None
    # How many negatives a row of the output has. A row with more, or with several positives, becomes several.
    negatives_in_a_row: int = 0

    form = "embedding"

    @property
    def sides(self) -> tuple[Document, ...]:
        return self.anchor, *self.positives, *self.negatives

    def content(self) -> object:
        return [side.text for side in self.sides], len(self.positives), self.score

    def notes(self) -> list[tuple[str, str]]:
        return [] if self.score is None else [("Score", f"{self.score:g}")]


@dataclass(frozen=True)
class RelatedColumns(Reading):
    anchor: ColumnPattern
    positive: ColumnPattern
    negatives: tuple[ColumnPattern, ...] = ()
    score: ColumnPattern | None = None
    # Some column holds a list of texts.
    has_lists: bool = False
    # Sentence Transformers would find its own columns in these rows, and no others.
    is_native: bool = False

    task = "embedding"

    @property
    def negatives_in_a_row(self) -> int:
        return min(1, len(self.negatives)) if self.has_lists else len(self.negatives)

    @property
    def name(self) -> str:
        if self.score:
            return "a pair with a score"
        number = self.negatives_in_a_row
        return "anchor/positive" + ("/negative" * number if number < 2 else f"/{number} negatives")

    @property
    def patterns(self) -> Sequence[ColumnPattern]:
        return self.anchor, self.positive, *self.negatives, *filter(None, [self.score])

    def build(self, view: View) -> Related:
        anchor, positives = _document(view, self.anchor), self._documents(view, self.positive)
        negatives = tuple(each for column in self.negatives for each in self._documents(view, column))
        for found, what, columns in (
            (positives, "positive", [self.positive]),
            (negatives, "negative", self.negatives),
        ):
            if columns and not found:
                hint = "Add one, or move the row to a file of its own."
                message = f"The row has no {what}, but the other rows have one"
                raise FormatError(RowError(Cause.OTHER_SHAPE, message, cell(view, columns[0])[0], hint=hint))
        score = None
        if self.score:
            path, value = cell(view, self.score)
            if (score := as_number(value)) is None:
                raise wrong_type(path, value, "a number")
        view.keys, view.converted = replaced(view, self.patterns), not self.is_native
        fields = [field for side in (anchor, *positives, *negatives) for field in side.fields]
        return Related(fields, anchor, positives, negatives, score, self.negatives_in_a_row)

    def _documents(self, view: View, column: ColumnPattern) -> tuple[Document, ...]:
        path, value = cell(view, column) if self.has_lists and column.is_bare else ((), "")
        if value is None:
            return ()
        if not isinstance(value, list | dict):
            return (_document(view, column),)
        if len(path) == 1:  # A table's cell is parsed in place, so that fixes can reach inside.
            view.record = view.record | {str(path[0]): value}
        if isinstance(value, dict):
            return (_passage(path, value),)
        return tuple(_passage((*path, at), each) for at, each in enumerate(value))


def _document(view: View, column: ColumnPattern) -> Document:
    passage = column.passage(view)
    return Document(passage.fields_as("text"), passage.text)


def _passage(path: FieldPath, value: Any) -> Document:
    """Read a text, or an object with a text and perhaps a title, as DPR and Tevatron have."""
    if isinstance(value, str):
        return Document([Field(path, "text", value)], value)
    if not isinstance(value, dict):
        raise wrong_type(path, value, "text")
    keys = ("title", "text") if value.get("title") else ("text",)
    fields = [Field((*path, key), "text", require_text(value, key, path)) for key in keys]
    return Document(fields, " ".join(field.text for field in fields))
