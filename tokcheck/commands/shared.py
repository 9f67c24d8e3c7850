"""Commands share these steps, which lead from a plan to an outcome."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokcheck.batch.checked import Collector
from tokcheck.batch.job import FileJob
from tokcheck.batch.tally import Tally, sum_tallies
from tokcheck.checks.dataset import benchmark_counts
from tokcheck.checks.support import stages
from tokcheck.checks.support.facts import FileFacts, JobFacts
from tokcheck.collectors.counts import AsRead, tally_counts
from tokcheck.collectors.hashes import Identities
from tokcheck.collectors.token_samples import TokenSamples
from tokcheck.commands.outcome import Outcome, Written, summarize_lengths
from tokcheck.core.errors import TokcheckError
from tokcheck.core.finding import Finding
from tokcheck.core.wording import place_in_run, storable
from tokcheck.dataset.workload import build_workload, training_files
from tokcheck.engine.findings import Findings, run_rule
from tokcheck.engine.plan import BASE_COLLECTORS, Plan
from tokcheck.engine.rules import is_selected, running_rules
from tokcheck.engine.run import RunResult, add_general
from tokcheck.io.stamps import require_unchanged
from tokcheck.targets.pricing.estimate import Estimate
from tokcheck.targets.pricing.options import main_estimate


class NoRowsError(TokcheckError):
    pass


class JobCheck(NamedTuple):
    """This has the price of what would be trained on, and what the rules make of that as a whole."""

    cost: Estimate | None
    findings: Findings
    errors: list[str]


def require_a_rule(plan: Plan) -> None:
    selected = plan.context.settings.select
    # An essential rule runs unasked, so it counts only when it was selected.
    rules = [
        rule for rule in plan.rules.values() if not rule.essential or {rule.id, rule.family} & {*selected}
    ]
    if not any(is_selected(rule, job.context.settings) for job in plan.checked for rule in rules):
        raise TokcheckError("`select` and `ignore` leave no rule to run, so nothing would be checked.")


def for_the_report(plan: Plan) -> Plan:
    """Add the collectors that the report's format needs. A script may ask its report for any format."""
    if plan.is_library_call or plan.settings.format == "html":
        return plan.collecting(Identities(), TokenSamples())
    has_fingerprints = plan.settings.baseline or plan.settings.format not in ("text", "json", "csv")
    return plan.collecting(Identities()) if has_fingerprints else plan


def only_collecting(job: FileJob, plan: Plan, *collectors: Collector[Any, Any]) -> FileJob:
    """Narrow a job to these statistics, and to the rules that can stop a row."""
    rules = plan.rules
    stoppers = (
        id for id in job.running if (rules[id].blocking or rules[id].essential) and not rules[id].applies
    )
    running = frozenset((*stoppers, "file/empty"))
    return replace(job, reported=running, running=running, collectors=(*BASE_COLLECTORS, *collectors))


def check_job(
    run: RunResult,
    files: list[FileFacts],
    rows: int,
    all_rows: int,
    sizes: list[tuple[str, int]],
    lengths: NDArray[np.int32] | None = None,
) -> JobCheck:
    """Price and check the job. `rows` are for training, and `all_rows` counts those for validation too."""
    # One file stands for the job, and the order in which they were named must not choose it.
    job = min(run.plan.checked, key=lambda each: (not each.context.model, each.source.path))
    work = build_workload(sorted(files, key=lambda file: file.source.path), lengths)
    cost = main_estimate(job.context.target, work, job.context.settings) if work else None
    check = JobCheck(cost, Findings(run.plan.cap), [])
    for rule in running_rules(job, stages.jobs):
        for violation in run_rule(rule, JobFacts(job.context, rows, all_rows - rows, sizes, cost)):
            add_general(check.findings, rule, violation, run.baseline)
            check.errors.extend([violation.message] * (rule.severity_for(violation) == "error"))
    return check


def outcome_as_read(run: RunResult) -> Outcome:
    """Give the outcome for files that would be trained on as they stand."""
    sizes = [(file.source.path, file.source.stream.size) for file in run.files]
    rows, all_rows = (sum(len(file.rows) for file in each) for each in (training_files(run.files), run.files))
    return build_outcome(run, run.files, check_job(run, run.files, rows, all_rows, sizes))


def build_outcome(
    run: RunResult, files: list[FileFacts], job: JobCheck, written: Written | None = None
) -> Outcome:
    """Gather the results, unless an input has changed and they describe no file that exists."""
    plan, merged = run.plan, Findings(run.plan.cap)
    require_unchanged(plan.stamps)
    for part in (run.findings[0], job.findings, *run.findings[1:]):
        merged.merge(part)
    order = {storable(each.source.path): index for index, each in enumerate(plan.files)}

    def position(finding: Finding) -> tuple[int, int, str]:
        return order.get(finding.path or "", -1), finding.row or 0, finding.rule

    as_read = tally_as_read(run)
    return Outcome(
        settings=plan.settings,
        files=files,
        held_out=run.dataset.held_out,
        benchmarks=benchmark_counts(run.dataset),
        rules=plan.rules,
        findings=sorted((each for listed in merged.listed.values() for each in listed), key=position),
        counts=merged.counts,
        skipped=run.skipped,
        terms=run.dataset.terms,
        as_read=as_read,
        as_left=as_read and sum_tallies(tally_counts(file.rows) for file in files),
        lengths=summarize_lengths(files, written),
        cost=job.cost,
        passed_over=plan.passed_over,
        written=written,
        accepted=run.baseline.accepted() if run.baseline else None,
        training=plan.training,
    )


def tally_as_read(run: RunResult) -> Tally | None:
    """Count the data before any fix or cut, or give None without a model."""
    if not any(file.context.model for file in run.files):
        return None
    return sum_tallies(file.totals.get(AsRead) or tally_counts(file.rows) for file in run.files)


def require_rows(outcome: Outcome, has_rows: bool, otherwise: str) -> None:
    """Stop a command that lists no findings when it has no row to work on. The first error says why."""
    if outcome.absent:
        raise TokcheckError(f"{'. '.join(outcome.absent)}.")
    if not has_rows:
        errors = (each for each in outcome.findings if each.severity == "error")
        reasons = (
            f" {place_in_run(each.path or '', each.row, each.line)}: {each.message}. {each.hint}"
            for each in errors
        )
        raise NoRowsError(otherwise + next(reasons, ""))
