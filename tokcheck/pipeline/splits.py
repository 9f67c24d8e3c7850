"""Which split each row of a prepared dataset goes to."""

import re
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from tokcheck.pipeline.holdout import LINKS, held_out
from tokcheck.pipeline.plan import Plan
from tokcheck.pipeline.run import Run


@dataclass(frozen=True)
class Division:
    # Of each file.
    splits: list[str]
    # For each row of each file, under --test-size.
    is_test: list[NDArray[np.bool_]] | None = None
    # Whether --test-size leaves rows in both splits.
    is_met: bool = True

    def held_out(self, file: int, start: int, end: int) -> frozenset[int]:
        """The numbers of those rows that go to the test split."""
        found = np.flatnonzero(self.is_test[file][start:end]) + start + 1 if self.is_test else ()
        return frozenset(map(int, found))


def own_splits(plan: Plan) -> list[str]:
    """Those of a saved or Hub dataset that has several, which stay apart."""
    sources = [job.source for job in plan.checked]
    splits = [each.split or "" for each in sources if each.container.format != "xlsx"]
    is_divided = len(splits) == len(sources) and all(re.fullmatch(r"\w[\w.-]*", name) for name in splits)
    return list(dict.fromkeys(splits)) if is_divided and len(set(splits)) > 1 else []


def divide(run: Run) -> Division:
    """Only training rows are billed."""
    settings, jobs = run.plan.settings, run.plan.checked
    if own_splits(run.plan):
        for file in run.files:
            file.rows["billed"] *= not file.source.is_for_evaluation
        return Division([job.source.split or "" for job in jobs])
    splits = ["train"] * len(jobs)
    if not settings.test_size:
        return Division(splits)

    starts = list(accumulate((len(file.rows) for file in run.files), initial=0))
    by_file = [np.frombuffer(total.links, LINKS) for total in run.total.files[: len(jobs)]]
    links = np.concatenate(by_file)
    links["row"] += np.repeat(starts[:-1], list(map(len, by_file)))
    dropped = [starts[file] + row - 1 for file, row in run.dropped]
    is_test = held_out(links[~np.isin(links["row"], dropped)], starts[-1], settings.test_size, settings.seed)
    if is_test is None:
        return Division(splits, is_met=False)
    of_files = np.split(is_test, starts[1:-1])
    for file, own in zip(run.files, of_files, strict=True):
        file.rows["billed"][own] = 0
    return Division(splits, of_files)
