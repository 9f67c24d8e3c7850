"""The checks that a plan cannot run, why, and whether that fails the run."""

from collections.abc import Iterator

from tokcheck.batch.context import FileContext
from tokcheck.core.finding import SETTING, Skipped
from tokcheck.engine.plan import Plan
from tokcheck.engine.rules import NO_LIMIT, applies, is_selected, rules_with, why_not_runnable
from tokcheck.model.templates.template import has_generation_blocks
from tokcheck.targets.trainers.job import Unmodelled


def skipped_rules(plan: Plan) -> Iterator[Skipped]:
    for job in plan.checked:
        for rule in rules_with(job.context.settings.packs).values():
            is_wanted = is_selected(rule, job.context.settings) and applies(rule, job.context)
            if is_wanted and (reason := why_not_runnable(rule, job.context)):
                # For a trainer's own template, the setting that chooses it is the one cause that fails.
                yield Skipped(rule.id, reason, fails_run=reason == NO_LIMIT)
    yield from (each for each in plan.unchecked if any(each.rule in job.reported for job in plan.checked))
    for each in plan.training.unmodelled if plan.training else ():
        name = f"{SETTING}/{each.key}"
        contexts = (
            job.context for job in plan.checked if {name, SETTING}.isdisjoint(job.context.settings.ignore)
        )
        if any(_matters(each, context) for context in contexts):
            yield Skipped(name, each.reason, fails_run=each.changes_tokens)


def _matters(setting: Unmodelled, context: FileContext) -> bool:
    if setting.only == "with its own format":
        return context.uses_trainers_format
    if setting.only == "without generation blocks" and context.model:
        return not any(map(has_generation_blocks, context.model.templates.values()))
    return True
