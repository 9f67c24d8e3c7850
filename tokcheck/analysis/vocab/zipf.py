"""Measure how token counts are spread."""

import numpy as np
from msgspec import Struct

from tokcheck.analysis.vocab.counts import Counts

# The order that is usual for tokenizers.
_RENYI_ORDER = 2.5


class ZipfFit(Struct, frozen=True):
    """This is the least-squares line of log frequency on log rank, for the tokens in use."""

    r2: float
    slope: float
    # The natural logarithm of the count that the line gives the first rank.
    intercept: float


def ranked(counts: Counts) -> Counts:
    return np.sort(counts[counts > 0])[::-1]


def zipf_fit(counts: Counts) -> ZipfFit | None:
    """Fit Zipf's law, or give None if all tokens are equally frequent, which leaves no variance."""
    used = ranked(counts)
    if not len(used) or used[0] == used[-1]:
        return None
    ranks, frequencies = np.log(np.arange(1, len(used) + 1)), np.log(used)
    x, y = ranks - ranks.mean(), frequencies - frequencies.mean()
    slope = float(x @ y / (x @ x))
    return ZipfFit(slope * float(x @ y / (y @ y)), slope, float(frequencies.mean() - slope * ranks.mean()))


def renyi_efficiency(counts: Counts) -> float | None:
    """Divide the Rényi entropy by that of an even use of the same tokens."""
    used = counts[counts > 0]
    if len(used) < 2:
        return None
    entropy = np.log(((used / used.sum()) ** _RENYI_ORDER).sum()) / (1 - _RENYI_ORDER)
    return float(entropy / np.log(len(used)))
