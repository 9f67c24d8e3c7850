"""Start the check of the whole data in the background, and give the viewer its results as they come."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from tokcheck.commands.lint import linted
from tokcheck.commands.outcome import Outcome
from tokcheck.commands.shared import for_the_report, require_a_rule
from tokcheck.commands.view.details import DetailReader
from tokcheck.commands.view.pages import Browsing, PageWriter
from tokcheck.commands.view.rows import RowTable
from tokcheck.core.errors import TokcheckError, os_cause
from tokcheck.core.finding import Finding
from tokcheck.core.settings.config import Configuration
from tokcheck.engine.baseline import Baseline, open_baseline
from tokcheck.engine.executors.processes import worker_pool
from tokcheck.engine.inputs import NO_INPUTS, InMemoryInputs
from tokcheck.engine.observer import Observer, SilentObserver
from tokcheck.engine.plan import Plan
from tokcheck.engine.planning import planned
from tokcheck.engine.run import run_plan
from tokcheck.engine.sources import OpenOptions
from tokcheck.io.source import why_absent

# What the viewer keeps of the run's outcome, which is itself too large to send.
Summary = TypeVar("Summary")
Checked = tuple[Summary, dict[tuple[int, int], list[Finding]]]

_LISTED_IN_SUMMARY = 10
# The check yields the processor to the viewer, so that keys are answered at once.
_NICENESS = 10


class Session(Generic[Summary]):
    def __init__(self, plan: Plan, folder: Path, check: Future[Checked[Summary]]) -> None:
        self.plan, self._check = plan, check
        self.table = RowTable(folder, plan.settings.lists)
        self.details = DetailReader(plan, folder, self.table)
        # One of them is set when the check has ended.
        self.summary: Summary | None = None
        self.failure: BaseException | None = None

    @property
    def is_checking(self) -> bool:
        return self.summary is None and self.failure is None

    @property
    def progress(self) -> float:
        return min(1.0, self.table.weight / max(1, sum(job.source.stream.size for job in self.plan.checked)))

    def poll(self) -> bool:
        """Take in what the check has done since the last call, and tell whether there was anything."""
        if not self.is_checking:
            return False
        has_ended = self._check.done()  # Asked first, so that its last pages are read below.
        has_new = self.table.read_new_pages()
        if has_ended and (failure := self._check.exception()):
            self.failure = failure
        elif has_ended:
            self.summary, late = self._check.result()
            self.table.finish(late)
        return has_new or has_ended


@contextmanager
def viewing(
    paths: Sequence[str],
    configuration: Configuration,
    observer: Observer,
    summarize: Callable[[Outcome], Summary],
    inputs: InMemoryInputs = NO_INPUTS,
) -> Iterator[Session[Summary]]:
    """Open the data as `lint` does, and start to check it. Leaving stops the check and removes the pages."""
    with (
        planned(
            paths, configuration, observer, OpenOptions(discovers=True, takes_prepared_model=True), inputs
        ) as plan,
        tempfile.TemporaryDirectory(prefix="tokcheck-") as folder,
    ):
        require_a_rule(plan)
        if absent := why_absent(job.source for job in plan.files):
            raise TokcheckError(f"{'. '.join(absent)}.")
        cap = _LISTED_IN_SUMMARY if plan.settings.max_findings is None else plan.cap
        plan = replace(for_the_report(plan).unrolling().collecting(Browsing()), cap=cap)
        work = partial(_check, plan, open_baseline(plan.settings, False), Path(folder), summarize)
        with worker_pool(1, True, work) as submit:
            yield Session(plan, Path(folder), submit(()))


def _check(
    plan: Plan, baseline: Baseline | None, folder: Path, summarize: Callable[[Outcome], Summary]
) -> Checked[Summary]:
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    writer = PageWriter(folder)
    try:
        run = run_plan(plan, SilentObserver(), baseline, listener=writer)
    except OSError as error:
        advice = "Set TMPDIR to a folder with more room."
        raise TokcheckError(f"Cannot keep the rows in {folder.parent}: {os_cause(error)}. {advice}") from None
    return summarize(linted(run)), writer.late
