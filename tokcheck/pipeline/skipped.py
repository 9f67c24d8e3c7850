"""The checks that a plan cannot run, and why."""

from collections.abc import Iterator

from tokcheck.checks.catalogue import applies, is_selected, rules_with, why_not_runnable
from tokcheck.checks.setup import Setup
from tokcheck.core.finding import Skipped
from tokcheck.model.template import has_generation_blocks
from tokcheck.pipeline.plan import Plan
from tokcheck.trainers.job import Unmodelled


def skipped_rules(plan: Plan) -> Iterator[Skipped]:
    for job in plan.checked:
        for rule in rules_with(job.setup.settings.packs).values():
            is_wanted = is_selected(rule, job.setup.settings) and applies(rule, job.setup)
            if is_wanted and (reason := why_not_runnable(rule, job.setup)):
                yield Skipped(rule.id, reason)
    yield from plan.unchecked
    if plan.training:
        setups = [job.setup for job in plan.checked]
        for each in plan.training.unmodelled:
            if any(_matters(each, setup) for setup in setups):
                yield Skipped(f"setting/{each.key}", each.reason)


def _matters(setting: Unmodelled, setup: Setup) -> bool:
    if setting.only == "with its own format":
        return setup.uses_trainers_format
    if setting.only == "without generation blocks" and setup.model:
        return not any(map(has_generation_blocks, setup.model.templates.values()))
    return True
