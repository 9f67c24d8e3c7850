"""`stats` and `cost`: the same run, measuring each row, with only the checks that can stop one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tokcheck.commands.outcome import Outcome
from tokcheck.core.errors import TokcheckError
from tokcheck.core.rule import Gathered
from tokcheck.core.settings.config import Configuration
from tokcheck.core.wording import place_in_run
from tokcheck.dataset.per_row import check_destination, write_per_row
from tokcheck.dataset.statistics import Statistics, summarize
from tokcheck.dataset.workload import build_workload
from tokcheck.engine.plan import FileJob, Plan
from tokcheck.engine.planning import planned
from tokcheck.engine.run import Observer, Run
from tokcheck.targets.pricing.estimate import Estimate, Workload
from tokcheck.targets.pricing.options import all_estimates


class NoRowsError(TokcheckError):
    pass


@dataclass(frozen=True)
class Costs:
    outcome: Outcome
    work: Workload
    estimates: list[Estimate]


def stats(
    paths: Sequence[str], configuration: Configuration, observer: Observer, per_row: Path | None
) -> Statistics:
    if per_row:
        check_destination(per_row)
    outcome = _count(paths, configuration, observer)
    if per_row:
        write_per_row(per_row, outcome.files)
    return summarize(outcome)


def cost(paths: Sequence[str], configuration: Configuration, observer: Observer) -> Costs:
    outcome = _count(paths, configuration, observer)
    if len({each.model for each in outcome.contexts}) > 1:
        raise TokcheckError(
            "The files are configured for different models: price them apart, or give --model."
        )
    context, work = outcome.contexts[0], build_workload(outcome.files, is_exact=True)
    assert work is not None
    return Costs(outcome, work, all_estimates(context.target, work, context.settings))


def _count(paths: Sequence[str], configuration: Configuration, observer: Observer) -> Outcome:
    with planned(paths, configuration, preparing=False, on_cold=observer.resolving) as (plan, _):
        for job in plan.checked:
            if not job.context.model:
                raise TokcheckError(
                    f"Tokens cannot be counted without a model. {job.context.how_to_name_a_model}"
                )
        jobs = tuple(only_gathering(job, plan, "measures") for job in plan.checked)
        outcome = Run(replace(plan, files=jobs), [], observer).outcome()
    require_rows(outcome, bool(outcome.as_read and outcome.as_read.tokens), "No row could be counted.")
    return outcome


def require_rows(outcome: Outcome, has_rows: bool, otherwise: str) -> None:
    """For a command that lists no findings. With no row to work on, the first error says why."""
    if outcome.absent:
        raise TokcheckError(f"{'. '.join(outcome.absent)}.")
    if not has_rows:
        errors = (each for each in outcome.findings if each.severity == "error")
        reasons = (
            f" {place_in_run(each.path or '', each.row, each.line)}: {each.message}. {each.hint}"
            for each in errors
        )
        raise NoRowsError(otherwise + next(reasons, ""))


def only_gathering(job: FileJob, plan: Plan, *gathers: Gathered) -> FileJob:
    rules = plan.rules
    stoppers = (
        id for id in job.running if (rules[id].blocking or rules[id].essential) and not rules[id].applies
    )
    running = frozenset((*stoppers, "file/empty"))
    return replace(job, reported=running, running=running, gathers=frozenset(gathers), glossary=())
