"""Add the tokens that make named terms whole, and those that save the most in the data."""

from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from itertools import chain, pairwise

from tokcheck.analysis.vocab.corpus import RARE, Snippet, texts_in
from tokcheck.analysis.vocab.extension.candidates import count_runs, is_recognizable, ranked_candidates
from tokcheck.analysis.vocab.extension.growing import PARTIAL, GrowingVocabulary, TokenOrigin
from tokcheck.analysis.vocab.extension.segments import Segmenter, run_to_ids
from tokcheck.analysis.vocab.glossary import Mentions


def forms_to_add(terms: Sequence[str], mentions: Mapping[str, Mentions]) -> list[str]:
    """List each term after a space, without one if the data has it so, and in its common cases."""
    forms = [f" {term}" for term in terms]
    for term in filter(mentions.__contains__, terms):
        forms += (form for form, times in mentions[term].forms.items() if form == term or times >= RARE)
    return forms


def add_terms(vocabulary: GrowingVocabulary, forms: list[str]) -> None:
    """Add what makes each form one token, as far as the tokenizer allows."""
    for character in dict.fromkeys("".join(forms)):
        vocabulary.add_character(character, "glossary")
    runs = chain.from_iterable(Segmenter(vocabulary, for_names=True).runs(forms))
    for ids in map(run_to_ids, dict.fromkeys(runs)):
        # The 19 of COVID-19, where the tokenizer cuts it off, is a number like any other.
        if not vocabulary.joined(ids).lstrip("Ġ▁").isdigit():
            _make_whole(ids, vocabulary, "glossary")


def add_most_common(
    vocabulary: GrowingVocabulary, number: int, passages: Sequence[Snippet], advance: Callable[[int], None]
) -> int:
    """Add the `number` tokens that save the most, or fewer when the data has no more to join.

    Give how many were added before the first rare one.
    """
    start = vocabulary.size
    for character in _characters_in_bytes(vocabulary, passages)[:number]:
        vocabulary.add_character(character, "data")
    common = vocabulary.size - start
    runs = count_runs(vocabulary, passages, advance)
    words = {vocabulary.joined(run_to_ids(run)) for run, votes in runs.items() if votes > 1}
    best: list[int] = []
    for ids, votes in ranked_candidates(vocabulary, runs, number):
        if not (room := start + number - vocabulary.size):
            break
        best = best or ids
        # Half a word is of no use, so one that does not fit gives way to a shorter one.
        if _tokens_needed(ids, vocabulary) <= room:
            _make_whole(ids, vocabulary, "data", words)
        if votes >= RARE:
            common = vocabulary.size - start
    if best and vocabulary.size == start:  # No word fits at all, so the best one's beginning must do.
        _make_whole(best[: number + 1], vocabulary, "data")
    return common


def _characters_in_bytes(vocabulary: GrowingVocabulary, passages: Sequence[Snippet]) -> list[str]:
    """List the common characters that are spelled in bytes, most expensive first. Merges need them."""
    counts = Counter(chain.from_iterable(text for text in texts_in(passages) if not text.isascii()))
    savings = {
        character: times * (len(ids) - 1)
        for character, times in counts.items()
        if times >= RARE and is_recognizable(character) and (ids := vocabulary.spelt_in_bytes(character))
    }
    return sorted(savings, key=lambda character: (-savings[character], character))


def _tokens_needed(ids: list[int], vocabulary: GrowingVocabulary) -> int:
    return len(_after_new_merges(ids, vocabulary)) - 1 if vocabulary.kind == "BPE" else 1


def _make_whole(
    ids: list[int], vocabulary: GrowingVocabulary, origin: TokenOrigin, words: Container[str] = ()
) -> None:
    """Make these tokens one. BPE joins only two at a time, so it also gets the steps on the way."""
    whole = vocabulary.joined(ids)
    if vocabulary.kind != "BPE":
        vocabulary.join(ids, origin)
        return
    while whole not in vocabulary.ids:
        ids = _after_new_merges(ids, vocabulary)
        pairs = [pair for pair in pairwise(ids) if not vocabulary.joined(pair).isdigit()]
        pairs.sort(key=lambda pair: _step_rank(pair, vocabulary, words))
        if (id := next(filter(None, (vocabulary.join(pair, origin) for pair in pairs)), None)) is None:
            return
        vocabulary.steps.add(id)
    vocabulary.steps.discard(vocabulary.ids[whole])


def _step_rank(
    pair: tuple[int, int], vocabulary: GrowingVocabulary, words: Container[str]
) -> tuple[bool, bool]:
    """Rank first a step that completes a character, and then one that is a word itself.

    Among equals the leftmost is taken. It begins the word, so it seldom turns up inside other words.
    """
    joined = vocabulary.joined(pair)
    partial_before = sum(vocabulary.text_of(vocabulary.tokens[id]).count(PARTIAL) for id in pair)
    return vocabulary.text_of(joined).count(PARTIAL) >= partial_before, joined not in words


def _after_new_merges(ids: list[int], vocabulary: GrowingVocabulary) -> list[int]:
    """Apply the merges that were added so far, the earliest first, as the tokenizer will."""
    merged = vocabulary.merged
    while known := [(merged[pair], at) for at, pair in enumerate(pairwise(ids)) if pair in merged]:
        id, at = min(known)
        ids = [*ids[:at], id, *ids[at + 2 :]]
    return ids
