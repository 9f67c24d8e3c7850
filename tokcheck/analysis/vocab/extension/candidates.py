"""Rank what could become a token: the data's whole words, and the parts that many words share."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from tokcheck.analysis.vocab.corpus import RARE, Snippet, in_batches, texts_in, total_size
from tokcheck.analysis.vocab.extension.growing import PARTIAL, GrowingVocabulary
from tokcheck.analysis.vocab.extension.segments import Segmenter, is_letter, run_to_ids
from tokcheck.analysis.vocab.words import is_spaced_letter

# A word that fills one row says little of the next, so a passage has only so many votes for it.
_VOTES = 2
# A part of fewer words than this, such as "ompartmental", has no meaning of its own to learn.
_MIN_WORDS = 20
# Most of the merges that are learned make a whole word or a part of only a few.
_SPARE_MERGES = 4
_MAX_PIECES = 16
_BATCH = 10_000


class Candidate(NamedTuple):
    # Its present tokens.
    ids: list[int]
    votes: int


def count_runs(
    vocabulary: GrowingVocabulary, passages: Sequence[Snippet], advance: Callable[[int], None]
) -> Counter[str]:
    """Count the votes for each run. In a script that is written with spaces, a run is a word."""
    segmenter, votes = Segmenter(vocabulary), Counter[str]()
    for batch in in_batches(passages):
        runs = iter(segmenter.runs(texts_in(batch)))
        for passage in batch:
            found = Counter(chain.from_iterable(islice(runs, len(passage.texts))))
            votes.update({run: min(times, _VOTES) for run, times in found.items()})
        advance(total_size(batch))
    return votes


def ranked_candidates(vocabulary: GrowingVocabulary, words: Counter[str], number: int) -> Iterator[Candidate]:
    """Yield the best candidates first, enough of them for `number` tokens if the data has that many."""
    is_bpe = vocabulary.kind == "BPE"
    votes = {run: times for run, times in words.items() if len(run) <= _MAX_PIECES}
    for run, times, spread in _parts(words, _SPARE_MERGES * number + 100, counts_steps=is_bpe):
        # Without spaces a run is a whole clause, and a part that recurs in another is a word.
        is_spaced = any(map(is_spaced_letter, _text_of(run, vocabulary)))
        if spread >= (_MIN_WORDS if is_spaced else 2):
            votes[run] = times

    def rank(run: str) -> tuple[bool, int, int, str]:
        # BPE spends a token on each piece that it saves, and the other models spend one on a whole word.
        saving = votes[run] * (1 if is_bpe else len(run) - 1)
        return votes[run] < RARE, -saving, len(run), run

    for run in sorted(votes, key=rank):
        if is_recognizable(_text_of(run, vocabulary)):
            yield Candidate(run_to_ids(run), votes[run])


def _text_of(run: str, vocabulary: GrowingVocabulary) -> str:
    return vocabulary.text_of(vocabulary.joined(run_to_ids(run)))


def is_recognizable(text: str) -> bool:
    """Tell whether text is letters, indentation, or one visible symbol, which may repeat."""
    bare = text.removeprefix(" ")
    if PARTIAL in bare:
        return False
    is_one_symbol = len(set(bare)) == 1 and bare.isprintable()
    return is_one_symbol or all(map(is_letter, bare)) or not bare.strip(" \t\r\n")


def _parts(words: Counter[str], number: int, counts_steps: bool) -> list[tuple[str, int, int]]:
    """List the parts that `number` merges of BPE find, each with its votes and its number of words.

    With `counts_steps`, a part also has the votes of the longer ones that are made from it.
    """
    learned = _learn_merges(words, number)
    ids: dict[str, int] = learned.get_vocab()
    votes, spread = [0] * len(ids), [0] * len(ids)
    runs = list(words)
    for start in range(0, len(runs), _BATCH):
        batch = runs[start : start + _BATCH]
        for run, encoding in zip(batch, learned.encode_batch_fast(batch), strict=True):
            for id in encoding.ids:
                votes[id] += words[run]
                spread[id] += 1
    if counts_steps:
        merges = {
            left + right: (left, right) for left, right in json.loads(learned.to_str())["model"]["merges"]
        }
        for run in sorted(merges, key=len, reverse=True):
            for part in merges[run]:
                votes[ids[part]] += votes[ids[run]]
                spread[ids[part]] += spread[ids[run]]
    return [(run, votes[id], spread[id]) for run, id in ids.items() if len(run) > 1]


def _learn_merges(words: Counter[str], number: int) -> Any:
    alphabet = set[str]().union(*words)
    # The trainer reserves room for the size that it is given.
    size = len(alphabet) + min(number, sum(map(len, words)))
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    trainer = trainers.BpeTrainer(vocab_size=size, max_token_length=_MAX_PIECES, show_progress=False)
    tokenizer.train_from_iterator((" ".join(repeat(*each)) for each in words.items()), trainer)
    return tokenizer
