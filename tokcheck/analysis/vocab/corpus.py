"""A corpus is the text that a vocabulary is learnt from: a bounded sample, with some held out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import xxhash
from msgspec import Struct

# A token that is seen less often than this has too few examples to learn its embedding from.
RARE = 10
# A row longer than this is cut into passages, so that a book or a genome can be divided too.
_PASSAGE = 8000
_MIN_PASSAGES = 10
_MAX_HELD_OUT_BYTES = 4_000_000


class Sampling(Struct, frozen=True):
    megabytes: float = 50
    # For DNA, which is made one plain sequence and cut to this length.
    piece: int | None = None

    def up_to(self, megabytes: float | None) -> "Sampling":
        return Sampling(megabytes or self.megabytes, self.piece)


class Snippet(Struct, gc=False):
    """A snippet is one passage of the corpus: a row's texts, or a part of a long one."""

    # A hash, so that copies fall on the same side and the order of the rows does not matter.
    key: int
    texts: list[str]
    size: int


@dataclass(frozen=True)
class Corpus:
    learning: list[Snippet]
    # Empty when there are too few passages to spare any.
    held_out: list[Snippet]
    # The size of all the text that there was to learn from.
    available_bytes: int
    is_sampled: bool
    # The held-out passages are those of --eval, and never to be learnt from.
    has_eval: bool

    def holding_out(self, share: float) -> "Corpus":
        """Set a share of the passages aside, unless --eval gave some or there are too few."""
        if self.has_eval or len(keys := sorted({each.key for each in self.learning})) < _MIN_PASSAGES:
            return self
        share = min(share, _MAX_HELD_OUT_BYTES / total_size(self.learning))
        last = keys[max(1, round(share * len(keys))) - 1]
        held_out = [each for each in self.learning if each.key <= last]
        return replace(self, learning=[each for each in self.learning if each.key > last], held_out=held_out)


def total_size(passages: Sequence[Snippet]) -> int:
    return sum(each.size for each in passages)


def in_batches(passages: Sequence[Snippet], size: int = 1 << 18) -> Iterator[Sequence[Snippet]]:
    start = filled = 0
    for end, each in enumerate(passages, 1):
        filled += each.size
        if filled >= size or end == len(passages):
            yield passages[start:end]
            start, filled = end, 0


def texts_in(passages: Sequence[Snippet]) -> list[str]:
    return [text for each in passages for text in each.texts]


class Sampler:
    """A sampler keeps the passages with the lowest keys, so its sample is spread over all the input."""

    def __init__(self, sampling: Sampling) -> None:
        self._piece = sampling.piece
        self._learning = _Pool(int(sampling.megabytes * 1e6))
        self._held_out = _Pool(_MAX_HELD_OUT_BYTES)

    def add(self, rows: list[list[str]], is_held_out: bool) -> None:
        for texts in rows:
            kept = [_plain_sequence(text) if self._piece else text for text in texts if text.strip()]
            for passage in self._passages(kept):
                data = "\0".join(passage).encode()
                each = Snippet(xxhash.xxh3_64_intdigest(data), passage, len(data) + 1 - len(passage))
                (self._held_out if is_held_out else self._learning).add(each)

    def _passages(self, texts: list[str]) -> Iterator[list[str]]:
        if sum(map(len, texts)) <= (self._piece or _PASSAGE):
            yield from [texts] * bool(texts)
            return
        for text in texts:
            start = 0
            while start < len(text):
                end = start + self._piece if self._piece else _cut_near(text, start)
                yield [text[start:end]]
                start = end

    def corpus(self) -> Corpus:
        learning, held_out = self._learning.kept(), self._held_out.kept()
        offered = self._learning.offered
        return Corpus(learning, held_out, offered, total_size(learning) < offered, bool(held_out))


def _plain_sequence(text: str) -> str:
    """Join a sequence's words. DNABERT's data has overlapping k-mers, with each base k times."""
    words = text.split()
    overlap = len(words) > 2 and all(len(one) > 1 and one[1:] == other[:-1] for one, other in pairwise(words))
    return words[0] + "".join(word[-1] for word in words[1:]) if overlap else "".join(words)


def _cut_near(text: str, start: int) -> int:
    """Find where a passage ends: before the space that leads a word, where a tokenizer cuts too."""
    end = start + _PASSAGE
    space = text.rfind(" ", start + _PASSAGE // 2, end) if end < len(text) else -1
    return end if space < 0 else space


class _Pool:
    """A pool holds the passages with the lowest keys that fit in `capacity` bytes."""

    def __init__(self, capacity: int) -> None:
        self.offered = 0
        self._capacity = capacity
        self._passages: list[Snippet] = []
        self._size = 0
        # The lowest key that did not fit.
        self._bound = 1 << 64

    def add(self, passage: Snippet) -> None:
        self.offered += passage.size
        if passage.key < self._bound:
            self._passages.append(passage)
            self._size += passage.size
            if self._size > 1.5 * self._capacity:
                self.kept()

    def kept(self) -> list[Snippet]:
        self._passages.sort(key=lambda each: each.key)
        while self._size > self._capacity and len(self._passages) > 1:
            dropped = self._passages.pop()
            self._size -= dropped.size
            self._bound = dropped.key
        return self._passages
