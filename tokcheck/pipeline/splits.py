"""Which split each row of a prepared dataset goes to."""

import re
from collections.abc import Callable
from itertools import accumulate

import numpy as np

from tokcheck.pipeline.holdout import LINKS, held_out
from tokcheck.pipeline.plan import Plan
from tokcheck.pipeline.run import Run


def own_splits(plan: Plan) -> list[str]:
    """Those of a saved or Hub dataset that has several, which stay apart."""
    sources = [job.source for job in plan.checked]
    splits = [each.split or "" for each in sources if each.container.format != "xlsx"]
    is_divided = len(splits) == len(sources) and all(re.fullmatch(r"\w[\w.-]*", name) for name in splits)
    return list(dict.fromkeys(splits)) if is_divided and len(set(splits)) > 1 else []


def divide(run: Run) -> Callable[[int, int], str] | None:
    """What gives a row's split. None when --test-size cannot be met. Only training rows are billed."""
    settings, jobs = run.plan.settings, run.plan.checked
    if own_splits(run.plan):
        for file in run.files:
            file.rows["billed"] *= not file.source.is_for_evaluation
        return lambda file, row: jobs[file].source.split or ""
    if not settings.test_size:
        return lambda file, row: "train"

    starts = list(accumulate((len(file.rows) for file in run.files), initial=0))
    by_file = [np.frombuffer(total.links, LINKS) for total in run.total.files[: len(jobs)]]
    links = np.concatenate(by_file)
    links["row"] += np.repeat(starts[:-1], list(map(len, by_file)))
    dropped = [starts[file] + row - 1 for file, row in run.dropped]
    is_test = held_out(links[~np.isin(links["row"], dropped)], starts[-1], settings.test_size, settings.seed)
    if is_test is None:
        return None
    for file, start in zip(run.files, starts, strict=False):
        file.rows["billed"][is_test[start : start + len(file.rows)]] = 0
    return lambda file, row: "test" if is_test[starts[file] + row - 1] else "train"
