"""file/*: bytes, JSON, and what `datasets` will make of the file."""

from collections.abc import Iterator

from tokcheck.checks.loading import altered_values, mixed_types
from tokcheck.checks.stages import examples, files, prose, rows
from tokcheck.checks.subjects import Batch, FileFacts
from tokcheck.checks.text import is_trained
from tokcheck.core.finding import Excerpt
from tokcheck.core.row import Cause
from tokcheck.core.rule import Hit, Sample
from tokcheck.core.wording import count

_OWLS = '{"text": "Owls hunt at night."}'


@examples.rule(
    "file/invalid-json",
    "error",
    hint="Repair or remove the line: one bad line makes the whole file fail to load.",
    failing=Sample('{"text": "Owls hunt at night.",}'),
    passing=Sample(_OWLS),
    blocking=True,
)
def invalid_json(batch: Batch) -> Iterator[Hit]:
    """A line is not valid JSON.

    The finding names the column and the likely cause. NaN, Infinity and integers over 64 bits count
    as invalid, because `datasets` refuses them. Blank lines are fine.
    """
    return batch.faults(Cause.BAD_JSON)


@files.rule(
    "file/unreadable",
    "error",
    hint="Convert it to JSON Lines, one object on each line. For a JSON array: jq -c '.[]' FILE.",
    failing=Sample(f"[\n  {_OWLS}\n]"),
    passing=Sample(_OWLS),
    blocking=True,
)
def unreadable(file: FileFacts) -> Iterator[Hit]:
    """The file cannot be read as JSON Lines.

    It is in another format, or its compression is damaged. It gets this one finding, and not one
    for each line. The rows before a damaged spot are still checked.
    """
    if file.source.kind == "other":
        yield Hit(f"The file is {file.source.looks_like}, not JSON Lines")
    if file.damage:
        message = f"Only {count(len(file.rows), 'row')} could be read: {file.damage}"
        yield Hit(message, hint="Download or compress the file again.")


@examples.rule(
    "file/encoding",
    "warning",
    fix="safe",
    hint="Save the file as UTF-8: `datasets` reads nothing else.",
    failing=Sample(_OWLS.encode("utf-16")),
    passing=Sample(_OWLS.encode("utf-8-sig")),
    blocking=True,
)
def encoding(batch: Batch) -> Iterator[Hit]:
    """The file is not UTF-8.

    UTF-16, UTF-32 and legacy code pages get a warning and are still read. `prepare` writes UTF-8,
    which is a safe fix unless the code page had to be guessed. A row with bytes that do not decode
    is an error. A UTF-8 byte-order mark is fine.
    """
    for hit in batch.faults(Cause.BAD_BYTES):
        hit.severity = "error"
        hit.hint = "Write the row again as UTF-8: one such byte makes the whole file fail to load."
        yield hit
    # In trained text this is text/lone-surrogate. Elsewhere it still stops the loader.
    for hit in batch.faults(Cause.SURROGATE):
        if not is_trained(hit):
            hit.severity = "error"
            hit.hint = "Remove it: UTF-8 cannot hold half a pair, so the whole file fails to load."
            yield hit


@files.extend(encoding)
def _file_encoding(file: FileFacts) -> Iterator[Hit]:
    found = file.source.encoding
    if found.codec != "utf-8":
        name = found.codec.upper().replace("CP125", "Windows-125")
        if found.certain:
            yield Hit(f"The file is {name}", rewritten=True)
        else:
            yield Hit(
                f"The file is not UTF-8, and was read as {name}, which is a guess",
                excerpt=Excerpt("", "", found.sample),
            )


@examples.rule(
    "file/duplicate-key",
    "error",
    hint="Keep one of them.",
    failing=Sample('{"text": "Owls hunt.", "text": "Bats hunt."}'),
    passing=Sample('{"text": "Owls hunt.", "meta": {"text": "Bats hunt."}}'),
)
def duplicate_key(batch: Batch) -> Iterator[Hit]:
    """An object repeats a key.

    Python's parser silently keeps the last value, and `datasets` refuses the file.
    """
    return batch.faults(Cause.DUPLICATE_KEY)


@files.rule(
    "file/empty",
    "error",
    hint="Check the step that wrote the file.",
    failing=Sample(""),
    passing=Sample(_OWLS),
)
def empty(file: FileFacts) -> Iterator[Hit]:
    """The file has no rows.

    A gate that passed an empty file would hide a failed export.
    """
    if file.source.kind == "jsonl" and not file.damage and not len(file.rows):
        yield Hit("The file has no rows")


@files.rule(
    "file/lfs-pointer",
    "error",
    hint="Run `git lfs pull`. In GitHub Actions, set `lfs: true` on the checkout step.",
    failing=Sample(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 52428800"),
    passing=prose("version https://git-lfs.github.com/spec/v1"),
    blocking=True,
)
def lfs_pointer(file: FileFacts) -> Iterator[Hit]:
    """The file is a Git LFS pointer.

    The repository was cloned without its large files, so there is no data here to check.
    """
    if file.source.kind == "lfs-pointer":
        yield Hit("The file is a Git LFS pointer, and the data was not fetched")


@examples.rule(
    "file/row-too-large",
    "error",
    hint="Check that each row is on a line of its own, and split or flatten this one.",
    failing=Sample(f'{{"text": "Deep.", "tree": {"[" * 100}{"]" * 100}}}'),
    passing=Sample('{"text": "Shallow.", "tree": [[[]]]}'),
    blocking=True,
)
def row_too_large(batch: Batch) -> Iterator[Hit]:
    """A row is over 32 MB, or is nested more than 100 deep.

    The row is not read any further, which keeps time and memory bounded.
    """
    return batch.faults(Cause.TOO_LARGE)


@files.rule(
    "file/mixed-types",
    "warning",
    hint="Give the path one type, or train on the output of `tokcheck prepare`, which keeps each value.",
    failing=rows({"text": "Owls hunt.", "id": 1}, {"text": "Bats hunt.", "id": "2"}),
    passing=rows({"text": "Owls hunt.", "id": 1}, {"text": "Bats hunt.", "id": None}),
    lint_only=True,
)
def mixed(file: FileFacts) -> Iterator[Hit]:
    """One path holds several types, so `datasets` fails or changes values.

    `load_dataset` stores such a column as JSON and then decodes its strings too, so "42" becomes 42.
    It also fixes the schema from the first 10 MB, and fails on a type or column that comes later.
    This is an error on a path that is trained on. Unused columns that load unchanged are left alone.
    """
    return mixed_types(file)


@files.rule(
    "file/loader-changes-value",
    "warning",
    hint="Train on the output of `tokcheck prepare`, which keeps each value as it is written.",
    failing=rows({"prompt": "When?", "completion": "2024-03-01"}),
    passing=rows({"prompt": "When?", "completion": " On 2024-03-01."}),
    lint_only=True,
)
def loader_changes_value(file: FileFacts) -> Iterator[Hit]:
    """`datasets` would alter a value that is trained on.

    A column that holds only dates becomes timestamps. Integers beside floats become floats. Floats
    in tool calls are rounded or misread, so that 0.3 becomes 0.30000000000000004.
    """
    return altered_values(file)
