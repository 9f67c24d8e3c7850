"""Work out what batching does to rows of given lengths: the padding, and the sequences after packing."""

from bisect import bisect_left, insort
from collections import Counter

import numpy as np
from numpy.typing import NDArray


def padded_sum(lengths: NDArray[np.int32], batch_size: int) -> float:
    """Give the expected tokens of an epoch when shuffled rows are padded to the longest of their batch."""
    ordered = np.sort(lengths)[::-1]
    full, rest = divmod(len(ordered), batch_size)
    return full * batch_size * _expected_longest(ordered, batch_size) + rest * _expected_longest(
        ordered, rest
    )


def _expected_longest(descending: NDArray[np.int32], size: int) -> float:
    # The chance that a batch has none of the first k rows, for k = 0, 1, ...
    left = np.arange(len(descending), 0, -1)
    none_yet = np.cumprod(np.concatenate([[1.0], np.maximum(left - size, 0) / left]))
    return float(-np.diff(none_yet) @ descending)


def packed_sequences(lengths: NDArray[np.int32], limit: int) -> int:
    """Count the sequences after packing by best fit, longest first, as TRL does."""
    # How many sequences have each amount of room, and those amounts in order.
    sequences: Counter[int] = Counter()
    rooms: list[int] = []
    total = 0
    # Rows of one length are placed together, for speed.
    distinct, counts = np.unique(np.minimum(lengths[lengths > 0], limit), return_counts=True)
    for length, rows in zip(distinct[::-1].tolist(), counts[::-1].tolist(), strict=True):
        while rows:
            at = bisect_left(rooms, length)
            room = rooms[at] if at < len(rooms) else limit
            # A sequence that takes a row is the best fit for the next one too, until it is full.
            each = min(room // length, rows)
            used = rows // each
            if room == limit:
                total += used
            else:
                used = min(used, sequences[room])
                sequences[room] -= used
                if not sequences[room]:
                    del rooms[at]
            if not sequences[left := room - each * length]:
                insort(rooms, left)
            sequences[left] += used
            rows -= used * each
    return total
