"""How often each id occurs, as an array."""

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]


def added(counts: Counts, more: Counts) -> Counts:
    """Of two arrays that each end at their last token in use."""
    size = max(len(counts), len(more))
    return np.pad(counts, (0, size - len(counts))) + np.pad(more, (0, size - len(more)))


def count_id(id: int | None, counts: Counts) -> int:
    return 0 if id is None or id >= len(counts) else int(counts[id])
