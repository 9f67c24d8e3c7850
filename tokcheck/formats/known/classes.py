"""These rows hold a text or a pair of texts, with one class, several classes, or a score."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tokcheck.core.example import Example
from tokcheck.core.paths import FieldPath
from tokcheck.core.patterns import regex
from tokcheck.core.row import Cause, RowError
from tokcheck.core.wording import json_type, listed, quoted
from tokcheck.formats.errors import FormatError
from tokcheck.formats.mapping import ColumnPattern
from tokcheck.formats.reading import Names, Reading, as_number, cell, is_blank, replaced
from tokcheck.formats.row_format import View

# A row has one class, a list of classes, a 0 or 1 for every class, or a number.
LabelKind = Literal["one", "several", "flags", "score"]

_WHOLE_NUMBER = regex(r"\s*([+-]?(?:0|[1-9]\d{0,17}))(?:\.0+)?\s*", re.ASCII)
_IN_A_NAME = regex(r"(?<=[^\W\d_])[-_](?=[^\W\d_])")
BETWEEN_LABELS = regex(r"\s*[,;|]\s*")
# What pandas, spreadsheets and SNLI write for a label that is missing. "None" and "NA" may be classes.
_NO_LABEL = ("nan", "NaN", "#N/A", "NULL", "null", "-")
_FLAGS = {"0": False, "1": True, "false": False, "true": True}
_UNLABELLED = "Label the row, or remove it. A test set often has -1 in place of its labels."


class WithLabels(Example):
    """Its labels are names or numbers, as text. They get their ids once every row has been seen."""

    labels: tuple[str, ...]
    label_path: FieldPath


class Labelled(WithLabels):
    texts_to_label: tuple[str, ...]
    kind: LabelKind
    score: float | None = None

    form = "classification"

    def content(self) -> object:
        return self.exchange()

    def exchange(self) -> tuple[object, object]:
        return self.texts_to_label, (sorted(set(map(folded_label, self.labels))), self.score)

    def requests(self) -> list[str]:
        return [" ".join(self.texts_to_label)]

    def notes(self) -> list[tuple[str, str]]:
        if self.kind == "score":
            return [("Score", f"{self.score:g}")]
        return [("Label" if self.kind == "one" else "Labels", listed(self.labels, 50) or "none")]


@dataclass(frozen=True)
class KnownClasses:
    """This is what the file or the model says of the classes, before the rows are read."""

    # The names that the file stores with the column, to which its numbers point.
    stored: Names = ()
    # The names of the outputs of the model's head.
    head: Names = ()
    # Nearly all of the first rows have a number, so a word among them is a note or an error of a formula.
    are_numbers: bool = False

    def name(self, label: str) -> str:
        """Give the stored name of a number, or else the label itself."""
        is_index = self.stored and (number := label_number(label)) is not None and number >= 0
        return self.stored[int(label)] if is_index and int(label) < len(self.stored) else label

    def error(self, label: str, path: FieldPath) -> RowError | None:
        """Give the error for a label that is no class's."""
        number = label_number(label)
        if (number is None and not self.are_numbers) or label in self.stored or label in self.head:
            return None
        if number is None:
            message = f"The label is {quoted(label)}, but the other labels are whole numbers"
            hint = "Correct the label. If it is a class, add --ignore class/invalid-label."
            return RowError(Cause.BAD_LABEL, message, path, hint=hint)
        if number < 0:
            hint = f"{_UNLABELLED} If {number} is a class, add --ignore class/invalid-label."
            return RowError(
                Cause.BAD_LABEL, f"The label is {number}, but class numbers start at 0", path, hint=hint
            )
        whose, known = ("the file", self.stored) if self.stored else ("the model", self.head)
        if not known or number < len(known):
            return None
        message = f"The label is {number}, but {whose} has the classes 0 to {len(known) - 1}"
        hint = (
            "Correct the label. To train a classifier with different classes, give its base model as --model."
        )
        return RowError(Cause.BAD_LABEL, message, path, hint=None if self.stored else hint)


