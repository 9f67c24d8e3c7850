"""Choose the tokens to add: those that make named terms whole, and those that save the most in the data."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, islice, pairwise
from typing import Any

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from tokcheck.analysis.vocab.corpus import RARE, Snippet, in_batches, texts_in, total_size
from tokcheck.analysis.vocab.extension.growing import GrowingVocabulary
from tokcheck.analysis.vocab.extension.segments import Segmenter, run_to_ids
from tokcheck.analysis.vocab.glossary import Mentions

# A word that fills one row says little of the next, so a passage has only so many votes for it.
_VOTES = 2
# Some merges are refused, and for the other models most are only steps towards a word.
_SPARE_MERGES = 4
_MAX_PIECES = 16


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
        if vocabulary.joined(ids).lstrip("Ġ▁").isdigit():
            continue
        if vocabulary.kind == "BPE":
            _merge_into_one(ids, vocabulary)
        else:
            vocabulary.join(ids, "glossary")


def _merge_into_one(ids: list[int], vocabulary: GrowingVocabulary) -> None:
    while len(ids) > 1:
        pairs = list(pairwise(ids))
        # The tokenizer will apply the merges that were added earlier first.
        known = [(vocabulary.merged[pair], at) for at, pair in enumerate(pairs) if pair in vocabulary.merged]
        fresh = (
            (id, at)
            for at, pair in enumerate(pairs)
            if not vocabulary.joined(pair).isdigit() and (id := vocabulary.join(pair, "glossary"))
        )
        if (step := min(known) if known else next(fresh, None)) is None:
            return
        id, at = step
        ids[at : at + 2] = [id]


def add_commonest(
    vocabulary: GrowingVocabulary, number: int, passages: Sequence[Snippet], advance: Callable[[int], None]
) -> None:
    """Add the `number` tokens that save the most, or fewer when the data has no more to join."""
    goal = vocabulary.size + number
    for character in _characters_in_bytes(vocabulary, passages)[:number]:
        vocabulary.add_character(character, "data")
    segmenter, lines = Segmenter(vocabulary), []
    for batch in in_batches(passages):
        runs = iter(segmenter.runs(texts_in(batch)))
        for passage in batch:
            found = Counter(chain.from_iterable(islice(runs, len(passage.texts))))
            lines.append(" ".join(run for run, times in found.items() for _ in range(min(times, _VOTES))))
        advance(total_size(batch))
    learnt = _learn_merges(lines, _SPARE_MERGES * number + 100)
    if vocabulary.kind == "BPE":
        _continue_merges(vocabulary, json.loads(learnt.to_str())["model"]["merges"], goal)
        return
    for run in _by_saving(learnt, lines):
        if vocabulary.size < goal:
            vocabulary.join(run_to_ids(run), "data")


def _characters_in_bytes(vocabulary: GrowingVocabulary, passages: Sequence[Snippet]) -> list[str]:
    """List the recurring characters that are spelt in bytes, dearest first. Merges need them as tokens."""
    counts = Counter(chain.from_iterable(text for text in texts_in(passages) if not text.isascii()))
    savings = {
        character: times * (len(ids) - 1)
        for character, times in counts.items()
        if times >= RARE and (ids := vocabulary.spelt_in_bytes(character))
    }
    return sorted(savings, key=lambda character: (-savings[character], character))


def _learn_merges(lines: list[str], number: int) -> Any:
    alphabet = set[str]().union(*lines) - {" "}
    # The trainer reserves room for the size that it is given.
    size = len(alphabet) + min(number, sum(map(len, lines)))
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    trainer = trainers.BpeTrainer(vocab_size=size, max_token_length=_MAX_PIECES, show_progress=False)
    tokenizer.train_from_iterator(lines, trainer)
    return tokenizer


def _continue_merges(vocabulary: GrowingVocabulary, merges: Iterable[Sequence[str]], goal: int) -> None:
    made: dict[str, int] = {}
    for pair in merges:
        parts = [run_to_ids(run)[0] if len(run) == 1 else made.get(run) for run in pair]
        known = [part for part in parts if part is not None]
        if vocabulary.size < goal and len(known) == 2 and (id := vocabulary.join(known, "data")):
            made["".join(pair)] = id


def _by_saving(learnt: Any, lines: list[str]) -> list[str]:
    """Rank the runs that the merges end in. WordPiece and Unigram need no steps on the way to a word."""
    counts: Counter[int] = Counter()
    for start in range(0, len(lines), 1000):
        for each in learnt.encode_batch_fast(lines[start : start + 1000]):
            counts.update(each.ids)
    savings = {run: counts[id] * (len(run) - 1) for run, id in learnt.get_vocab().items()}
    return sorted(filter(savings.__getitem__, savings), key=lambda run: (-savings[run], run))
