"""Cut encoded text into the runs of tokens that a new token may be made from.

A run is a string with one character for each id, so that the library's BPE trainer can learn from it.
"""

import unicodedata
from itertools import chain, pairwise

import numpy as np

from tokcheck.analysis.vocab.extension.growing import PARTIAL, GrowingVocabulary
from tokcheck.model.tokenizers.engines import Encoded

# From here on every code point is valid, and none is whitespace.
_FIRST_SYMBOL = 0x10000
# Persian and the Indic scripts write the zero-width joiners inside words.
_IN_WORDS = f"\u200c\u200d{PARTIAL}"


def run_to_ids(run: str) -> list[int]:
    return [ord(symbol) - _FIRST_SYMBOL for symbol in run]


class Segmenter:
    """This finds runs. `for_names` keeps digits and symbols with their letters, if the tokenizer does."""

    def __init__(self, vocabulary: GrowingVocabulary, for_names: bool = False) -> None:
        self._backend = vocabulary.backend()
        spelt = (vocabulary.tokens.get(id, "") for id in range(vocabulary.size))
        tokens = [token.removeprefix(vocabulary.prefix) or " " for token in spelt]
        # Models learn arithmetic on numbers as they are split now. Byte tokens such as <0xE4> stay apart too.
        is_digit = "0123456789".__contains__ if vocabulary.is_byte_level else str.isdigit
        alone = [token.startswith("<0x") if for_names else any(map(is_digit, token)) for token in tokens]
        self._stays_alone = np.array(alone)
        self._stays_alone[list(vocabulary.added_ids)] = True
        # A tokenizer may take "(odds", or even a whole text, for one word. A new token keeps to letters or
        # to symbols.
        self._keeps_kinds = not (for_names and vocabulary.is_byte_level)
        texts = [vocabulary.text_of(token) or " " for token in tokens]
        self._is_space = np.array([not text.strip(" ") for text in texts])
        self._is_blank = np.array([text.isspace() for text in texts])
        self._begins_word = np.array([text.startswith(" ") for text in texts])
        self._begins_with_letter = np.array([for_names or is_letter(text[0]) for text in texts])
        self._ends_with_letter = np.array([for_names or is_letter(text[-1]) for text in texts])

    def runs(self, texts: list[str]) -> list[list[str]]:
        """List each text's runs that have more than one token."""
        encodings = self._backend.encode_batch(texts, add_special_tokens=False)
        encoded = Encoded.of([each.ids for each in encodings])
        ids = encoded.flat
        words = np.fromiter(chain.from_iterable(each.word_ids for each in encodings), np.int64, len(ids))
        left, right = ids[:-1], ids[1:]
        apart = (words[:-1] != words[1:]) | self._stays_alone[left] | self._stays_alone[right]
        if self._keeps_kinds:
            changes_kind = self._ends_with_letter[left] != self._begins_with_letter[right]
            both_blank = self._is_blank[left] & self._is_blank[right]
            apart |= np.where(self._begins_word[right], ~both_blank, changes_kind & ~self._is_space[left])
        cuts = np.flatnonzero(apart) + 1
        spelt = np.insert(ids + _FIRST_SYMBOL, cuts, ord(" ")).astype("<u4").tobytes().decode("utf-32-le")
        bounds = (encoded.bounds + np.searchsorted(cuts, encoded.bounds)).tolist()
        return [[run for run in spelt[start:end].split() if len(run) > 1] for start, end in pairwise(bounds)]


def is_letter(character: str) -> bool:
    """Tell whether a character can be inside a word. A part of a character is most often of a letter."""
    return unicodedata.category(character)[0] in "LM" or character in _IN_WORDS
