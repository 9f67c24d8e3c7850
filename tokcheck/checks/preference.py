"""The preference/* rules check pairs of a chosen and a rejected answer."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokcheck.analysis.dedup.digests import side_digest
from tokcheck.analysis.dedup.similarity import first_alike
from tokcheck.batch.checked import CheckedBatch, Collector, PerRow
from tokcheck.batch.rows import Batch
from tokcheck.checks.support.facts import DatasetFacts, FileFacts
from tokcheck.checks.support.samples import rows
from tokcheck.checks.support.stages import all_files, examples, files, tokens
from tokcheck.core.example import MESSAGE_KEYS, Completion, Conversation, Judged, Preference, Record
from tokcheck.core.finding import excerpt_at
from tokcheck.core.paths import FieldPath
from tokcheck.core.patterns import regex
from tokcheck.core.rule import Place, Violation
from tokcheck.formats.transcripts import has_answer_mark

_ENOUGH_PAIRS = 10
_MOST = 2 / 3
_SCORE = regex("score|rating|reward|rank|grade|votes")
# By these, the lower may well be the better.
_NO_SCORE = regex("tox|harm|risk|loss|perplex|ppl|length|verbos|complex|error|std|var")
# Stands for the other answer of a KTO row.
_VERDICT = 1


def _pair(chosen: str, rejected: str, prompt: str = "Sky:") -> dict[str, str]:
    return {"prompt": prompt, "chosen": chosen, "rejected": rejected}


def _answers(pair: Preference) -> list[str]:
    """Give the text of the chosen answer and of the rejected one."""
    if sides := pair.find(Completion):
        return [side.completion for side in sides]
    return [
        "".join(f"{each.get('content') or ''}{each.get('tool_calls') or ''}" for each in turns)
        for turns in (side.messages[side.prompt_turns :] for side in pair.find(Conversation))
    ]


def _is_same(pair: Preference) -> bool:
    if sides := pair.find(Conversation):
        one, other = ([list(map(turn.get, MESSAGE_KEYS)) for turn in side.messages] for side in sides)
        return one == other
    return len(set(_answers(pair))) == 1


class LongerAnswers(Collector[Counter[int], Counter[int]]):
    """Count the pairs by their longer answer: 1 for the chosen one, -1 for the rejected one, or 0."""

    def start(self) -> Counter[int]:
        return Counter()

    def collect(self, checked: CheckedBatch) -> Counter[int]:
        answers = (_answers(pair) for _, pair in checked.batch.pairs)
        return Counter(int(np.sign(len(chosen) - len(rejected))) for chosen, rejected in answers)

    def merge(self, total: Counter[int], part: Counter[int], before: Place) -> Counter[int]:
        return total + part


@examples.rule(
    "preference/identical",
    "error",
    hint="Remove the pair. If the answers differ only after the limit, raise --max-length.",
    failing=rows(_pair(" blue", " blue")),
    passing=rows(_pair(" blue", " Blue")),
)
def identical(batch: Batch) -> Iterator[Violation]:
    """The chosen and the rejected answer are the same.

    The pair gives no gradient, and trainers silently keep it. Answers that become the same once they are
    tokenized or truncated are reported too.
    """
    for row, pair in batch.pairs:
        if _is_same(pair):
            yield Violation("The chosen and the rejected answer are the same", row)


@tokens.extend(identical)
def _identical_tokens(batch: Batch) -> Iterator[Violation]:
    limit = batch.context.limit
    for row, pair in batch.pairs:
        if not row.tokens or row.tokens.target is not None or _is_same(pair):
            continue
        one, other = (each.ids for each in row.sequences)
        answer_begins = row.tokens.answers[0][0] if row.tokens.answers else 0
        if np.array_equal(one, other):
            yield Violation("The two answers render to the same tokens", row)
        elif limit and answer_begins < limit and np.array_equal(one[:limit], other[:limit]):
            message = f"The two answers are the same up to the limit of {limit:,} tokens"
            yield Violation(message, row, is_about_limit=True)


@examples.rule(
    "preference/ambiguous-prompt",
    "warning",
    hint='Put the prompt in a "prompt" column, and only the answers in "chosen" and "rejected".',
    failing=rows({"chosen": "Blue, by day.", "rejected": "Green, by day."}),
    passing=rows({"chosen": "The sky is blue.", "rejected": "The sky is green."}),
    once="if every row",
    follows=("preference/identical", "row/empty-answer"),
)
def ambiguous_prompt(batch: Batch) -> Iterator[Violation]:
    """The trainer would take the wrong text as the prompt.

    Without a prompt column, the trainer takes the text that both sides begin with as the prompt. That text
    may be empty, or may end before the last answers. With a prompt column, answers that repeat the prompt
    make the model train on the prompt as well.
    """
    for row, pair in batch.pairs:
        if sides := pair.find(Completion):
            if problem := _misplaced_prompt(sides, pair.implicit):
                text, at = sides[0].prompt + sides[0].completion, len(sides[0].prompt)
                yield Violation(problem, row, (), excerpt_at(text, at, at + 1))
        elif pair.implicit:
            chosen = pair.find(Conversation)[0]
            if isinstance((row.record or {}).get("prompt"), str | list):
                yield Violation('Both answers repeat the turns of "prompt"', row, ("prompt",))
            elif "user" in chosen.roles[chosen.prompt_turns :]:
                yield Violation("The two conversations differ before their last answers", row)


def _misplaced_prompt(sides: list[Completion], is_implicit: bool) -> str | None:
    prompt = sides[0].prompt.strip()
    if not prompt:
        return "The two sides begin differently, so the prompt is empty" if is_implicit else None
    if is_implicit and any(has_answer_mark(side.completion) for side in sides):
        return "The two conversations differ before their last answers"
    if not is_implicit and all(side.completion.lstrip().startswith(prompt) for side in sides):
        return "Both answers begin with the prompt"
    return None


class Rankings(PerRow):
    """Hash each pair's prompt with its better answer and with its worse. A KTO row has only one of them."""

    dtype = np.dtype([("better", np.uint64), ("worse", np.uint64)])

    def collect(self, checked: CheckedBatch) -> NDArray[Any]:
        hashes = np.zeros(len(checked.rows), self.dtype)
        for row in checked.kept:
            assert row.example is not None
            keys = [side_digest(side, row) for side in row.example.sides]
            if isinstance(row.example, Judged):
                keys = [keys[0], _VERDICT] if row.example.is_desirable else [_VERDICT, keys[0]]
            hashes[row.number - 1] = tuple(keys) if row.example.judges_answers else (0, 0)
        return hashes


