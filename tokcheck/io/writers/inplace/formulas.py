"""Tell when edits would turn a cell of a CSV or TSV file into something that a spreadsheet runs."""

from collections.abc import Sequence
from typing import Any

from tokcheck.core.edit import Edit, Splice, apply_edits
from tokcheck.io.readers.delimited import Delimited
from tokcheck.io.source import Reader

FORMULA_HINT = "It is not fixed here, since a spreadsheet would read the fixed cell as a formula."

# A spreadsheet runs a cell that begins with one of these as a formula.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def is_table(reader: Reader) -> bool:
    return isinstance(reader, Delimited)


def begins_cell(edit: Edit) -> bool:
    """Tell whether the edit reaches the first character of a cell."""
    return len(edit.path) == 1 and (not isinstance(edit, Splice) or edit.start == 0)


def makes_formula(record: dict[str, Any], edits: Sequence[Edit]) -> bool:
    """Tell whether the edits would give a cell a new first character that begins a formula."""
    cells, _ = apply_edits(record, (("", edit) for edit in edits if len(edit.path) == 1))
    return any(
        isinstance(new, str) and new.startswith(FORMULA_STARTS) and new[0] != str(record.get(key))[:1]
        for key, new in cells.items()
    )
