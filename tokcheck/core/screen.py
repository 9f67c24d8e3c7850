"""Search a whole chunk's text in one pass, so that rules look closely only at what was hit."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import re2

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
