"""Find the training rows that hold held-out data: whole, by their prompt, or by containing an item."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokcheck.analysis.dedup.containment import SHORT, without_templates
from tokcheck.analysis.dedup.keys import Keys
from tokcheck.analysis.dedup.questions import BOILERPLATE
from tokcheck.analysis.dedup.similarity import first_alike, positions
from tokcheck.checks.support.facts import DatasetFacts, FileFacts
from tokcheck.collectors.leaks import Leaks
from tokcheck.core.finding import Excerpt
from tokcheck.core.paths import FieldPath
from tokcheck.core.rule import Place
from tokcheck.core.wording import place_in_run


class Leak(NamedTuple):
    place: Place
    # The held-out file, and its row from 0.
    file: FileFacts
    row: int
    message: str
    path: FieldPath = ()
    excerpt: Excerpt | None = None
    # The file is a split of the data itself, and was not named by --eval.
    is_own_split: bool = False


def find_leaks(facts: DatasetFacts) -> list[Leak]:
    return list(_leaks(facts))


def _leaks(facts: DatasetFacts) -> Iterator[Leak]:
    """Yield at most one leak for each row and file of --eval, and then those of the data's own splits."""
    own_splits = [file for file in facts.files if not file.source.prepared and file.is_held_out.any()]
    if not facts.held_out and not own_splits:
        return
    exact, contained = _ExactMatches(facts), list(_contained(facts))
    for file in facts.held_out:
        leaks = {each.place: each for each in contained if each.file is file}
        matches, is_whole = exact.among(file.keys)
        for at in np.flatnonzero(matches >= 0).tolist():
            place, row = facts.place_of_key(at), int(matches[at])
            message = _also_at(file, row, "row" if is_whole[at] else "prompt")
            leaks[place] = leaks.get(place, Leak(place, file, row, message))._replace(
                row=row, message=message
            )
        yield from map(leaks.__getitem__, sorted(leaks, key=lambda each: (each.file, each.row)))
    is_open = ~facts.is_held_out
    for file in own_splits:
        held = file.keys.only(file.is_held_out[file.keys.rows["row"]])
        matches, is_whole = exact.among(held)
        # A whole copy is dataset/duplicate.
        for at in np.flatnonzero((matches >= 0) & ~is_whole & is_open).tolist():
            row = int(held.rows["row"][matches[at]])
            yield Leak(facts.place_of_key(at), file, row, _also_at(file, row, "prompt"), is_own_split=True)
        is_open &= matches < 0


def _contained(facts: DatasetFacts) -> Iterator[Leak]:
    every = (
        each.benchmarks for file in facts.files for each in file.job.collectors if isinstance(each, Leaks)
    )
    if (benchmarks := next(every, None)) is None:
        return
    totals = [file.total(Leaks) for file in facts.files]
    matches = np.concatenate([each.matches.array for each in totals])
    files = np.repeat(np.arange(len(totals)), [len(each.matches.array) for each in totals])
    keys = np.stack([matches["words"], matches["item"].astype(np.uint64)], axis=1)
    is_short = benchmarks.items.sizes(matches["item"]) < SHORT
    stands = without_templates(matches, is_short, first_alike(keys) == positions(len(keys)))
    for at, (row, item, share, _) in zip(files[stands].tolist(), matches[stands].tolist(), strict=True):
        held, held_row = facts.held_out[benchmarks.files[item]], int(benchmarks.rows[item])
        how_much = "all" if share >= 1 else f"{min(share, 0.99):.0%}"
        message = f"The row contains {how_much} of the prompt at {_named(held, held_row)}"
        place = Place(row + 1, int(facts.files[at].rows["line"][row]), at)
        yield Leak(place, held, held_row, message, *totals[at].quotes.get((row, item), ((), None)))


def _named(file: FileFacts, index: int) -> str:
    return place_in_run(file.source.path, index + 1, int(file.rows["line"][index]))


def _also_at(file: FileFacts, index: int, what: str) -> str:
    return f"The {what} is also at {_named(file, index)}"


class _ExactMatches:
    """This compares whole rows, prompts and turns by their hashes, which serves the shortest ones too."""

    def __init__(self, facts: DatasetFacts) -> None:
        self._digests, self._prompts, self._turns = (
            facts.keys("digest")[:, 0],
            facts.keys("prompt") * (facts.keys("question") != 0),  # A blank prompt is no held-out item.
            facts.turns(),
        )
        is_new = first_alike(self._prompts) == positions(len(self._prompts))
        self._questions = _without_boilerplate(facts.keys("question"), is_new)
        self._turns["digest"] = _without_boilerplate(self._turns["digest"], is_new[self._turns["row"]])

    def among(self, held: Keys) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Give each row the index of a held-out one that it matches, or -1, and whether it matches whole."""
        whole = _found_in(self._digests, held.rows["digest"][:, 0])
        by_own_turn = np.full(len(whole), -1)
        np.maximum.at(
            by_own_turn, self._turns["row"], _found_in(self._turns["digest"], held.rows["question"])
        )
        matches = whole
        for weaker in (
            _found_in(self._prompts, held.rows["prompt"]),
            _found_in(self._questions, held.rows["question"]),
            by_own_turn,
            np.append(held.turns["row"], -1)[_found_in(self._questions, held.turns["digest"])],
        ):
            matches = np.where(matches >= 0, matches, weaker)
        return matches, whole >= 0


def _without_boilerplate(keys: NDArray[np.uint64], counts: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Replace with zero each key that many rows have, among the rows that count."""
    _, groups = np.unique(keys, return_inverse=True)
    return keys * (np.bincount(groups, counts)[groups] < BOILERPLATE)


def _found_in(keys: NDArray[np.uint64], others: NDArray[np.uint64]) -> NDArray[np.intp]:
    """Give each key the index of the first of `others` that equals it, or -1. Zero equals nothing."""
    if not len(others):
        return np.full(len(keys), -1)
    distinct, firsts = np.unique(others, return_index=True)
    at = np.minimum(np.searchsorted(distinct, keys), len(distinct) - 1)
    return np.where((distinct[at] == keys) & (keys != 0), firsts[at], -1)
