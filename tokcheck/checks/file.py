"""The file/* rules check bytes and records, and what `datasets` will make of them."""

from collections.abc import Iterator

from tokcheck.batch.rows import Batch
from tokcheck.checks.support.facts import DatasetFacts, FileFacts
from tokcheck.checks.support.json_loader import altered_values, mixed_types
from tokcheck.checks.support.samples import prose, rows
from tokcheck.checks.support.stages import all_files, examples, files
from tokcheck.checks.support.violations import is_trained
from tokcheck.core.finding import Severity
from tokcheck.core.row import Cause
from tokcheck.core.rule import Sample, Violation
from tokcheck.core.wording import count, quoted
from tokcheck.io.readers.detect import DOWNLOAD_AGAIN
from tokcheck.io.readers.table import TableReader

_OWLS = '{"text": "Owls hunt at night."}'
_SHEET_HINT = (
    "Read the sheet with --split NAME. If its columns are not recognized, add --prompt COLUMN --answer "
    "COLUMN. If it is not training data, move it to another workbook."
)
_BAD_BYTES_HINT = (
    "If the whole file is in another encoding, such as cp1252 or mac-roman, convert it with `tokcheck fix "
    "--encoding cp1252`. Otherwise correct this byte: it makes the whole file fail to load."
)


@examples.rule(
    "file/invalid-json",
    "error",
    hint="Repair or remove the row: one bad row makes the whole file fail to load.",
    failing=Sample('{"text": "Owls hunt at night.",}'),
    passing=Sample(_OWLS),
    blocking=True,
)
def invalid_json(batch: Batch) -> Iterator[Violation]:
    """A row is not valid JSON.

    The finding names the column and the likely cause. NaN, Infinity and integers over 64 bits count
    as invalid, because `datasets` refuses them. Blank lines are fine.
    """
    return batch.errors(Cause.BAD_JSON)


@examples.rule(
    "file/invalid-csv",
    "error",
    hint="Repair the row: put quotes around a cell that contains the delimiter, a quote or a line break.",
    failing=Sample("prompt,completion\nName an owl., The barn owl, for one."),
    passing=Sample('prompt,completion\nName an owl.," The barn owl, for one."'),
    blocking=True,
)
def invalid_csv(batch: Batch) -> Iterator[Violation]:
    """A row of a CSV or TSV file cannot be split into the header's columns.

    The row has too many cells, has a quote that is never closed, or is cut off. Other readers shift its
    cells into the wrong columns, or swallow the rows after it.
    """
    return batch.errors(Cause.BAD_CSV)


@examples.rule(
    "file/unsaved-formula",
    "error",
    hint="Open the workbook in Excel and save it. In LibreOffice, press Ctrl+Shift+F9 before saving.",
    failing=Sample("text\n=UPPER(C1)", sheet="as written"),
    passing=Sample("text,length\nOwls hunt.,=LEN(A2)", sheet="as written"),
    blocking=True,
)
def unsaved_formula(batch: Batch) -> Iterator[Violation]:
    """A training cell has a formula with no saved value.

    A script that writes a workbook does not calculate it, so other readers see a blank or a 0 where
    Excel would show the result. In a column that is not trained on, such a cell is read as blank.
    """
    return batch.errors(Cause.UNSAVED_FORMULA)


@examples.rule(
    "file/hidden-row",
    "warning",
    hint="Delete the rows that are not meant for training. Unhide the others, or clear the filter.",
    failing=Sample("text\nOwls hunt.\nBats hunt.", sheet="with its last row hidden"),
    passing=Sample("text\nOwls hunt.\nBats hunt.", sheet="as written"),
    once="always",
)
def hidden_row(batch: Batch) -> Iterator[Violation]:
    """A row of a sheet is hidden, or filtered out.

    A hidden row is read like any other, so the model is trained on a row that nobody sees in the workbook.
    """
    return batch.errors(Cause.HIDDEN_ROW)


@files.rule(
    "file/unreadable",
    "error",
    hint=DOWNLOAD_AGAIN,
    failing=Sample(f"[\n  {_OWLS},"),
    passing=Sample(f"[\n  {_OWLS}\n]"),
    essential=True,
)
def unreadable(file: FileFacts) -> Iterator[Violation]:
    """All or part of a file cannot be read.

    It is cut off, corrupt, missing, or in a format that tokcheck does not read. The rows before a
    damaged spot are still checked, and so are the other files.
    """
    problem = file.source.problem
    if problem and not problem.is_lfs_pointer:
        yield Violation(problem.message, hint=problem.hint)
    if file.damage:
        read = f"Only {count(len(file.rows), 'row')}" if len(file.rows) else "No row"
        yield Violation(f"{read} could be read: {file.damage}")


