"""Count a dataset's words, a chunk at a time and in bounded memory.

A word here is a run of bytes between separators. terms.py decides which words are terms.
"""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokcheck.core.screen import Screen, linear_pattern

_MIN_BYTES, _MAX_BYTES = 4, 96
_MAX_WORDS = 500_000
# These hold paths, addresses, identifiers and blobs together, so their parts are not taken for words.
_GLUE = b"./\\@_=+"
_IN_WORD = bytes(byte > 127 or chr(byte).isalnum() or byte in _GLUE for byte in range(256))
# A letter, but not the lead byte of a CJK character: those scripts are written without spaces.
_MAY_START = np.array(
    [chr(byte).isalpha() if byte < 128 else not 0xE3 <= byte <= 0xE9 for byte in range(256)]
)
_LINK = r"(?:://|www\.)[^\s\x00]+"
_LOW_BYTES = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class WordCounts(Struct):
    """One chunk's words. For each: occurrences, then the row and line of the first, then the last row."""

    words: list[bytes]
    stats: NDArray[np.int64]


def count_words(screen: Screen) -> WordCounts:
    buffer = screen.buffer + bytes(8)
    inside = bytearray(buffer.translate(_IN_WORD))
    if b"://" in buffer or b"www." in buffer:
        for link in linear_pattern(_LINK).finditer(buffer):
            inside[link.start() : link.end()] = b"\x01" * (link.end() - link.start())
    flags = np.frombuffer(inside, np.bool_)
    edges = np.flatnonzero(flags[1:] != flags[:-1]) + 1
    starts, lengths = edges[::2], edges[1::2] - edges[::2]
    wanted = np.flatnonzero((lengths >= _MIN_BYTES) & (lengths <= _MAX_BYTES))
    wanted = wanted[_MAY_START[np.frombuffer(buffer, np.uint8)[starts[wanted]]]]
    if not len(wanted):
        return WordCounts([], np.zeros((0, 4), np.int64))
    starts, lengths = starts[wanted], lengths[wanted]

    hashes = _hash_words(buffer, starts, lengths)
    order = np.argsort(hashes)
    ordered = hashes[order]
    groups = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
    first, last = np.minimum.reduceat(order, groups), np.maximum.reduceat(order, groups)

    field_starts = np.array(screen.starts)
    numbers = np.array([row.number for row in screen.rows])
    lines = np.array([row.line for row in screen.rows])
    first_field = np.searchsorted(field_starts, starts[first]) - 1
    last_field = np.searchsorted(field_starts, starts[last]) - 1
    occurrences = np.diff(groups, append=len(order))
    places = zip(starts[first].tolist(), (starts[first] + lengths[first]).tolist(), strict=True)
    return WordCounts(
        [buffer[start:end] for start, end in places],
        np.stack([occurrences, numbers[first_field], lines[first_field], numbers[last_field]], axis=1),
    )


def _hash_words(buffer: bytes, starts: NDArray[np.intp], lengths: NDArray[np.intp]) -> NDArray[np.uint64]:
    """Eight bytes at a time. Making a Python object of every word takes several times as long."""
    eights = np.ndarray((len(buffer) - 7,), "<u8", buffer, strides=(1,))
    hashes: NDArray[np.uint64] = eights[starts] & _LOW_BYTES[np.minimum(lengths, 8)]
    offset = 8
    longer = np.flatnonzero(lengths > offset)
    while len(longer):
        mixed = hashes[longer] * _MULTIPLIER
        more = eights[starts[longer] + offset] & _LOW_BYTES[np.minimum(lengths[longer] - offset, 8)]
        hashes[longer] = ((mixed ^ (mixed >> np.uint64(29))) * _MULTIPLIER) ^ more
        offset += 8
        longer = longer[lengths[longer] > offset]
    return hashes


class WordTally:
    """The words of many chunks, added in input order."""

    def __init__(self) -> None:
        self._slots: dict[bytes, int] = {}
        # Occurrences; the file, row and line of the first; and whether a second row has the word.
        self._stats = np.zeros((0, 5), np.int64)

    def add(self, counts: WordCounts, file: int, rows_before: int, lines_before: int) -> None:
        slots, known = self._slots, len(self._slots)
        at = np.array([slots.setdefault(word, len(slots)) for word in counts.words], np.intp)
        if len(slots) > len(self._stats):
            self._stats = np.concatenate([self._stats[:known], np.zeros((len(slots), 5), np.int64)])
        occurrences, first_row, first_line, last_row = counts.stats.T
        new = at >= known
        self._stats[at, 0] += occurrences
        self._stats[at, 4] = ~new | (first_row != last_row)
        self._stats[at[new], 1] = file
        self._stats[at[new], 2] = first_row[new] + rows_before
        self._stats[at[new], 3] = first_line[new] + lines_before
        if len(slots) > _MAX_WORDS:
            self._keep_commonest(_MAX_WORDS // 2)

    def _keep_commonest(self, size: int) -> None:
        words = self.words()
        kept = np.sort(np.argsort(-self.stats()[:, 0], kind="stable")[:size])
        self._slots = {words[old]: new for new, old in enumerate(kept.tolist())}
        self._stats = self._stats[kept]

    def words(self) -> list[bytes]:
        return list(self._slots)

    def stats(self) -> NDArray[np.int64]:
        return self._stats[: len(self._slots)]
