"""Search a whole chunk's text in one pass, so that rules look closely only at what was hit."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache, reduce
from itertools import accumulate
from typing import Any

import numpy as np
import re2
from numpy.typing import NDArray

from tokcheck.core.example import Field
from tokcheck.core.row import Row


@cache
def linear_pattern(pattern: str) -> Any:
    """An RE2 pattern for UTF-8 bytes. RE2 never backtracks, so no input can make it slow."""
    return re2.compile(pattern.encode())


def utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


class Screen:
    """Fields joined into one buffer with a NUL on each side of each, so `\\x00` matches a field's edge."""

    def __init__(self, rows: Sequence[Row], fields: Sequence[Field]) -> None:
        """`rows[i]` is the row that holds `fields[i]`."""
        self.rows = rows
        self.fields = fields
        pieces = [field.text.encode("utf-8", "surrogatepass") for field in fields]
        self.buffer = b"\x00".join([b"", *pieces, b""])
        self.starts = list(accumulate([len(piece) + 1 for piece in pieces], initial=0))
        self._start_array = np.array(self.starts)
        self._masks: dict[bytes, NDArray[np.bool_]] = {}

    def having(self, *sequences: Sequence[bytes]) -> Iterator[tuple[Row, Field]]:
        """Each field in which one of the sequences begins, once. Several times faster than `matching`.

        A sequence gives the bytes allowed at each position. After a leading ^, those not allowed.
        """
        found = []
        for sequence in sequences:
            size = max(0, len(self.buffer) - len(sequence) + 1)
            shifted = (self._is_one_of(allowed)[at : at + size] for at, allowed in enumerate(sequence))
            found.append(np.flatnonzero(reduce(np.logical_and, shifted)))
        indexes = np.searchsorted(self._start_array, np.concatenate(found), "right") - 1
        counts = np.bincount(indexes)[: len(self.fields)]
        return ((self.rows[index], self.fields[index]) for index in np.flatnonzero(counts).tolist())

    def _is_one_of(self, allowed: bytes) -> NDArray[np.bool_]:
        if allowed.startswith(b"^"):
            return ~self._is_one_of(allowed[1:])
        if allowed not in self._masks:
            data = np.frombuffer(self.buffer, np.uint8)
            self._masks[allowed] = reduce(np.logical_or, (data == byte for byte in allowed))
        return self._masks[allowed]

    def matching(self, pattern: str) -> Iterator[tuple[Row, Field]]:
        """Each field in which the RE2 pattern matches, once."""
        search = linear_pattern(pattern).search
        position = 0
        while position < self.starts[-1] and (match := search(self.buffer, position)):
            index = bisect_right(self.starts, match.start()) - 1
            if index == len(self.fields):
                return
            yield self.rows[index], self.fields[index]
            position = self.starts[index + 1]
