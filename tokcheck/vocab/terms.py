"""Find the recurring terms that a tokenizer splits into many pieces."""

import unicodedata
from collections import Counter
from functools import cache
from itertools import repeat

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokcheck.core.rule import Place
from tokcheck.core.screen import linear_pattern
from tokcheck.model.model import Model
from tokcheck.vocab.words import WordTally

TOP_TERMS = 10
_MIN_PIECES = 3
_MIN_LETTERS, _MAX_LETTERS = 4, 30
_MIN_OCCURRENCES = 5
# In a dataset this small twice is recurring, even within one row.
_FEW_ROWS = 100
_BATCH = 250
_JOINERS = "\u200c\u200d"
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"


class Term(Struct, frozen=True):
    term: str
    pieces: list[str]
    occurrences: int
    first: Place

    @property
    def extra_tokens(self) -> int:
        return self.occurrences * (len(self.pieces) - 1)


def fragmented_terms(tally: WordTally, rows: int, model: Model) -> list[Term]:
    """The terms that cost the most extra tokens, dearest first."""
    keys, slots = _term_keys(tally.words)
    ids: dict[bytes, int] = {}
    term_of = np.array([ids.setdefault(key, len(ids)) for key in keys], np.intp)
    totals = np.bincount(term_of, tally.stats[slots, 0], len(ids)).astype(np.int64)
    # No term has more pieces than bytes, so most need never be encoded.
    ceilings = totals * np.fromiter(map(len, ids), np.int64)
    recurring = np.flatnonzero(totals >= (2 if rows < _FEW_ROWS else _MIN_OCCURRENCES))
    queue = recurring[np.argsort(-ceilings[recurring], kind="stable")].tolist()

    names = list(ids)
    # In pre-rendered text, "endoftext" is part of one token.
    markers = {token.text.strip("<|/>[]").lower().encode() for token in model.control_tokens}
    top: list[Term] = []
    for start in range(0, len(queue), _BATCH):
        batch = queue[start : start + _BATCH]
        if len(top) == TOP_TERMS and ceilings[batch[0]] < top[-1].extra_tokens:
            break
        # The fewest pieces of any form count, so the lower-case form's are a closer ceiling.
        encoded = model.reference.encode([f" {names[index].decode()}" for index in batch], special=False)
        for index, pieces in zip(batch, np.diff(encoded.bounds).tolist(), strict=True):
            floor = top[-1].extra_tokens if len(top) == TOP_TERMS else 0
            if (
                pieces >= _MIN_PIECES
                and totals[index] * (pieces - 1) >= floor
                and names[index] not in markers
            ):
                term = _describe(names[index], slots[term_of == index], tally, rows, model)
                if term:
                    top = sorted([*top, term], key=lambda each: (-each.extra_tokens, each.term))[:TOP_TERMS]
    return top


def _term_keys(words: list[bytes]) -> tuple[list[bytes], NDArray[np.intp]]:
    """Each term in lower case, with the index of the word that it was found in."""
    lowered = list(map(bytes.lower, map(bytes.rstrip, words, repeat(b"."))))
    lengths = np.fromiter(map(len, lowered), np.intp, len(words))
    # Most words are ASCII letters, which the general case below would treat the same.
    is_plain = np.fromiter(map(bytes.isalpha, lowered), bool, len(words))
    slots = np.flatnonzero(is_plain & (lengths >= _MIN_LETTERS) & (lengths <= _MAX_LETTERS)).tolist()
    keys = [lowered[slot] for slot in slots]
    for slot in np.flatnonzero(~np.fromiter(map(bytes.isascii, words), bool, len(words))).tolist():
        for spelling in _terms_in(words[slot]):
            keys.append(spelling.lower().encode())
            slots.append(slot)
    return keys, np.array(slots, np.intp)


def _terms_in(word: bytes) -> list[str]:
    text = word.decode(errors="replace")
    # Quotation marks and dashes outside ASCII are still attached.
    runs = [text] if text.isalpha() else "".join(map(_kept_in_word, text)).split()
    runs = [run.strip(".") for run in runs]
    return [run for run in runs if _MIN_LETTERS <= len(run) <= _MAX_LETTERS and all(map(_is_letter, run))]


@cache
def _kept_in_word(character: str) -> str:
    return character if character.isascii() or character.isalnum() or _is_letter(character) else " "


@cache
def _is_letter(character: str) -> bool:
    if linear_pattern(_UNSPACED).search(character.encode()):
        return False
    return unicodedata.category(character)[0] in "LM" or character in _JOINERS


def _describe(key: bytes, slots: NDArray[np.intp], tally: WordTally, rows: int, model: Model) -> Term | None:
    found = tally.stats[slots].tolist()
    places = {(file, row, line) for _, file, row, line, _ in found}
    if rows >= _FEW_ROWS and len(places) == 1 and not any(spread for *_, spread in found):
        return None
    spellings: Counter[str] = Counter()
    for slot, (occurrences, *_) in zip(slots.tolist(), found, strict=True):
        spelling = next(each for each in _terms_in(tally.words[slot]) if each.lower().encode() == key)
        spellings[spelling] += occurrences
    usual = min(spellings, key=lambda spelling: (-spellings[spelling], spelling))
    pieces = _fewest_pieces([usual, usual.lower(), usual.capitalize()], model)
    file, row, line = min(places)
    return (
        Term(usual, pieces, spellings.total(), Place(row, line, file)) if len(pieces) >= _MIN_PIECES else None
    )


def _fewest_pieces(forms: list[str], model: Model) -> list[str]:
    # With a leading space, as in a sentence. Without one, even common words split.
    engine = model.reference
    ids = min(engine.encode([f" {form}" for form in forms], special=False).rows(), key=len)
    pieces: list[str] = []
    pending: list[int] = []
    for id in ids.tolist():
        pending.append(id)
        text = engine.decode(pending)
        # A token can be part of a character, which only the last of its tokens can show.
        is_partial = text.endswith("\ufffd")
        pieces.append("" if is_partial else text.strip().removeprefix("##"))
        pending = pending if is_partial else []
    # A token that is only the leading space is not a piece of the term.
    return pieces[1:] if pieces and not engine.decode(ids[:1].tolist()).strip() else pieces
