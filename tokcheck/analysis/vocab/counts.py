"""Counts say how often each id occurs, in an array that ends at the last id in use."""

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]


def added(counts: Counts, more: Counts) -> Counts:
    """Add two counts, which may differ in length."""
    size = max(len(counts), len(more))
    return np.pad(counts, (0, size - len(counts))) + np.pad(more, (0, size - len(more)))


def count_id(id: int | None, counts: Counts) -> int:
    return 0 if id is None or id >= len(counts) else int(counts[id])
