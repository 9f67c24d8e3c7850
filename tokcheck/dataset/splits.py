"""Decide which split each row of a prepared dataset goes to."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tokcheck.checks.support.classes import classes_in, label_uses
from tokcheck.collectors.labels import Labels
from tokcheck.core.settings.declared import RunSettings
from tokcheck.core.wording import count, listed
from tokcheck.dataset.holdout import Links, held_out
from tokcheck.dataset.index import RowIndex
from tokcheck.engine.observer import Observer
from tokcheck.engine.plan import Plan
from tokcheck.engine.run import RunResult
from tokcheck.io.sources.split_names import SPLITS, TRAIN, is_held_out, split_name

MERGE_ADVICE = "add --merge-splits to train on all of the data"


@dataclass(frozen=True)
class Division:
    """A division has the index with every row in its split, or says why that cannot be done."""

    index: RowIndex
    refusal: str | None = None
    # --test-size would leave a split empty.
    is_unmet: bool = False


def file_splits(plan: Plan) -> list[str]:
    """Name the split of each file. Data that is all of one split is simply the training data."""
    names = [_storable(job.source.split) if job.source.split else None for job in plan.checked]
    trained = next((name for name in names if name and split_name(name) and not is_held_out(name)), TRAIN)
    splits = [name or trained for name in names]
    return splits if len(set(splits)) > 1 else [TRAIN] * len(splits)


def _storable(split: str) -> str:
    """Give a split a name that can be a file's, which a slice such as test[:100] cannot be."""
    if re.fullmatch(r"\w[\w.-]*", split):
        return split
    name = split_name(split)
    return name.split if name else TRAIN


def divide(index: RowIndex, run: RunResult, observer: Observer, test_size: str | None) -> Division:
    """Settle the splits: as a column of the rows says, or by --test-size, or else by their files."""
    settings = run.plan.settings
    if division := divide_by_column(index, settings):
        return division
    if not test_size:
        return Division(index)
    by_file = [file.total(Links).array for file in run.files]
    links = np.concatenate(by_file)
    links["row"] += np.repeat(index.starts[:-1], list(map(len, by_file)))
    links = links[~np.isin(links["row"], list(index.dropped))]
    held = held_out(links, run.dataset.near_groups(), _strata(index, run), test_size, settings.seed)
    if held is None:
        return Division(index, is_unmet=True)
    if held.templated:
        observer.notice(
            f"{count(held.templated, 'row')} follow a few text templates, "
            "and are too many to keep in one split. The test split therefore measures how well "
            "the model learns those templates, not how it handles new wording."
        )
    return Division(index.moving(held.is_test, "test"))


def _strata(index: RowIndex, run: RunResult) -> NDArray[np.intp]:
    """Give each row of a classifier its class, or the rarest of its classes. Any other row gets 0."""
    strata = np.zeros(len(index.counts), np.intp)
    if run.plan.task.name != "classification" or not (classes := classes_in(run.files)):
        return strata
    ranks = 1 + np.argsort(np.argsort(-np.array(classes.counts), kind="stable"))
    for start, file in zip(index.starts, run.files, strict=False):
        ids = np.array([classes.ids[name] for name in file.total(Labels).names], np.intp)
        uses = label_uses(file)
        np.maximum.at(strata, start + uses["row"].astype(np.intp), ranks[ids[uses["label"]]])
    return strata


def divide_by_column(index: RowIndex, settings: RunSettings) -> Division | None:
    """Divide the rows as a column of theirs says. None when no column names several splits."""
    codes, is_sure = (index.counts[name][index.counts["is_usable"]] for name in ("split", "is_split_sure"))
    present = [SPLITS[code] for code in np.unique(codes).tolist()]
    held = list(filter(is_held_out, present))
    if len(present) < 2 or not held or not (TRAIN in present or is_sure.any()):
        return None
    marked = f"a column marks rows as {listed(held)}"
    if TRAIN not in present or ("" in present and not is_sure.any()):
        return Division(index, f"{marked}: move those rows to a file for --eval, or {MERGE_ADVICE}")
    if settings.test_size:
        return Division(index, f"{marked}: leave out --test-size, or add --merge-splits")
    for split in held:
        index = index.moving(index.counts["split"] == SPLITS.index(split), split)
    return Division(index)