@examples.rule(
    "file/encoding",
    "warning",
    fix="safe",
    hint="Save the file as UTF-8: `datasets` reads nothing else.",
    failing=Sample(_OWLS.encode("utf-16")),
    passing=Sample(_OWLS.encode("utf-8-sig")),
    blocking=True,
)
def encoding(batch: Batch) -> Iterator[Violation]:
    """The file is not UTF-8.

    `datasets` reads only UTF-8. If a byte-order mark or --encoding names another encoding, tokcheck reads
    the file and gives a warning, and `fix` and `prepare` write UTF-8. Under --from-config the warning
    becomes an error.

    Any other file is read as UTF-8, and its encoding is never guessed. A row with bytes that do not decode
    is an error. A UTF-8 byte-order mark is fine.
    """
    for violation in batch.errors(Cause.BAD_BYTES):
        violation.severity, violation.hint = "error", _BAD_BYTES_HINT
        yield violation
    # In trained text this is text/lone-surrogate. Elsewhere it still stops the loader.
    for violation in batch.errors(Cause.SURROGATE):
        if not is_trained(violation):
            violation.severity = "error"
            violation.hint = (
                "Remove it: UTF-8 cannot store half a character, so the whole file fails to load."
            )
            yield violation


@files.extend(encoding)
def _file_encoding(file: FileFacts) -> Iterator[Violation]:
    codec, table = file.source.stream.encoding.codec, file.source.reader
    if codec != "utf-8":
        message = f"The file is {codec.upper().replace('CP125', 'Windows-125')}"
        yield Violation(message, rewritten=True, severity="error" if file.context.dataset else None)
    if isinstance(table, TableReader) and (error := table.header.error):
        # `prepare` writes a header of its own, so the byte need not cost it the rows.
        severity: Severity = "warning" if file.context.is_rewritten else "error"
        yield Violation(
            error.message, excerpt=error.excerpt, severity=severity, hint=_BAD_BYTES_HINT, cause="header"
        )


@examples.rule(
    "file/duplicate-key",
    "error",
    hint="Remove or rename one of the two.",
    failing=Sample('{"text": "Owls hunt.", "text": "Bats hunt."}'),
    passing=Sample('{"text": "Owls hunt.", "meta": {"text": "Bats hunt."}}'),
)
def duplicate_key(batch: Batch) -> Iterator[Violation]:
    """An object repeats a key, or a header repeats a column that is trained on.

    Python's parser silently keeps the last value, and `datasets` refuses the file.
    """
    return batch.errors(Cause.DUPLICATE_KEY)


@files.extend(duplicate_key)
def _duplicate_column(file: FileFacts) -> Iterator[Violation]:
    table = file.source.reader
    for name in table.header.repeated if isinstance(table, TableReader) else ():
        if name in file.converter.columns:
            message = f"The header has two columns named {quoted(name)}, and only the first is checked"
            yield Violation(message, cause=name)


@files.rule(
    "file/empty",
    "error",
    hint="Export the data again, or leave this file out.",
    failing=Sample(""),
    passing=Sample(_OWLS),
)
def empty(file: FileFacts) -> Iterator[Violation]:
    """The file has no rows.

    An empty file usually means that an export failed, so it must not pass the check.
    """
    if not file.source.problem and not file.damage and not len(file.rows):
        yield Violation("The file has no rows")


@all_files.rule(
    "file/not-read",
    "warning",
    hint=(
        "Give the file's own path on the command line. If it is not training data, move it out of the folder."
    ),
    failing=Sample(_OWLS, beside=("part-00001", '{"text": "Bats hunt too."}')),
    passing=Sample(_OWLS, beside=("README.md", "Notes on owls.")),
)
def not_read(facts: DatasetFacts) -> Iterator[Violation]:
    """A file or sheet contains rows, but was not read.

    In a folder, tokcheck recognizes data files by their extension, so it skips a shard named part-00001 or
    b.jsonl.1. In a workbook, it skips a sheet that is hidden or has no known column names. Those rows are
    neither checked nor prepared, though a trainer that is given the folder may read them.
    """
    for each in facts.unread:
        message = f"It contains rows, but was not read because {each.why}"
        hint = _SHEET_HINT if each.path.endswith("]") else None
        yield Violation(message, file=each.path, hint=hint, cause=each.path)


