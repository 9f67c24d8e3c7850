"""A tally counts rows and their tokens."""

from collections.abc import Iterable
from typing import NamedTuple

from tokcheck.core.row import Row


class Tally(NamedTuple):
    # The rows that have tokens.
    rows: int = 0
    tokens: int = 0
    supervised: int = 0


def tally_row(row: Row) -> Tally:
    """Count one row, with every sequence that it has."""
    tokens = sum([len(each.ids) + (0 if each.target is None else len(each.target)) for each in row.sequences])
    return Tally(int(bool(row.sequences)), tokens, sum([each.supervised for each in row.sequences]))


def sum_tallies(tallies: Iterable[Tally]) -> Tally:
    return Tally(*map(sum, zip(*tallies, strict=True)))