@all_files.rule(
    "preference/contradiction",
    "warning",
    hint="Decide which answer is better, then remove the row that says otherwise, or swap its answers.",
    failing=rows(_pair(" blue", " green"), _pair(" green", " blue")),
    passing=rows(_pair(" blue", " green"), _pair(" green", " red")),
    tasks=("preference", "kto"),
    collectors=(Rankings(),),
)
def contradiction(facts: DatasetFacts) -> Iterator[Violation]:
    """A row's preference is contradicted by another row, or by its own scores.

    Two pairs that rank the same answers in opposite order cancel each other out. So do two KTO rows with
    the same answer and opposite labels. If a pair's own scores favour the rejected answer, a script
    probably swapped its answers, and it teaches the opposite of what was judged. Scores are read from
    columns such as score_chosen and rejected_rating, and a tie is fine.
    """
    hashes = facts.per_row(Rankings)
    keys = np.sort(np.stack([hashes["better"], hashes["worse"]], axis=1), axis=1)
    firsts, is_rising = first_alike(keys), hashes["better"] < hashes["worse"]
    for position in np.flatnonzero(is_rising != is_rising[firsts]).tolist():
        place, other = facts.place(position), facts.place(int(firsts[position]))
        what = "judges the same answer" if _VERDICT in keys[position] else "ranks the same answers"
        name = facts.name(other, place.file)
        yield Violation(f"This row {what} as {name} does, with the opposite result", place, partner=other)


@examples.extend(contradiction)
def _against_its_scores(batch: Batch) -> Iterator[Violation]:
    for row, _ in batch.pairs:
        nested = (((key,), each) for key, each in (row.record or {}).items() if isinstance(each, dict))
        found = (
            each for path, holder in (((), row.record or {}), *nested) for each in _overturned(holder, path)
        )
        for message, path in islice(found, 1):
            yield Violation(message, row, path)


def _overturned(holder: Record, path: FieldPath) -> Iterator[tuple[str, FieldPath]]:
    for better, worse, is_rank in _score_columns(tuple(holder)):
        one, other = _number(holder[better]), _number(holder[worse])
        if one is not None and other is not None and (one > other if is_rank else one < other):
            yield f"{better} is {one:g}, and {worse} is {other:g}", (*path, better)


@lru_cache(maxsize=64)
def _score_columns(keys: tuple[str, ...]) -> list[tuple[str, str, bool]]:
    """Pair the columns that score the two answers, and say of each pair whether the lower one wins."""
    names = {key.strip().lower(): key for key in keys}
    scores = (
        name for name in names if "chosen" in name and _SCORE.search(name) and not _NO_SCORE.search(name)
    )
    pairs = ((name, name.replace("chosen", "rejected")) for name in scores)
    return [(names[one], names[other], "rank" in one) for one, other in pairs if other in names]


def _number(value: Any) -> float | None:
    with suppress(TypeError, ValueError, OverflowError):  # A table has its numbers as text.
        return float(value)
    return None


@files.rule(
    "preference/length-bias",
    "info",
    hint="Add pairs in which the shorter answer wins, or use a loss that is normalized by length.",
    failing=rows(*(_pair(" a deep blue", " red", f"Sky {n}:") for n in range(_ENOUGH_PAIRS))),
    passing=rows(
        *(_pair(" blue", " red" if n % 2 else " a deep red", f"Sky {n}:") for n in range(_ENOUGH_PAIRS))
    ),
    collectors=(LongerAnswers(),),
)
def length_bias(file: FileFacts) -> Iterator[Violation]:
    """The longer answer wins in most pairs.

    The model can then learn to prefer length instead of quality. This is reported when at least ten pairs
    have answers of different lengths, and the longer answer is chosen in at least two thirds of them.
    Length is counted in characters.
    """
    pairs = file.total(LongerAnswers)
    unequal, longer = pairs[1] + pairs[-1], pairs[1]
    if unequal >= _ENOUGH_PAIRS and longer >= _MOST * unequal:
        yield Violation(
            f"The chosen answer is longer in {longer:,} of {unequal:,} pairs ({longer / unequal:.0%})"
        )
