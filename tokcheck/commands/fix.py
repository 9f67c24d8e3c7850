"""`fix` writes a draft of each file, which must read back as meant before it lands."""

import os
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from tokcheck.collectors.counts import AsRead
from tokcheck.commands.lint import linted
from tokcheck.commands.outcome import Fixed, Outcome
from tokcheck.commands.shared import for_the_report, require_a_rule, tally_as_read
from tokcheck.core.errors import TokcheckError, os_cause
from tokcheck.core.finding import Safety
from tokcheck.core.settings.config import Configuration
from tokcheck.core.wording import listed
from tokcheck.dataset.inplace.revise import SpillRevisions, can_hold
from tokcheck.dataset.inplace.rewrite import CannotRewriteError, Rewrite
from tokcheck.engine.baseline import Baseline, open_baseline
from tokcheck.engine.observer import Observer
from tokcheck.engine.plan import Plan
from tokcheck.engine.planning import planned
from tokcheck.engine.run import RunResult, run_plan
from tokcheck.engine.sources import OpenOptions
from tokcheck.io.source import Source
from tokcheck.io.stamps import require_unchanged
from tokcheck.io.writers.inplace.patches import USE_PREPARE, why_not_in_place


def fix(
    paths: Sequence[str],
    configuration: Configuration,
    observer: Observer,
    fixes: frozenset[Safety],
    is_diff: bool,
) -> Outcome:
    with ExitStack() as drafts:
        with planned(paths, configuration, observer, OpenOptions(keeps_files_whole=True)) as plan:
            require_a_rule(plan)
            left = _left_alone(plan, configuration.writable_roots(paths))
            outcome, rewrites = _draft(for_the_report(plan), observer, fixes, is_diff, left, drafts)
        if not is_diff:
            for rewrite in rewrites:
                rewrite.require_no_writer()
            require_unchanged(plan.stamps)
            for rewrite in rewrites:
                rewrite.publish()
    return outcome


def _draft(
    plan: Plan,
    observer: Observer,
    fixes: frozenset[Safety],
    is_diff: bool,
    left: dict[str, str],
    drafts: ExitStack,
) -> tuple[Outcome, list[Rewrite]]:
    """Write a draft of each file that has fixes, and lint the result. Closing `drafts` removes them."""
    baseline = open_baseline(plan.settings)
    fixable = [
        at for at, job in enumerate(plan.checked) if not job.source.problem and job.source.path not in left
    ]
    try:
        spill = SpillRevisions(
            Path(drafts.enter_context(tempfile.TemporaryDirectory(prefix="tokcheck-"))), is_diff
        )
        files = list(plan.files)
        for at in fixable:
            files[at] = replace(files[at], fixes=fixes, can_hold=can_hold).collecting(spill, AsRead())
        run = run_plan(replace(plan, files=tuple(files)), observer, baseline)
    except OSError as error:
        raise TokcheckError(f"Cannot write to {tempfile.gettempdir()}: {os_cause(error)}.") from None
    as_read = tally_as_read(run)
    rewrites = {at: drafts.enter_context(Rewrite(run, at, is_diff)) for at in fixable}
    if rewrites := {at: each for at, each in rewrites.items() if each.is_wanted}:
        observer.begin("Writing", sum(len(each.revised.spills) for each in rewrites.values()))
        rewrites = {at: each for at, each in rewrites.items() if _drafted(each, observer, left)}
        run = _lint_drafts(plan, observer, baseline, rewrites, left)
    require_unchanged(plan.stamps)  # The last run may have read only drafts.
    outcome, drafted = linted(run), list(rewrites.values())
    saved = as_read.tokens - outcome.as_left.tokens if as_read and outcome.as_left else None
    return replace(outcome, as_read=as_read, fixed=_summary(drafted, left, fixes, is_diff, saved)), drafted


def _drafted(rewrite: Rewrite, observer: Observer, left: dict[str, str]) -> bool:
    try:
        rewrite.write(observer)
    except CannotRewriteError as error:
        left[rewrite.path] = str(error)
        return False
    return bool(rewrite.edits_by_rule)


def _left_alone(plan: Plan, roots: list[Path]) -> dict[str, str]:
    """Say why, for each path that cannot be rewritten."""
    readable = [job for job in plan.checked if not job.source.problem]
    whys = ((job.source, why_not_in_place(job.source) or _why_outside(job.source, roots)) for job in readable)
    foreign = {source.path: why for source, why in whys if why}
    if len(foreign) == len(plan.checked):
        path, why = next(iter(foreign.items()))
        others = f" The same goes for {listed(list(foreign)[1:], 3)}." if len(foreign) > 1 else ""
        raise TokcheckError(f"Cannot fix {path} in place: {why}.{others}")
    names = Counter(os.path.realpath(job.source.stream.file) for job in readable)
    for job in readable:
        stream = job.source.stream
        if names[os.path.realpath(stream.file)] > 1:
            foreign.setdefault(
                job.source.path, "the file is named more than once, split by split; name the whole file once"
            )
    return foreign


def _why_outside(source: Source, roots: list[Path]) -> str | None:
    """Refuse a file outside the roots. A cloned config or link must not choose what changes."""
    file = Path(source.path).resolve()
    if any(map(file.is_relative_to, roots)):
        return None
    return f"{file} lies outside {listed(map(str, roots), 2)}; to fix it, name it on the command line"


def _lint_drafts(
    plan: Plan,
    observer: Observer,
    baseline: Baseline | None,
    rewrites: dict[int, Rewrite],
    left: dict[str, str],
) -> RunResult:
    """Lint the drafts. One that reads back otherwise than meant moves from `rewrites` to `left`."""
    while True:
        files = tuple(rewrites[at].job(job) if at in rewrites else job for at, job in enumerate(plan.files))
        run = run_plan(replace(plan, files=files), observer, baseline)
        misread = {at: row for at, rewrite in rewrites.items() if (row := rewrite.first_misread_row(run))}
        if not misread:
            return run
        for at, row in misread.items():
            left[rewrites.pop(at).path] = f"with the fixes, row {row:,} would be misread; {USE_PREPARE}"


def _summary(
    rewrites: list[Rewrite], left: dict[str, str], fixes: frozenset[Safety], is_diff: bool, saved: int | None
) -> Fixed:
    return Fixed(
        is_diff=is_diff,
        is_unsafe="unsafe" in fixes,
        files=[each.path for each in rewrites],
        rows_changed=sum(each.rows_changed for each in rewrites),
        rows_removed=sum(len(each.removed) for each in rewrites),
        edits_by_rule=sum((each.edits_by_rule for each in rewrites), Counter()),
        tokens_saved=saved,
        rejects=[each.rejects for each in rewrites if each.removed],
        left=left,
        edits=[edit for each in rewrites for edit in each.edits],
    )
