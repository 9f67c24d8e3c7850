"""Find the recurring terms that a tokenizer splits into many pieces."""

from collections import Counter, defaultdict

import numpy as np
from msgspec import Struct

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
_RUN = r"[\pL\pM\pN./\\@_=+\x{200C}\x{200D}]+"
_LETTERS = r"[\pL\pM\x{200C}\x{200D}]+"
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
    stats = tally.stats()
    occurrences = stats[:, 0].tolist()
    groups: dict[str, list[tuple[str, int]]] = defaultdict(list)
    for slot, word in enumerate(tally.words()):
        for spelling in _terms_in(word):
            groups[spelling.lower()].append((spelling, slot))

    needed = 2 if rows < _FEW_ROWS else _MIN_OCCURRENCES
    recurring = []
    for group in groups.values():
        total = occurrences[group[0][1]] if len(group) == 1 else sum([occurrences[slot] for _, slot in group])
        if total >= needed:
            recurring.append((total, group))

    # The fewest pieces of any form count, so the first form's pieces bound what a term can cost.
    counts = np.diff(
        model.reference.encode([f" {group[0][0]}" for _, group in recurring], special=False).bounds
    ).tolist()
    bounded = [
        (total * (pieces - 1), total, group)
        for (total, group), pieces in zip(recurring, counts, strict=True)
        if pieces >= _MIN_PIECES
    ]
    top: list[Term] = []
    for bound, total, group in sorted(bounded, key=lambda each: -each[0]):
        if len(top) == TOP_TERMS and bound < top[-1].extra_tokens:
            break
        found = stats[[slot for _, slot in group]].tolist()
        places = sorted({(file, row, line) for _, file, row, line, _ in found})
        if rows >= _FEW_ROWS and len(places) == 1 and not any(spread for *_, spread in found):
            continue
        spellings: Counter[str] = Counter()
        for spelling, slot in group:
            spellings[spelling] += occurrences[slot]
        usual = min(spellings, key=lambda spelling: (-spellings[spelling], spelling))
        pieces = _fewest_pieces([usual, usual.lower(), usual.capitalize(), group[0][0]], model)
        if len(pieces) >= _MIN_PIECES:
            file, row, line = places[0]
            top.append(Term(usual, pieces, total, Place(row, line, file)))
            top = sorted(top, key=lambda term: (-term.extra_tokens, term.term))[:TOP_TERMS]
    return top


def _terms_in(word: bytes) -> list[str]:
    if word.isascii():
        word = word.rstrip(b".")
        return [word.decode()] if word.isalpha() and _MIN_LETTERS <= len(word) <= _MAX_LETTERS else []
    # Quotation marks and dashes outside ASCII are still attached.
    runs = (run.strip(b".") for run in linear_pattern(_RUN).findall(word))
    letters, unspaced = linear_pattern(_LETTERS), linear_pattern(_UNSPACED)
    terms = (run.decode() for run in runs if letters.fullmatch(run) and not unspaced.search(run))
    return [term for term in terms if _MIN_LETTERS <= len(term) <= _MAX_LETTERS]


def _fewest_pieces(forms: list[str], model: Model) -> list[str]:
    # With a leading space, as in a sentence. Without one, even common words split.
    engine = model.reference
    ids = min(engine.encode([f" {form}" for form in forms], special=False).rows(), key=len)
    pieces = [engine.decode([id]).strip().removeprefix("##") for id in ids.tolist()]
    # A token that is only the leading space is not a piece of the term.
    return pieces[1:] if pieces and not pieces[0] else pieces
