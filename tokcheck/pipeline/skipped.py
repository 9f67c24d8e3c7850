"""The checks that a plan cannot run, why, and whether that fails the run."""

from collections.abc import Iterator

from tokcheck.checks.catalogue import NO_LIMIT, applies, is_selected, rules_with, why_not_runnable
from tokcheck.checks.setup import Setup
from tokcheck.core.finding import SETTING, Skipped
from tokcheck.model.template import has_generation_blocks
from tokcheck.pipeline.plan import Plan
from tokcheck.trainers.job import Unmodelled


def skipped_rules(plan: Plan) -> Iterator[Skipped]:
    for job in plan.checked:
        for rule in rules_with(job.setup.settings.packs).values():
            is_wanted = is_selected(rule, job.setup.settings) and applies(rule, job.setup)
            if is_wanted and (reason := why_not_runnable(rule, job.setup)):
                # For a trainer's own template, the setting that chooses it is the one cause that fails.
                yield Skipped(rule.id, reason, fails_run=reason == NO_LIMIT)
    yield from (each for each in plan.unchecked if any(each.rule in job.reported for job in plan.checked))
    for each in plan.training.unmodelled if plan.training else ():
        name = f"{SETTING}/{each.key}"
        setups = (job.setup for job in plan.checked if {name, SETTING}.isdisjoint(job.setup.settings.ignore))
        if any(_matters(each, setup) for setup in setups):
            yield Skipped(name, each.reason, fails_run=each.changes_tokens)


def _matters(setting: Unmodelled, setup: Setup) -> bool:
    if setting.only == "with its own format":
        return setup.uses_trainers_format
    if setting.only == "without generation blocks" and setup.model:
        return not any(map(has_generation_blocks, setup.model.templates.values()))
    return True