@dataclass(frozen=True)
class LabelColumns(Reading):
    """This is a reading of rows that have labels."""

    known: KnownClasses


@dataclass(frozen=True)
class ClassColumns(LabelColumns):
    texts: tuple[ColumnPattern, ...]
    # One column, or one for each class.
    labels: tuple[ColumnPattern, ...]
    kind: LabelKind

    task = "classification"

    @property
    def name(self) -> str:
        beside = {"one": "a label", "score": "a score"}.get(self.kind, "several labels")
        return f"{'a pair' if len(self.texts) > 1 else 'text'} with {beside}"

    @property
    def patterns(self) -> Sequence[ColumnPattern]:
        return *self.texts, *self.labels

    def build(self, view: View) -> Labelled:
        passages = [each.passage(view) for each in self.texts]
        path, value = cell(view, self.labels[0])
        score, labels = None, []
        if len(self.labels) > 1:
            labels = [each.columns[0] for each in self.labels if _flag(*cell(view, each))]
        elif self.kind == "score":
            score = _score(path, value)
        else:
            labels = self._labels(path, value)
            view.errors += [*filter(None, (self.known.error(each, path) for each in labels))][:1]
            labels = list(map(self.known.name, labels))
        view.keys, view.converted = replaced(view, self.patterns), True
        fields = [field for each in passages for field in each.fields_as("text")]
        names = tuple(dict.fromkeys(labels))
        return Labelled(fields, names, path, tuple(each.text for each in passages), self.kind, score)

    def _labels(self, path: FieldPath, value: Any) -> list[str]:
        if self.kind == "one":
            return [require_label(path, value[0] if isinstance(value, list) and len(value) == 1 else value)]
        if self.kind == "flags":
            if not isinstance(value, list):
                raise _bad_label(path, f"The labels are {json_type(value)}, but the other rows have a list")
            return [str(at) for at, each in enumerate(value) if _flag((*path, at), each)]
        if isinstance(value, str) and value.strip():
            value = BETWEEN_LABELS.split(value.strip())
        return [require_label(path, each) for each in (value if isinstance(value, list) else [value])]


def label_text(value: Any) -> str:
    """Spell a label, so that 1, 1.0 and a table's "1" are one class."""
    if isinstance(value, bool):
        return str(value).lower()
    whole = _WHOLE_NUMBER.fullmatch(text := str(value))
    return str(int(whole[1])) if whole else text


def label_number(label: str) -> int | None:
    return (
        int(label) if label[-1:].isdigit() and _WHOLE_NUMBER.fullmatch(label) and "." not in label else None
    )


def folded_label(label: str) -> str:
    """Give what labels have in common when they differ only in how they were typed."""
    folded = _IN_A_NAME.sub("", "".join(unicodedata.normalize("NFKC", label).split()).casefold())
    return folded.removesuffix(".") if folded[-2:-1].isalpha() else folded


def require_label(path: FieldPath, value: Any) -> str:
    if is_blank(value) or value in _NO_LABEL:
        raise _bad_label(path, "The label is blank" if is_blank(value) else f"The label is {quoted(value)}")
    if isinstance(value, list | dict):
        raise _bad_label(path, f"Expected one label, but found {json_type(value)}")
    if isinstance(value, float) and not value.is_integer():
        raise _bad_label(path, f"The label is {value}, but the other labels are classes")
    return label_text(value)


def _flag(path: FieldPath, value: Any) -> bool:
    if (flag := _FLAGS.get(require_label(path, value).strip().lower())) is None:
        raise _bad_label(path, f"The label is {quoted(str(value))}, but must be 0 or 1")
    return flag


def _score(path: FieldPath, value: Any) -> float:
    if (score := as_number(value)) is None:
        raise _bad_label(path, "The score is blank" if is_blank(value) else "The score is not a number")
    return score


def _bad_label(path: FieldPath, message: str) -> FormatError:
    return FormatError(RowError(Cause.BAD_LABEL, message, path))
