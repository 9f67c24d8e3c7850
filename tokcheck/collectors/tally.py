"""The token count of the data as it was read, before any cut or fix. Every command gives the same one."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokcheck.core.row import Tokens


class Tally(NamedTuple):
    # The rows that have tokens.
    rows: int = 0
    tokens: int = 0
    supervised: int = 0


def tally_of(tokens: Tokens | None) -> Tally:
    """Of one row. Both sides of a pair count."""
    if tokens is None:
        return Tally()
    _, total, supervised = tally_of(tokens.shorter)
    target = 0 if tokens.target is None else len(tokens.target)
    loss = sum([end - start for start, end in tokens.loss or ()])
    return Tally(1, total + len(tokens.ids) + target, supervised + loss + target)


def added(tallies: Iterable[Tally]) -> Tally:
    return Tally(*map(sum, zip(*tallies, strict=True)))


def tally_of_facts(rows: NDArray[np.void]) -> Tally:
    """Of a file's ROW_FACTS."""
    tokens, supervised = (int(rows[name].sum(dtype=np.int64)) for name in ("tokens", "supervised"))
    return Tally(int((rows["length"] >= 0).sum()), tokens, supervised)
