"""`fix`: the same run, then a draft of each file, which must read back as meant before it lands."""

import os
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from tokcheck.core.config import Configuration
from tokcheck.core.errors import TokcheckError, os_cause
from tokcheck.core.finding import Safety
from tokcheck.core.wording import listed
from tokcheck.pipeline.baseline import Baseline, baseline_of
from tokcheck.pipeline.outcome import Fixed, Outcome
from tokcheck.pipeline.plan import Plan, Uses
from tokcheck.pipeline.planning import planned
from tokcheck.pipeline.rewrite import CannotRewriteError, Rewrite, version_of
from tokcheck.pipeline.run import Observer, Run, require_a_rule
from tokcheck.write.inplace.patches import USE_PREPARE, why_not_in_place


def fix(
    paths: Sequence[str],
    configuration: Configuration,
    observer: Observer,
    fixes: frozenset[Safety],
    is_diff: bool,
) -> Outcome:
    with (
        planned(paths, configuration, preparing=False, on_cold=observer.resolving) as (plan, uses),
        ExitStack() as stack,
    ):
        require_a_rule(plan)
        left, baseline = _left_alone(plan), baseline_of(plan.settings)
        fixable = [
            at
            for at, job in enumerate(plan.checked)
            if not job.source.problem and job.source.path not in left
        ]
        versions = {at: version_of(plan.files[at].source) for at in fixable}
        files = list(plan.files)
        for at in fixable:
            files[at] = replace(
                files[at], writes="diff" if is_diff else "source", fixes=fixes, keeps_contents=True
            )
        try:
            spool = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tokcheck-")))
            run = Run(replace(plan, files=tuple(files), spool=spool), uses, observer, baseline=baseline)
        except OSError as error:
            raise TokcheckError(f"Cannot write to {tempfile.gettempdir()}: {os_cause(error)}.") from None

        as_read = run.as_read
        rewrites = {at: stack.enter_context(Rewrite(run, at, versions[at])) for at in fixable}
        if rewrites := {at: each for at, each in rewrites.items() if each.is_wanted}:
            observer.begin("Writing", sum(len(run.total.files[at].spools) for at in rewrites))
            rewrites = {at: each for at, each in rewrites.items() if _drafted(each, observer, left)}
            run = _lint_drafts(plan, uses, observer, baseline, rewrites, left)
        if not is_diff:
            for rewrite in rewrites.values():
                rewrite.check_unchanged()
            for rewrite in rewrites.values():
                rewrite.publish()
        outcome = run.outcome()
        saved = as_read.tokens - outcome.as_left.tokens if as_read and outcome.as_left else None
        fixed = _summary(list(rewrites.values()), left, fixes, is_diff, saved)
        return replace(outcome, as_read=as_read, fixed=fixed)


def _drafted(rewrite: Rewrite, observer: Observer, left: dict[str, str]) -> bool:
    try:
        rewrite.write(observer)
    except CannotRewriteError as error:
        left[rewrite.path] = str(error)
        return False
    return bool(rewrite.edits_by_rule)


def _left_alone(plan: Plan) -> dict[str, str]:
    """Why, for each path that cannot be rewritten."""
    readable = [job for job in plan.checked if not job.source.problem]
    foreign = {job.source.path: why for job in readable if (why := why_not_in_place(job.source))}
    if len(foreign) == len(plan.checked):
        path, why = next(iter(foreign.items()))
        others = f" The same goes for {listed(list(foreign)[1:], 3)}." if len(foreign) > 1 else ""
        raise TokcheckError(f"Cannot fix {path} in place: {why}.{others}")
    names = Counter(os.path.realpath(job.source.stream.file) for job in readable)
    for job in readable:
        stream = job.source.stream
        if names[os.path.realpath(stream.file)] > 1:
            foreign.setdefault(job.source.path, "it is named once for each split; name it once, whole")
    return foreign


def _lint_drafts(
    plan: Plan,
    uses: Uses,
    observer: Observer,
    baseline: Baseline | None,
    rewrites: dict[int, Rewrite],
    left: dict[str, str],
) -> Run:
    """A draft that reads back otherwise than it was meant to moves from `rewrites` to `left`."""
    while True:
        files = tuple(rewrites[at].job(job) if at in rewrites else job for at, job in enumerate(plan.files))
        run = Run(replace(plan, files=files), uses, observer, baseline=baseline)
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