@files.rule(
    "file/lfs-pointer",
    "error",
    hint="Run `git lfs pull`. In GitHub Actions, set `lfs: true` on the checkout step.",
    failing=Sample(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 52428800"),
    passing=prose("version https://git-lfs.github.com/spec/v1"),
    essential=True,
)
def lfs_pointer(file: FileFacts) -> Iterator[Violation]:
    """The file is a Git LFS pointer.

    The repository was cloned without its large files, so there is no data here to check.
    """
    if file.source.problem and file.source.problem.is_lfs_pointer:
        yield Violation(file.source.problem.message)


@files.rule(
    "file/changed",
    "error",
    hint="Prepare the data again, or copy the folder again from where it was prepared.",
    failing=Sample(_OWLS, prepared="edited"),
    passing=Sample(_OWLS, prepared="as written"),
    essential=True,
)
def changed(file: FileFacts) -> Iterator[Violation]:
    """A prepared folder is no longer what `prepare` wrote.

    The folder's manifest has a hash of each file. If a file was edited, lost or only half copied, you would
    train on rows that were never checked. Changes to rejects.jsonl are allowed.
    """
    prepared = file.source.prepared
    return map(Violation, prepared.changes if prepared and prepared.is_first else ())


@examples.rule(
    "file/row-too-large",
    "error",
    hint="Split the row, or flatten its nesting. If it is really many rows, put each on a line of its own.",
    failing=Sample(f'{{"text": "Deep.", "tree": {"[" * 100}{"]" * 100}}}'),
    passing=Sample('{"text": "Shallow.", "tree": [[[]]]}'),
    blocking=True,
)
def row_too_large(batch: Batch) -> Iterator[Violation]:
    """A row is too large or too deeply nested to check.

    The limits for a row are 32 MB, 100 levels of nesting, and 4 MB of text to tokenize. A row of plain text
    may have 16 MB, because `prepare` can split it. A larger row is not read any further, which keeps time
    and memory bounded.
    """
    return batch.errors(Cause.TOO_LARGE)


@files.rule(
    "file/mixed-types",
    "warning",
    hint=(
        "Give the field the same type in every row, or train on the Arrow dataset that `tokcheck prepare` "
        "writes."
    ),
    failing=rows({"text": "Owls hunt.", "id": 1}, {"text": "Bats hunt.", "id": "2"}),
    passing=rows({"text": "Owls hunt.", "id": 1}, {"text": "Bats hunt.", "id": None}),
    lint_only=True,
    applies="without an upload",
)
def mixed(file: FileFacts) -> Iterator[Violation]:
    """A field has mixed types, so `datasets` fails or changes values.

    `load_dataset` stores such a column as JSON and then decodes its strings too, so "42" becomes 42. It
    also takes the schema from the first 10 MB, and fails on a type or column that first appears later. This
    is an error in a field that is trained on. Unused columns that load unchanged are not reported.
    """
    return mixed_types(file)


@files.rule(
    "file/loader-changes-value",
    "warning",
    hint=(
        "Train on the Arrow dataset that `tokcheck prepare` writes, which keeps each value as it is written."
    ),
    failing=rows({"prompt": "When?", "completion": "2024-03-01"}),
    passing=rows({"prompt": "When?", "completion": " On 2024-03-01."}),
    once="always",
    lint_only=True,
    applies="without an upload",
)
def loader_changes_value(file: FileFacts) -> Iterator[Violation]:
    """`datasets` would alter a value that is trained on.

    A column that contains only dates becomes timestamps. Integers become floats if their column also has
    floats. Floats in tool calls are rounded or misread, so that 0.3 becomes 0.30000000000000004. In Parquet
    and Arrow, tools and arguments gain the keys of other rows as nulls, which tokcheck removes again.
    """
    return altered_values(file)


@examples.extend(loader_changes_value)
def _null_filled(batch: Batch) -> Iterator[Violation]:
    return batch.errors(Cause.NULL_FILLED)
