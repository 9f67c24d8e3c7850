"""Settle a file's row format by majority, and give each row its example."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from tokcheck.core.errors import TokcheckError, nearest
from tokcheck.core.example import Record
from tokcheck.core.row import Cause, Row, RowError
from tokcheck.core.settings.declared import FileSettings
from tokcheck.core.wording import count, listed, quoted
from tokcheck.formats.competitors import competitors, second_columns
from tokcheck.formats.errors import FormatError
from tokcheck.formats.images import MORE_IMAGE_KEYS, find_images
from tokcheck.formats.known.classes import ClassColumns
from tokcheck.formats.known.instructions import ADDITIONS
from tokcheck.formats.known.plain import COMPLETION
from tokcheck.formats.layout import TrainerColumns, format_for
from tokcheck.formats.likely import likely_mappings
from tokcheck.formats.mapping import ColumnMapping
from tokcheck.formats.reading import Doubt, FileSample, Inferred, Reading, flag_for, mostly
from tokcheck.formats.row_format import FormatOptions, RowFormat, View
from tokcheck.tasks.catalogue import ROW_FORMATS
from tokcheck.tasks.classification import likely_flags
from tokcheck.tasks.inference import READERS, infer

_USUAL_NAMES = sorted({names[0] for row_format in ROW_FORMATS for names in row_format.columns.values()})
EVERY_NAME = {
    name
    for row_format in ROW_FORMATS
    for names in (row_format.columns | row_format.optional).values()
    for name in names
}
# More keys than this are data, and not columns.
MAX_KEYS = 2000
_ROWS_TRIED = 20
_HEADLESS_HINT = "Add a header such as question,answer, or map columns by position: --prompt 1 --answer 2."


def _filled(record: Record) -> tuple[str, ...]:
    # Null counts as absent, because exports of merged datasets fill every missing column with it.
    if None not in record.values():
        return tuple(record)[:MAX_KEYS]
    return tuple([key for key, value in record.items() if value is not None][:MAX_KEYS])


def _first_fit(
    record: Record, options: FormatOptions, task: str | None = None, with_nulls: bool = False
) -> tuple[RowFormat, View] | None:
    keys = tuple(record)[:MAX_KEYS] if with_nulls else _filled(record)
    for row_format in ROW_FORMATS:
        if task in (None, row_format.task) and (view := row_format.match(record, keys, options)):
            return row_format, view
    return None


@dataclass(frozen=True)
class Converter:
    """A converter turns the rows of one file into examples."""

    mapping: ColumnMapping
    options: FormatOptions
    # The place of the file's format in ROW_FORMATS, since a row format cannot be sent to a worker.
    index: int | None = None
    # The file's own names for the parts that most of its rows have, and the format's name given those.
    columns: tuple[str, ...] = ()
    name: str | None = None
    has_usual_names: bool = True
    is_headless: bool = False
    layout: TrainerColumns | None = None
    # Columns that the mapping leaves out, although they would otherwise have been part of the prompt.
    left_out: tuple[str, ...] = ()
    # Of a task that reads a file as a whole. It takes the place of a row format.
    reading: Reading | None = None
    doubt: Doubt | None = None
    # The flags name this task, so a row of any other is an error.
    named_task: str | None = None
    # For a file of no known shape: flags that were tried on its first rows, and make examples of them.
    suggestion: str | None = None
    # It is named as a test set, and those are often published without their labels.
    may_lack_labels: bool = False

    @staticmethod
    def settle(
        sample: FileSample,
        task: str | None = None,
        is_headless: bool = False,
        layout: TrainerColumns | None = None,
        infers: bool = True,
        suggests: bool = True,
    ) -> "Converter":
        """Choose the task and the row format from a file's first records.

        Unless it `infers`, the task is the one that is named, or else that of the commonest row format.
        """
        mapping = sample.mapping.settled(sample.records)
        options = replace(sample.options, system=mapping.system_prompt if mapping.system else None)
        if options.reads_images and (found := sample.find(MORE_IMAGE_KEYS)):
            options = replace(options, image_keys=tuple(dict.fromkeys(found + options.image_keys)))
        only = None if task in READERS else task
        usual = Converter._by_rows(sample.records, mapping, options, is_headless, layout, only)
        sample = replace(sample, mapping=mapping, options=options, usual=usual.row_format)
        reading, doubt = infer(sample, task) if infers or task else Inferred(None)
        if reading is None:
            suggestion = None if usual.row_format or not suggests else _working_flags(sample, task)
            return replace(usual, doubt=doubt, named_task=task, suggestion=suggestion)
        keys = dict.fromkeys(sample.keys)
        columns = tuple(dict.fromkeys(key for each in reading.patterns for key in each.roots(keys)))
        name = reading.row_format.name or None
        return Converter(mapping, options, None, columns, name, False, reading=reading, doubt=doubt)

    @staticmethod
    def _by_rows(
        records: Sequence[Record],
        mapping: ColumnMapping,
        options: FormatOptions,
        is_headless: bool,
        layout: TrainerColumns | None,
        task: str | None,
    ) -> "Converter":
        """Choose the row format: the flags', a trainer's, or the commonest of the task's."""
        if mapping.row_format:
            converter = Converter(mapping, options, None, (), mapping.row_format.name, False, is_headless)
            return converter._with_mapped_columns(mapping.row_format, records[0]) if records else converter

        # Rows that lack a trainer's columns are read as usual, and a rule says that it would fail on them.
        if layout and 2 * sum(map(layout.fits, records)) > len(records):
            columns = tuple(name for _, name in layout.parts if any(name in record for record in records))
            options = replace(options, spelling=layout.spelling, only_chat=True)
            return Converter(mapping, options, None, columns, format_for(layout).name, False, layout=layout)

        fits = list(filter(None, (_first_fit(record, options, task) for record in records)))
        if not fits:
            return Converter(mapping, options, is_headless=is_headless)
        votes = Counter(row_format for row_format, _ in fits)
        winner = max(ROW_FORMATS, key=lambda each: votes[each])
        parts = Counter(item for each, view in fits if each is winner for item in view.keys.items())
        usual = dict(item for item, times in parts.items() if 2 * times > votes[winner])
        name = next((name for part, name in winner.variants.items() if part in usual), winner.name)
        columns, index = tuple(dict.fromkeys(key for _, key in parts)), ROW_FORMATS.index(winner)
        return Converter(mapping, options, index, columns, name, winner.has_usual_names(usual))

    def _with_mapped_columns(self, row_format: RowFormat, record: Record) -> "Converter":
        bound = row_format.bind(_filled(record)) or {}
        columns = tuple(dict.fromkeys([*self.mapping.roots(record), *bound.values()]))
        unmapped = _first_fit(record, self.options) if self.mapping.prompt else None
        extras = map(unmapped[1].keys.get, ADDITIONS) if unmapped else ()
        return replace(
            self, columns=columns, left_out=tuple(key for key in extras if key and key not in columns)
        )

    @property
    def row_format(self) -> RowFormat | None:
        if self.reading:
            return self.reading.row_format
        if self.layout:
            return format_for(self.layout)
        return self.mapping.row_format or (None if self.index is None else ROW_FORMATS[self.index])

    @property
    def task(self) -> str | None:
        """Name the task, or give None for a file whose rows do not say."""
        return self.row_format.task if self.row_format else self.named_task

    def convert_rows(self, rows: Iterable[Row]) -> None:
        """Give each parsed row its example, or the row errors that prevent one."""
        expected, is_mapped = self.row_format, bool(self.mapping.patterns) and not self.reading
        options = self.options
        for row in rows:
            row.example, row.tokens, row.sequences, row.images = None, None, (), ()
            if row.record is None:
                continue
            if row.parse_errors and self._lacks_a_value(row):
                continue
            errors: list[RowError] = []
            view = None
            try:
                row_format, view = self._choose(row.record, expected)
                errors = view.errors
                row.example = row_format.build(view)
                if (
                    view.has_media
                    or options.reads_images
                    or not row.record.keys().isdisjoint(options.image_keys)
                ):
                    row.images = find_images(row.example, view)
            except FormatError as error:
                errors.append(error.error)
            else:
                # A cell that was parsed in an earlier round of fixes no longer shows it.
                if view.converted or row.consumed is not None:
                    row.consumed = () if is_mapped else tuple(view.keys.values())
            if view and view.record is not row.record:
                row.revise(view.record)
            row.errors = (*row.parse_errors, *errors)

    def _lacks_a_value(self, row: Row) -> bool:
        """Tell whether a column that is trained on has an unsaved formula, and forget those elsewhere."""
        trained = {*self.columns, *self.mapping.roots(row.record or {})}
        row.errors = row.parse_errors = tuple(
            error
            for error in row.parse_errors
            if error.cause is not Cause.UNSAVED_FORMULA or error.path[0] in trained
        )
        return row.has(Cause.UNSAVED_FORMULA)

    def _choose(self, record: Record, expected: RowFormat | None) -> tuple[RowFormat, View]:
        if self.reading:
            return self.reading.row_format, View(record, {}, self.options, [])
        keys = _filled(record)
        if expected and (view := expected.match(record, keys, self.options)):
            if (len(keys) > len(view.keys) or "system" in view.keys) and not self.layout:
                view.errors += self._competitors(view, keys, expected)
            return expected, view
        if found := _first_fit(record, self.options):
            if not expected and self.named_task not in (None, found[0].task):
                message = f'The row has the shape "{found[0].name}", which is for the task {found[0].task}'
                hint = f"Leave out --task {self.named_task}, or give other data."
                raise FormatError(RowError(Cause.UNKNOWN_SHAPE, message, hint=hint))
            if expected:
                message = f'The row has the shape "{found[0].name}", in a file of "{expected.name}" rows'
                found[1].errors.append(RowError(Cause.OTHER_SHAPE, message))
            return found
        # Nothing fits whole. A format whose columns are there, if only as null, can say what is wrong.
        keys = tuple(record)[:MAX_KEYS]
        for row_format in filter(None, (expected, *ROW_FORMATS * (not self.suggestion))):
            fit = row_format.view if row_format is expected else row_format.match
            if view := fit(record, keys, self.options):
                return row_format, view
        raise FormatError(self._lacking(record, expected))

    def _competitors(self, view: View, keys: tuple[str, ...], row_format: RowFormat) -> list[RowError]:
        mapping = self.mapping
        if not (mapping.prompt or mapping.answer or mapping.text):
            return competitors(view, keys, row_format)
        # The flags have settled their own parts, and the columns that they name are not left out.
        if not second_columns(view, keys, row_format):
            return []
        named = mapping.roots(view.record)
        return second_columns(view, tuple([key for key in keys if key not in named]), row_format)

    def _lacking(self, record: Record, expected: RowFormat | None) -> RowError:
        """Explain why a record fits no row format."""
        keys = listed(map(quoted, record))
        row_format = expected or COMPLETION
        bound = row_format.bind(list(record)[:MAX_KEYS], partly=True) or {}
        usual = row_format.bind(self.columns, partly=True) or {}
        missing = [
            usual.get(part, names[0]) for part, names in row_format.columns.items() if part not in bound
        ]
        if expected and missing and self.options.has_cells and missing[0] not in record:
            message = f"The row ends after {count(len(record), 'cell')}, before {quoted(missing[0])}"
            return RowError(Cause.BAD_CSV, message)
        if self.suggestion:
            keys, bound = listed(map(quoted, _filled(record))), {}
        if "prompt" in bound and "answer" in row_format.columns.keys() - bound.keys():
            message = (
                f"The row has {quoted(bound['prompt'])} but no {quoted(missing[0])}; the keys are {keys}"
            )
            return RowError(Cause.NO_ANSWER, message)
        if expected and missing and record:
            message = f"The row lacks {quoted(missing[0])}, which the other rows have; it has {keys}"
            return RowError(Cause.UNKNOWN_SHAPE, message, hint="Add it, or remove the row.")
        hint = self.suggestion and f"Say what to train on, as in {self.suggestion}."
        if hint and self.may_lack_labels:
            hint = f"If this file is a test set with no labels, leave it out. Otherwise s{hint[1:]}"
        if self.is_headless:
            message = "The table has no header to name its columns"
            is_for_a_task = self.suggestion and ("--task" in self.suggestion or "--label" in self.suggestion)
            return RowError(Cause.UNKNOWN_SHAPE, message, hint=hint if is_for_a_task else _HEADLESS_HINT)
        if not record:
            return RowError(Cause.UNKNOWN_SHAPE, "The row has no keys")
        message = f"Cannot tell what to train on from the columns {keys}"
        for key in list(record)[:50]:
            if (match := nearest(key[:50], _USUAL_NAMES, cutoff=0.85)) and key.lower() not in EVERY_NAME:
                return RowError(
                    Cause.UNKNOWN_SHAPE, f'{message}. Should {quoted(key)} be "{match}"?', hint=hint
                )
        return RowError(Cause.UNKNOWN_SHAPE, message, hint=hint)


