"""A task whose rows are a table settles, from a file's first rows, how all of that file is to be read."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

from tokcheck.core.example import Example, Record
from tokcheck.core.keys import find_key, spelling
from tokcheck.core.paths import FieldPath
from tokcheck.core.patterns import regex
from tokcheck.core.row import Cause, RowError
from tokcheck.core.wording import joining, listed, quoted
from tokcheck.formats.errors import FormatError
from tokcheck.formats.mapping import ColumnMapping, ColumnPattern
from tokcheck.formats.row_format import FormatOptions, RowFormat, View
from tokcheck.io.embedded import parse_structure

Names = tuple[str, ...]
# What a model was made for. A scorer's head gives one number, and a classifier's one for each class.
ModelRole = Literal["generator", "encoder", "embedder", "scorer", "classifier", "tagger"]

_IDENTIFIER = regex(
    r"(?i:(?:\A|[\W_])(?:id|ids|idx|index|uid|uuid|guid|key)|\A(?:unnamed.*|qid\d?)?)\Z|[a-z]I[Dd]\Z"
)
_ABOUT_THE_ROW = """source sourcepath sourcerow length split category topic domain type lang language meta
metadata model dataset url license timestamp createdat date""".split()
CHOICE = regex(r"(?:choice|ending|option|sol|answer)[0-9a-e]")
_PART_OF_INPUT = regex(
    CHOICE.pattern + "|aspect(?:term)?|context|paragraph|passage|premise|hypothesis|evidence|title|body|text"
    r"|question|answer|sentence\d?|summary|content"
)
_NUMBER = regex(r"\s*[+-]?(?:\d{1,18}(?:[.,]\d*)?|\.\d+)(?:[eE][+-]?\d{1,2})?\s*", re.ASCII)
# More keys than this are data, and not columns.
_MOST_COLUMNS = 2000


@dataclass(frozen=True)
class Reading:
    """A reading has one file's columns, and builds an example from each of its rows."""

    task: ClassVar[str]
    # Columns that it does not read, although they look meant for training.
    left_out: Names = field(default=(), kw_only=True)

    @property
    def name(self) -> str:
        """Name the shape of the rows. Files of one task can make one dataset if this is the same."""
        raise NotImplementedError

    @property
    def patterns(self) -> Sequence[ColumnPattern]:
        """List the columns that it reads."""
        raise NotImplementedError

    def build(self, view: View) -> Example:
        """Build an example or raise FormatError, and set the view's keys to the columns that it replaces."""
        raise NotImplementedError

    @cached_property
    def row_format(self) -> RowFormat:
        return RowFormat(self.name, {}, self._build_and_note, "task's own", task=self.task)

    def _build_and_note(self, view: View) -> Example:
        for key in self.left_out[:1]:
            message = f"{listed(map(quoted, self.left_out))} would not be trained on"
            hint = "Choose the columns with --text and --label. To join two columns, write --text '{a} {b}'."
            view.errors.append(RowError(Cause.COMPETING, message, (key,), hint=hint))
        return self.build(view)


class Doubt(NamedTuple):
    """A doubt says that another task fits the columns too, and which flags choose between the two."""

    message: str
    hint: str


class Inferred(NamedTuple):
    """This is a task's claim to a file. With only a doubt, the file is read as if it made none."""

    reading: Reading | None
    doubt: Doubt | None = None


