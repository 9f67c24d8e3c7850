"""Which split each row of a prepared dataset goes to."""

import re
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from tokcheck.core.wording import count, listed
from tokcheck.dataset.holdout import LINKS, held_out
from tokcheck.engine.plan import Plan
from tokcheck.engine.run import Observer, Run
from tokcheck.io.sources.split_names import SPLITS, TRAIN, is_held_out, split_name

MERGE_ADVICE = "--merge-splits trains on all of it"


@dataclass(frozen=True)
class Division:
    """The split of every row, or why there is none."""

    # Of each file.
    splits: list[str]
    # For each row of each file: the position in SPLITS of the split that it goes to instead, or 0.
    moves: list[NDArray[np.uint8]] | None = None
    refusal: str | None = None
    # --test-size would leave a split empty.
    is_unmet: bool = False

    @property
    def is_divided(self) -> bool:
        return self.moves is not None or len(set(self.splits)) > 1

    def moved(self, file: int, start: int, end: int) -> dict[int, str]:
        """Give the rows in this range that do not go to their file's split, by their numbers."""
        codes = self.moves[file][start:end] if self.moves else np.zeros(0, np.uint8)
        return {start + at + 1: SPLITS[codes[at]] for at in np.flatnonzero(codes).tolist()}


def splits_of_files(plan: Plan) -> list[str]:
    """Name the split of each file. Data that is all of one split is simply the training data."""
    names = [_storable(job.source.split) if job.source.split else None for job in plan.checked]
    trained = next((name for name in names if name and split_name(name) and not is_held_out(name)), TRAIN)
    splits = [name or trained for name in names]
    return splits if len(set(splits)) > 1 else [TRAIN] * len(splits)


def _storable(split: str) -> str:
    """It becomes the name of a file, which a slice such as test[:100] cannot be."""
    if re.fullmatch(r"\w[\w.-]*", split):
        return split
    name = split_name(split)
    return name.split if name else TRAIN


def divide(run: Run, observer: Observer) -> Division:
    """Settle the splits, and take the rows that are held out off the bill."""
    splits = splits_of_files(run.plan)
    division = divide_by_column(run, splits) or _by_test_size(run, splits, observer) or Division(splits)
    for at, file in enumerate(run.files):
        file.rows["billed"] *= not is_held_out(splits[at])
        if division.moves:
            file.rows["billed"][division.moves[at] > 0] = 0
    return division


def divide_by_column(run: Run, splits: list[str]) -> Division | None:
    """Divide the rows as a column of theirs says. None when no column names several splits."""
    codes, is_sure = (
        np.concatenate([file.rows[name][file.rows["is_usable"]] for file in run.files])
        for name in ("split", "is_split_sure")
    )
    present = [SPLITS[code] for code in np.unique(codes).tolist()]
    held = list(filter(is_held_out, present))
    if len(present) < 2 or not held or not (TRAIN in present or is_sure.any()):
        return None
    marked = f"a column marks rows as {listed(held)}"
    if TRAIN not in present or ("" in present and not is_sure.any()):
        return Division(splits, refusal=f"{marked}: move those to a file for --eval; or {MERGE_ADVICE}")
    if run.plan.settings.test_size:
        return Division(splits, refusal=f"{marked}: leave out --test-size, or add --merge-splits")
    moves = [file.rows["split"] * (file.rows["split"] != SPLITS.index(TRAIN)) for file in run.files]
    return Division(splits, moves)


def _by_test_size(run: Run, splits: list[str], observer: Observer) -> Division | None:
    settings = run.plan.settings
    if not settings.test_size:
        return None
    starts = list(accumulate((len(file.rows) for file in run.files), initial=0))
    by_file = [np.frombuffer(total.links, LINKS) for total in run.total.files[: len(run.files)]]
    links = np.concatenate(by_file)
    links["row"] += np.repeat(starts[:-1], list(map(len, by_file)))
    dropped = [starts[file] + row - 1 for file, row in run.dropped]
    links = links[~np.isin(links["row"], dropped)]
    held = held_out(links, run.dataset.near_groups(), settings.test_size, settings.seed)
    if held is None:
        return Division(splits, is_unmet=True)
    if held.templated:
        observer.notice(
            f"{count(held.templated, 'row')} follow a few templates, and are too many to keep on one side. "
            "The test split measures those templates, and not new wording."
        )
    return Division(splits, np.split(held.is_test * np.uint8(SPLITS.index("test")), starts[1:-1]))
