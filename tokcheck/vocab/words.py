"""Count a dataset's words, a chunk at a time and in bounded memory.

A word here is a run of bytes between separators. terms.py decides which words are terms.
"""

import re
from itertools import compress

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokcheck.core.screen import Screen

_MIN_BYTES, _MAX_BYTES = 4, 96
_MAX_WORDS = 500_000
# These hold paths, addresses, identifiers and blobs together, so their parts are not taken for words.
_GLUE = b"./\\@_=+"
_IN_WORD = bytes(byte > 127 or chr(byte).isalnum() or byte in _GLUE for byte in range(256))
# A letter, but not the lead byte of a CJK character: those scripts are written without spaces.
_MAY_START = np.array(
    [chr(byte).isalpha() if byte < 128 else not 0xE3 <= byte <= 0xE9 for byte in range(256)]
)
_LINK = re.compile(rb"://[^\s\x00]++")
_LOW_BYTES = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class WordCounts(Struct):
    """One chunk's distinct words, in order of their hashes."""

    hashes: NDArray[np.uint64]
    # Word `i` is `spellings[bounds[i]:bounds[i + 1]]`.
    spellings: bytes
    bounds: NDArray[np.intp]
    # For each: occurrences, then the row and line of the first, then the last row.
    stats: NDArray[np.uint32]


def count_words(screen: Screen) -> WordCounts | None:
    buffer = bytearray(screen.buffer)
    buffer += bytes(8)
    inside = buffer.translate(_IN_WORD)
    for link in _LINK.finditer(buffer):
        inside[link.start() : link.end()] = b"\x01" * (link.end() - link.start())
    flags = np.frombuffer(inside, np.bool_)
    edges = np.flatnonzero(flags[1:] != flags[:-1]) + 1
    starts, lengths = edges[::2], edges[1::2] - edges[::2]
    wanted = np.flatnonzero((lengths >= _MIN_BYTES) & (lengths <= _MAX_BYTES))
    wanted = wanted[_MAY_START[np.frombuffer(buffer, np.uint8)[starts[wanted]]]]
    if not len(wanted):
        return None
    starts, lengths = starts[wanted], lengths[wanted]

    hashes = _hash_words(buffer, starts, lengths)
    order = _stable_order(hashes)
    ordered = hashes[order]
    groups = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
    first, last = order[groups], order[np.append(groups[1:], len(order)) - 1]

    # The field that each wanted word lies in.
    words_per_field = np.diff(np.searchsorted(starts, screen.starts))
    fields = np.repeat(np.arange(len(screen.fields)), words_per_field)
    numbers = np.array([row.number for row in screen.rows], np.uint32)
    lines = np.array([row.line for row in screen.rows])
    first_field, last_field = fields[first], fields[last]
    occurrences = np.diff(groups, append=len(order))
    bounds = np.concatenate([[0], np.cumsum(lengths[first])])
    positions = np.arange(bounds[-1]) + np.repeat(starts[first] - bounds[:-1], lengths[first])
    stats = occurrences, numbers[first_field], lines[first_field], numbers[last_field]
    return WordCounts(
        ordered[groups],
        np.frombuffer(buffer, np.uint8)[positions].tobytes(),
        bounds,
        np.stack(stats, axis=1, dtype=np.uint32, casting="unsafe"),
    )


def _hash_words(buffer: bytearray, starts: NDArray[np.intp], lengths: NDArray[np.intp]) -> NDArray[np.uint64]:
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
    return hashes * _MULTIPLIER


def _stable_order(hashes: NDArray[np.uint64]) -> NDArray[np.intp]:
    """A stable argsort. Sorting the hashes with each one's position in its low bits is four times as fast."""
    low = np.uint64((1 << len(hashes).bit_length()) - 1)
    order: NDArray[np.intp] = (np.sort(hashes & ~low | np.arange(len(hashes), dtype=np.uint64)) & low).astype(
        np.intp
    )
    ordered = hashes[order]
    return order if (ordered[1:] >= ordered[:-1]).all() else np.argsort(hashes, kind="stable")


class WordTally:
    """The words of many chunks, added in input order."""

    def __init__(self) -> None:
        self.words: list[bytes] = []
        # For each word: occurrences; the file, row and line of the first; and whether a second row has it.
        self._stats = np.zeros((0, 5), np.int64)
        # The words' hashes in order, and the index of the word that each belongs to.
        self._hashes = np.zeros(0, np.uint64)
        self._slots = np.zeros(0, np.intp)

    @property
    def stats(self) -> NDArray[np.int64]:
        return self._stats[: len(self.words)]

    def add(self, counts: WordCounts, file: int, rows_before: int, lines_before: int) -> None:
        at = np.searchsorted(self._hashes, counts.hashes)
        known = at < len(self._hashes)
        known[known] = self._hashes[at[known]] == counts.hashes[known]
        slots = self._slots[at[known]]
        self._stats[slots, 0] += counts.stats[known, 0]
        self._stats[slots, 4] = 1

        new = np.flatnonzero(~known)
        start, end = len(self.words), len(self.words) + len(new)
        if end > len(self._stats):
            self._stats = np.concatenate([self.stats, np.zeros((end, 5), np.int64)])
        occurrences, row, line, last_row = counts.stats[new].T.astype(np.int64)
        columns = (
            occurrences,
            np.full(len(new), file),
            row + rows_before,
            line + lines_before,
            row != last_row,
        )
        self._stats[start:end] = np.stack(columns, axis=1)
        ranges = map(slice, counts.bounds[new].tolist(), counts.bounds[new + 1].tolist())
        self.words += map(counts.spellings.__getitem__, ranges)
        self._hashes = np.insert(self._hashes, at[new], counts.hashes[new])
        self._slots = np.insert(self._slots, at[new], np.arange(start, end))
        if end > _MAX_WORDS:
            self._keep_commonest(_MAX_WORDS // 2)

    def _keep_commonest(self, size: int) -> None:
        kept = np.zeros(len(self.words), bool)
        kept[np.argsort(-self.stats[:, 0], kind="stable")[:size]] = True
        self._stats = self.stats[kept]
        self.words = list(compress(self.words, kept.tolist()))
        self._hashes = self._hashes[kept[self._slots]]
        self._slots = (np.cumsum(kept) - 1)[self._slots[kept[self._slots]]]