@dataclass(frozen=True)
class FileSample:
    """A sample has all that a task may go by when it decides whether, and how, to read a file."""

    records: Sequence[Record]
    mapping: ColumnMapping
    options: FormatOptions
    model: ModelRole | None = None
    # The names of the outputs of the model's head.
    head: Names = ()
    # The names of the classes that the file stores with its columns.
    classes: Mapping[str, Names] = field(default_factory=dict)
    # The flags ask for this task.
    is_named: bool = False
    # The row format of supervised fine-tuning that most rows fit.
    usual: RowFormat | None = None

    @cached_property
    def keys(self) -> list[str]:
        """List the columns that most rows have, and that are not null in all of them."""
        having: dict[str, int] = {}
        filled = set()
        for record in self.records:
            for key, value in list(record.items())[:_MOST_COLUMNS]:
                having[key] = having.get(key, 0) + 1
                if value is not None:
                    filled.add(key)
        return [key for key, rows in having.items() if key in filled and 2 * rows >= len(self.records)]

    @property
    def is_for_an_encoder(self) -> bool:
        """Tell whether the model is one that writes no text."""
        return self.model not in (None, "generator")

    def find(self, *groups: Names) -> Names:
        return find_columns(self.keys, *groups)

    def others(self, taken: Iterable[str]) -> list[str]:
        """List the remaining columns, but for those that only identify or describe a row."""
        left_out = set(taken)
        return [key for key in self.keys if key not in left_out and not is_about_the_row(key)]

    def values(self, column: ColumnPattern | str) -> list[Any]:
        """List a column's values that are not null or blank, with the lists that cells hold parsed."""
        pattern = ColumnPattern.of(column) if isinstance(column, str) else column
        found = (cell(View(record, {}, self.options, []), pattern)[1] for record in self.records)
        return [value for value in found if not is_blank(value)]

    def named(self, pattern: ColumnPattern) -> list[ColumnPattern]:
        """Give the columns that a flag names, with commas between. Raises FormatError for an unknown one."""
        every = dict.fromkeys(key for record in self.records for key in record)
        patterns = [pattern] if pattern.roots(every) or not pattern.is_bare else pattern.listed
        for each in patterns:
            if each.is_bare and not each.roots(every):
                each.locate(View(every, {}, self.options, []), each.columns[0])
        return patterns

    def unfit(self, lacking: str, hint: str) -> FormatError:
        """Make the error for a file that lacks what the task needs."""
        message = f"Cannot find a column that holds {lacking}; the keys are {listed(map(quoted, self.keys))}"
        return FormatError(RowError(Cause.UNKNOWN_SHAPE, message, hint=hint))


def find_columns(keys: Iterable[str], *groups: Names) -> Names:
    """Find a key for each group, by the first of its names that has one. Give none unless all have one."""
    free = {spelling(key): key for key in reversed(list(keys))}
    found = []
    for names in groups:
        name = next((each for each in map(spelling, names) if each in free), None)
        if name is None:
            return ()
        found.append(free.pop(name))
    return tuple(found)


def is_about_the_row(key: str) -> bool:
    return spelling(key) in _ABOUT_THE_ROW or is_identifier(key)


def is_identifier(key: str) -> bool:
    return _IDENTIFIER.search(key[:100]) is not None


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def mostly(values: Sequence[Any], test: Any) -> bool:
    """Tell whether over half of the values pass a test. A few faulty rows must not decide for a file."""
    return 2 * sum(map(bool, map(test, values))) > len(values)


def cell(view: View, column: ColumnPattern) -> tuple[FieldPath, Any]:
    """Give a column's path and value, which is None if the row lacks it. A table's cell may hold a list."""
    try:
        path, value = column.locate(view, column.columns[0])
    except FormatError:
        return (column.columns[0],), None
    is_cell = view.options.has_cells and isinstance(value, str)
    return path, parsed[0] if is_cell and (parsed := parse_structure(value)) else value


def replaced(view: View, patterns: Iterable[ColumnPattern]) -> dict[str, str]:
    """Give a view's keys for the columns that are read whole. One that is read in part travels along."""
    whole = (each for each in patterns if each.is_bare)
    keys = (find_key(view.record, each.columns[0]) for each in whole)
    return {key: key for key in keys if key is not None}


def flag_for(flag: str, *columns: str) -> str:
    """Write a flag that maps one column, or joins several."""
    return f"{flag} {shlex.quote(columns[0])}" if len(columns) == 1 else joining(flag, columns)


def text_columns(sample: FileSample) -> list[str]:
    """List the columns that hold text, whatever their names."""

    def is_text(value: Any) -> bool:
        return isinstance(value, str) and as_number(value) is None

    return [key for key in sample.others(()) if mostly(sample.values(key), is_text)]


def recurs(sample: FileSample, key: str) -> bool:
    """Tell whether a column has so few different values that it sorts the rows, and is no text of theirs."""
    values = sample.values(key)
    return 4 * len(set(map(str, values))) <= len(values) and mostly(
        values, lambda each: len(str(each).split()) < 4
    )


def left_out(sample: FileSample, read: Iterable[ColumnPattern]) -> Names:
    """List the columns of text that a reading does not use, although they look like part of the input."""
    taken = {key for each in read for key in each.roots(dict.fromkeys(sample.keys))}
    return tuple(
        key for key in text_columns(sample) if key not in taken and _PART_OF_INPUT.fullmatch(spelling(key))
    )


def as_number(value: Any) -> float | None:
    """Read a finite number, which in a table is text and may have a decimal comma."""
    if isinstance(value, str):
        return float(value.replace(",", ".")) if _NUMBER.fullmatch(value) else None
    return float(value) if type(value) in (int, float) and abs(value) < 1e300 else None
