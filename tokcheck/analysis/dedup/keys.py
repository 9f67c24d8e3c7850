"""These records hold the hashes by which rows are compared with each other.

A row that shares none with another row has no part in any dataset/* finding. So the rules give the same
findings on any subset that holds every row which does share one, and a cluster sends only those.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokcheck.analysis.dedup.questions import TURNS
from tokcheck.analysis.dedup.similarity import BINS, band_keys

ROW_KEYS = np.dtype(
    [
        # In its chunk or file, from 0.
        ("row", np.uint32),
        # Of the trained content. All zero for a row that takes no part in the search for duplicates.
        ("digest", np.uint64, 2),
        # Of all that comes before the last answer, and of the user's words alone. Zero when there is none.
        ("prompt", np.uint64),
        ("question", np.uint64),
    ]
)


class Keys(NamedTuple):
    """Keys are the exact hashes of rows, and of their single turns."""

    rows: NDArray[np.void]
    # Collected only for --eval. Their `row` is an index into `rows`.
    turns: NDArray[np.void]

    def only(self, kept: NDArray[np.bool_]) -> "Keys":
        turns = self.turns[kept[self.turns["row"]]]
        turns["row"] = (np.cumsum(kept) - 1)[turns["row"]]
        return Keys(self.rows[kept], turns)


class Hashes(NamedTuple):
    """These are the keys and MinHash signatures of one chunk, or of several in a row."""

    keys: Keys
    # One for each of `keys.rows`, or none where no rule needs them: see similarity.py.
    signatures: NDArray[np.uint8]

    def only(self, kept: NDArray[np.bool_]) -> "Hashes":
        signatures = self.signatures[kept] if len(self.signatures) else self.signatures
        return Hashes(self.keys.only(kept), signatures)

    def every_key(self) -> Iterator[tuple[NDArray[np.uint64], NDArray[np.uint32]]]:
        """Yield the keys that are not zero, with their rows. A salt keeps different kinds apart."""
        (rows, turns), numbers = self.keys, self.keys.rows["row"]
        kinds = (0, rows["digest"][:, 0]), (1, rows["prompt"]), (2, rows["question"])
        yield turns["digest"] + np.uint64(2), numbers[turns["row"]]
        for salt, keys in kinds:
            yield keys[keys != 0] + np.uint64(salt), numbers[keys != 0]
        for band, keys in band_keys(self.signatures, np.ones(len(self.signatures), bool)):
            yield keys[keys != 0] + np.uint64(band << 40), numbers[keys != 0]


NO_SIGNATURES = np.zeros((0, BINS), np.uint8)


class HashesTotal:
    """A total collects a file's hashes in place, since joining arrays would hold every row twice."""

    def __init__(self) -> None:
        self._rows, self._turns, self._signatures = bytearray(), bytearray(), bytearray()

    def add(self, hashes: Hashes, rows_before: int) -> None:
        rows, turns = (each.copy() for each in hashes.keys)
        rows["row"] += rows_before
        turns["row"] += len(self._rows) // ROW_KEYS.itemsize
        self._rows += rows.tobytes()
        self._turns += turns.tobytes()
        self._signatures += hashes.signatures.tobytes()

    @property
    def hashes(self) -> Hashes:
        keys = Keys(np.frombuffer(self._rows, ROW_KEYS), np.frombuffer(self._turns, TURNS))
        return Hashes(keys, np.frombuffer(self._signatures, np.uint8).reshape(-1, BINS))