def _working_flags(sample: FileSample, task: str | None) -> str | None:
    """Write the likeliest flags with which most of a file's first rows become examples."""
    if not sample.records:
        return None
    reading = None if task else infer(replace(sample, model="encoder"), None).reading
    if isinstance(reading, ClassColumns) and not sample.others(each.columns[0] for each in reading.patterns):
        return "--task classification"
    if not task and sample.is_for_an_encoder and (classifying := likely_flags(sample)):
        return classifying
    for flags in likely_mappings(sample):
        if "text" in flags and _first_fit(sample.records[0], sample.options, with_nulls=True):
            return None  # The answers are missing, and training on the prompts alone would not mend that.
        if "text" in flags and (asked := sample.find(("prompt", "instruction", "question", "problem"))):
            return None if task else f"--task rl {flag_for('--prompt', *asked)}"
        try:
            mapping = ColumnMapping.of(FileSettings(**flags))  # type: ignore[arg-type]
        except TokcheckError:
            continue  # A column's own name has a brace in it.
        rows = [Row(1, 1, b"", record) for record in sample.records[:_ROWS_TRIED]]
        Converter(mapping, sample.options).convert_rows(rows)
        if mostly(rows, lambda row: row.example):
            return " ".join(f"--{name} {shlex.quote(value)}" for name, value in flags.items())
    return None
