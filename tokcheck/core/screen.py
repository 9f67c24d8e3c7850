"""Search a whole chunk's text in one pass, so that rules look closely only at what was hit."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache, reduce
from itertools import accumulate
from operator import and_
from typing import Any, cast

import numpy as np
import re2

from tokcheck.core.example import Field
from tokcheck.core.row import Row

# For `Screen.having`: a space, a control character, or a field's edge.
BLANK = bytes(range(ord(" ") + 1))
_ASCII = bytes(range(128))
_IS_CONTROL = bytes(byte == 127 or (byte < 32 and byte not in b"\t\n\r") for byte in range(256))
_NOT_CONTROL = bytes(byte for byte in range(256) if not _IS_CONTROL[byte])

# For patterns that users wrote: RE2 would print its own complaint beside tokcheck's.
QUIET = re2.Options()
QUIET.log_errors = False


@cache
def linear_pattern(pattern: str) -> Any:
    """Compile an RE2 pattern for UTF-8 bytes. RE2 never backtracks, so no input can make it slow."""
    return re2.compile(pattern.encode())


@cache
def linear_test(pattern: str) -> Callable[[bytes], Any]:
    """Compile a test of whether an RE2 pattern matches. A set does not look where, so it is quicker."""
    patterns = re2.Set.SearchSet(QUIET)
    patterns.Add(pattern.encode())
    try:
        patterns.Compile()
    except re2.error:  # A set has less room than a lone pattern.
        return cast(Callable[[bytes], Any], linear_pattern(pattern).search)
    return cast(Callable[[bytes], Any], patterns.Match)


def utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def without_surrogates(text: str) -> str:
    """Remove lone surrogates, which no tokenizer takes."""
    return utf8(text).decode(errors="ignore")


class Screen:
    """A screen joins fields with a NUL on each side of each, so `\\x00` matches a field's edge."""

    def __init__(self, rows: Sequence[Row], fields: Sequence[Field]) -> None:
        """Join the fields. `rows[i]` is the row that holds `fields[i]`."""
        self.rows = rows
        self.fields = fields
        pieces = [field.text.encode("utf-8", "surrogatepass") for field in fields]
        self.buffer = b"\x00".join([b"", *pieces, b""])
        self.starts = list(accumulate([len(piece) + 1 for piece in pieces], initial=0))
        self._start_array = np.array(self.starts)
        self._masks: dict[bytes, int] = {}

    def having(self, *sequences: Sequence[bytes]) -> Iterator[tuple[Row, Field]]:
        """Yield each field in which one of the sequences begins. It is several times faster than `matching`.

        A sequence gives the bytes allowed at each position. After a leading ^, those not allowed.
        """
        found = 0
        for sequence in sequences:
            found |= reduce(and_, (self._bit_mask(allowed) >> at for at, allowed in enumerate(sequence)))
        packed = np.frombuffer(found.to_bytes(len(self.buffer) // 8 + 1, "little"), np.uint8)
        used = np.flatnonzero(packed != 0)
        bits = np.flatnonzero(np.unpackbits(packed[used], bitorder="little").view(bool))
        owners = np.searchsorted(self._start_array, used[bits >> 3] * 8 + (bits & 7), "right") - 1
        violations = np.flatnonzero(np.bincount(owners)[: len(self.fields)])
        return ((self.rows[index], self.fields[index]) for index in violations.tolist())

    def _bit_mask(self, allowed: bytes) -> int:
        """Give a bit for each byte of the buffer, since combining arrays of bytes is held up by memory."""
        if allowed not in self._masks:
            if allowed.startswith(b"^"):
                mask = self._bit_mask(allowed[1:]) ^ ((1 << len(self.buffer)) - 1)
            elif len(allowed) > 1 and allowed != BLANK:
                mask = self._bit_mask(allowed[:-1]) | self._bit_mask(allowed[-1:])
            else:
                codes = np.frombuffer(self.buffer, np.uint8)
                flags = codes <= ord(" ") if allowed == BLANK else codes == allowed[0]
                mask = int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")
            self._masks[allowed] = mask
        return self._masks[allowed]

    def characters(self) -> set[str]:
        """Collect the characters of all fields. It is far quicker than `set` on text that is mostly ASCII."""
        found = set(self.buffer.translate(None, _ASCII).decode(errors="surrogatepass"))
        found.update(chr(byte) for byte in _ASCII if byte in self.buffer)
        return found if self.buffer.count(0) > len(self.fields) + 1 else found - {"\0"}

    def with_controls(self) -> list[tuple[Row, Field]]:
        """List the fields that hold an ASCII control character other than a tab or a line end."""
        if len(self.buffer.translate(None, _NOT_CONTROL)) == len(self.fields) + 1:
            return []
        found = np.frombuffer(self.buffer.translate(_IS_CONTROL), np.bool_)
        counts = np.add.reduceat(found, self._start_array, dtype=np.int32)[:-1]
        return [(self.rows[index], self.fields[index]) for index in np.flatnonzero(counts > 1).tolist()]

    def matching(self, pattern: str, each: bool = False) -> Iterator[tuple[Row, Field]]:
        """Yield each field in which the RE2 pattern matches. With `each`, ^ and $ mean a field's ends."""
        search = linear_pattern(pattern).search
        if each:
            pairs = zip(self.rows, self.fields, strict=True)
            yield from ((row, field) for row, field in pairs if search(utf8(field.text)))
            return
        position = 0
        while position < self.starts[-1] and (match := search(self.buffer, position)):
            index = bisect_right(self.starts, match.start()) - 1
            if index == len(self.fields):
                return
            yield self.rows[index], self.fields[index]
            position = self.starts[index + 1]
