"""Read the split that a row names for itself, in a column such as "split"."""

from collections.abc import Iterator
from typing import Any

from tokcheck.read.shapes.shape import spelling
from tokcheck.read.split_names import SPLITS, split_name

_COLUMNS = frozenset(
    ("split", "splitname", "datasplit", "datasetsplit", "set", "subset", "partition", "fold")
)
_HOLDERS = frozenset(("meta", "metadata", "info", "extrainfo"))
_LONGEST_NAME = 40


def split_of_row(record: dict[str, Any]) -> int:
    """Give the position in SPLITS of the split that the row names, which is 0 if it names none."""
    for value in _candidates(record):
        if (name := split_name(value[:_LONGEST_NAME])) and not name.rest:
            return SPLITS.index(name.split)
    return 0


def _candidates(record: dict[str, Any]) -> Iterator[str]:
    for key, value in record.items():
        if type(value) is str and spelling(key) in _COLUMNS:
            yield value
        elif type(value) is dict and spelling(key) in _HOLDERS:
            yield from _candidates(value)
