"""Find, on the cluster, the rows that share a hash with another. Only their hashes come to the driver.

Keys are scattered to partitions by their value, so that equal ones meet in one task.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokcheck.analysis.dedup.keys import Hashes
from tokcheck.analysis.dedup.similarity import MULTIPLIER, recurring
from tokcheck.collectors.hashes import RowHashes
from tokcheck.core.rule import Place
from tokcheck.engine.executors import ray_tasks as tasks
from tokcheck.engine.merge import LatePart

# A row has up to 27 keys, so a task holds some 600 MB of them.
ROWS_FOR_A_TASK = 2_000_000

# Keys, and the position of each one's row in the whole run.
Entries = tuple[NDArray[np.uint64], NDArray[np.uint32]]


class Kept(NamedTuple):
    """These hashes of a part of a file are still on the node that made them."""

    reference: Any
    file: int
    rows_before: int
    rows: int


def colliding(parts: Sequence[Kept], checked_files: int, width: int) -> Iterator[LatePart]:
    """Yield the hashes that recur, in input order. Those of held-out files come last, and whole."""
    *starts, rows = accumulate((part.rows for part in parts), initial=0)
    partitions = max(2, -(-rows // ROWS_FOR_A_TASK))
    shipped, scattered = tasks.ship(partitions), []
    for _, group in groupby(zip(starts, parts, strict=True), lambda pair: pair[0] // ROWS_FOR_A_TASK):
        own_starts, own_parts = zip(*group, strict=True)
        references = (part.reference for part in own_parts)
        scattered.append(tasks.submit(scatter, shipped, own_starts, *references, results=partitions))

    collides = np.zeros(rows, bool)
    started = (tasks.submit(recurring_rows, shipped, *shares) for shares in zip(*scattered, strict=True))
    with closing(tasks.in_order(started, width)) as finished:
        for positions, _ in finished:
            collides[positions] = True

    masks = (collides[start : start + part.rows] for start, part in zip(starts, parts, strict=True))
    started = (
        tasks.submit(pick, shipped, part.reference, np.packbits(mask | (part.file >= checked_files)))
        for part, mask in zip(parts, masks, strict=True)
    )
    with closing(tasks.in_order(started, width)) as finished:
        for part, (hashes, _) in zip(parts, finished, strict=True):
            yield LatePart(RowHashes, Place(part.rows_before, 0, part.file), hashes)


def scatter(partitions: int, starts: Sequence[int], *parts: Hashes) -> list[Entries]:
    found = (
        (keys, rows + np.uint32(start))
        for start, hashes in zip(starts, parts, strict=True)
        for keys, rows in hashes.every_key()
    )
    keys, positions = map(np.concatenate, zip(*found, strict=True))
    homes = ((keys * MULTIPLIER >> np.uint64(32)) % np.uint64(partitions)).astype(np.uint16)
    order = np.argsort(homes, kind="stable")
    bounds = np.cumsum(np.bincount(homes, minlength=partitions))[:-1]
    return list(zip(np.split(keys[order], bounds), np.split(positions[order], bounds), strict=True))


def recurring_rows(partitions: int, *shares: Entries) -> NDArray[np.uint32]:
    keys, positions = map(np.concatenate, zip(*shares, strict=True))
    found: NDArray[np.uint32] = np.unique(positions[recurring(keys)])
    return found


def pick(partitions: int, hashes: Hashes, packed: NDArray[np.uint8]) -> Hashes:
    return hashes.only(np.unpackbits(packed).view(bool)[hashes.keys.rows["row"]])
