"""Treat one trained BPE as every smaller one: training to a size makes the same merges, and stops sooner."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from tokenizers import models

from tokcheck.analysis.vocab.counts import Counts

# No token has whitespace in it, so this one is free.
_UNKNOWN = "un known"


class MergeHistory:
    """This cuts a trained BPE back to smaller sizes. It changes the tokenizer that it is given."""

    def __init__(self, tokenizer: Any) -> None:
        model = json.loads(tokenizer.to_str())["model"]
        self._tokenizer = tokenizer
        self._vocabulary: dict[str, int] = model["vocab"]
        self._pairs: list[tuple[str, str]] = list(map(tuple, model["merges"]))
        self._made = [self._vocabulary[left + right] for left, right in self._pairs]
        self.largest = len(self._vocabulary)
        self.alphabet = self.largest - len(set(self._made))

    def counts_at(
        self, sizes: Sequence[int], count: Callable[[Any], Counts]
    ) -> Iterator[tuple[int, Counts, int]]:
        """Yield each size from the largest down, with its tokens' counts and the number of unknown tokens.

        `count` encodes the text with the tokenizer that it is given. The text is encoded once. Undoing a
        merge then hands its token's count to its two parts.
        """
        # When two merges make the same token, its count cannot be shared out, so each size is encoded.
        can_undo = len(set(self._made)) == len(self._made)
        counts: list[int] = []
        unknown = 0
        for size in sorted(sizes, reverse=True):
            if not (can_undo and counts):
                found = count(self._cut_to(size))
                *counts, unknown = np.pad(found, (0, size + 1 - len(found))).tolist()
            while len(counts) > size:
                number = counts.pop()
                for part in self._pairs[len(counts) - self.alphabet]:
                    counts[self._vocabulary[part]] += number
            yield size, np.array(counts, np.int64), unknown

    def _cut_to(self, size: int) -> Any:
        """Cut the tokenizer to `size` tokens, with an unknown token after them."""
        vocabulary = {token: id for token, id in self._vocabulary.items() if id < size} | {_UNKNOWN: size}
        merges = self._made.index(size - 1) + 1 if size > self.alphabet else 0
        self._tokenizer.model = models.BPE(vocabulary, self._pairs[:merges], unk_token=_UNKNOWN)
        return self._tokenizer
