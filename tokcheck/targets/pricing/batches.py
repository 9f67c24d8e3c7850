"""What batching does to rows of given lengths: the padding, and the sequences after packing."""

from bisect import bisect_left, insort
from collections import Counter

import numpy as np
from numpy.typing import NDArray


def padded_sum(lengths: NDArray[np.int32], batch_size: int) -> float:
    """The expected tokens of an epoch when shuffled rows are padded to the longest of their batch."""
    ordered = np.sort(lengths)[::-1]
    full, rest = divmod(len(ordered), batch_size)
    return sum(
        times * size * _expected_longest(ordered, size)
        for times, size in ((full, batch_size), (1, rest))
        if times * size
    )


def _expected_longest(descending: NDArray[np.int32], size: int) -> float:
    # The chance that a batch has none of the first k rows, for k = 0, 1, ...
    left = np.arange(len(descending), 0, -1)
    none_yet = np.cumprod(np.concatenate([[1.0], np.maximum(left - size, 0) / left]))
    return float(-np.diff(none_yet) @ descending)


def packed_sequences(lengths: NDArray[np.int32], limit: int) -> int:
    """By best fit, longest first, as TRL packs. Rows of one length are placed together, for speed."""
    # How many sequences have each amount of room, and those amounts in order.
    sequences: Counter[int] = Counter()
    rooms: list[int] = []
    total = 0

    def add(room: int, number: int) -> None:
        if number and room:
            if not sequences[room]:
                insort(rooms, room)
            sequences[room] += number

    distinct, counts = np.unique(np.minimum(lengths[lengths > 0], limit), return_counts=True)
    for length, rows in zip(distinct[::-1].tolist(), counts[::-1].tolist(), strict=True):
        while rows:
            at = bisect_left(rooms, length)
            is_new = at == len(rooms)
            room = limit if is_new else rooms[at]
            # A sequence that takes a row is the best fit for the next one too, until it is full.
            each = min(room // length, rows)
            used = rows // each if is_new else min(rows // each, sequences[room])
            if is_new:
                total += used
            else:
                sequences[room] -= used
                if not sequences[room]:
                    del rooms[at]
            add(room - each * length, used)
            rows -= used * each
    return total
