"""List the checks that a plan cannot run, why, and whether that fails the run."""

from collections.abc import Iterator

from tokcheck.batch.context import FileContext
from tokcheck.checks.support.facts import FileFacts
from tokcheck.collectors.traits import Traits
from tokcheck.core.errors import TokcheckError
from tokcheck.core.finding import SETTING, UNCOUNTED_MEDIA, Skipped
from tokcheck.core.wording import count, listed, quoted, storable
from tokcheck.engine.plan import Plan
from tokcheck.engine.rules import NO_LIMIT, applies, is_selected, rules_with, why_not_runnable
from tokcheck.io.sources.sample import first_rows
from tokcheck.targets.trainers.job import Unmodelled

_IMAGE_RULES = ("media/missing", "media/unreadable")
LENGTH_RULES = ("length/answer-lost", "length/answer-cut", "length/too-long")


def skipped_rules(plan: Plan) -> Iterator[Skipped]:
    for job in plan.checked:
        for rule in rules_with(job.context.settings.packs).values():
            is_wanted = is_selected(rule, job.context.settings) and applies(rule, job.context)
            if is_wanted and (reason := why_not_runnable(rule, job.context)):
                # For a trainer's own template, the setting that chooses it is the one cause that fails.
                yield Skipped(rule.id, reason, fails_run=reason == NO_LIMIT or rule.applies == "with --serve")
        context, name = job.context, f"{SETTING}/target"
        if {name, SETTING}.isdisjoint(context.settings.ignore) and (why := _why_not_as_trainer(context)):
            yield Skipped(name, why, fails_run=True)
    yield from (each for each in plan.unchecked if any(each.rule in job.reported for job in plan.checked))
    for each in plan.training.unmodelled if plan.training else ():
        name = f"{SETTING}/{each.key}"
        contexts = (
            job.context for job in plan.checked if {name, SETTING}.isdisjoint(job.context.settings.ignore)
        )
        if any(_matters(each, context) for context in contexts):
            yield Skipped(name, each.reason, fails_run=True)


def unread_prompts(held_out: list[FileFacts]) -> Iterator[Skipped]:
    """Say which held-out rows cannot be compared with. A file of only such rows is an error."""
    for file in held_out:
        if unread := int((file.keys.rows["question"] == 0).sum()):
            reason = f"no prompt was found in {count(unread, 'row')} of {storable(file.source.path)}"
            if unread == len(file.rows):
                keys = (key for row in first_rows(file.source)[:1] for key in row.record or ())
                columns = listed(map(quoted, keys)) or "unknown"
                raise TokcheckError(
                    f"--eval cannot be checked: {reason}, whose columns are {columns}. To name the column "
                    'that holds the question, put prompt = "NAME" in the config, '
                    "in an [[overrides]] for this path. If the file is a table with no header, add one."
                )
            yield Skipped("dataset/leakage", reason)


def uncounted(files: list[FileFacts]) -> Iterator[Skipped]:
    """Say where the rules did not see every image, or every token."""
    for file in files:
        rules = [rule for rule in LENGTH_RULES if rule in file.job.reported]
        traits = file.total(Traits)
        if traits.with_addresses:
            which = f"{count(traits.with_addresses, 'row')} of {storable(file.source.path)}"
            reason = f"tokcheck does not download images from URLs, so the images of {which} were not opened"
            yield from (Skipped(rule, reason) for rule in _IMAGE_RULES if rule in file.job.reported)
        if traits.uncounted and (model := file.context.model):
            why = model.config.vision and model.config.vision.why_not
            reason = "media tokens are not counted, so rows with media are longer than reported"
            reason += f"; for {model.name}, {why}" if why else ""
            yield from (Skipped(rule, reason) for rule in rules)
            # A name of its own, so that accepting it leaves the text held to the limit.
            if rules and UNCOUNTED_MEDIA not in file.context.settings.ignore:
                yield Skipped(UNCOUNTED_MEDIA, reason, fails_run=True)
        # A trainer's failure on a row has only this one rule to report it.
        is_unreported = file.context.recipe and "target/trainer-fails" not in file.job.reported
        if (file.context.uses_trainers_format or (is_unreported and not file.context.is_rewritten)) and (
            rows := int((file.rows["length"] < 0).sum())
        ):
            reason = f"{count(rows, 'row')} of {storable(file.source.path)} could not be encoded"
            yield from (Skipped(rule, reason, fails_run=True) for rule in rules)


def _why_not_as_trainer(context: FileContext) -> str | None:
    model, dataset = context.model, context.dataset
    if model and dataset and dataset.format != "model's" and context.is_rewritten and not model.templates:
        return (
            f"the model has no chat template to use instead of {dataset.trainer}'s own: give --chat-template"
        )
    return context.recipe.why_not(model) if model and context.recipe else None


def _matters(setting: Unmodelled, context: FileContext) -> bool:
    # What `prepare` writes is rendered and masked by tokcheck, and not by the trainer.
    if context.is_rewritten and context.export.writes_ids:
        return setting.only == "when prepared" or setting.changes_tokenizer
    if setting.only == "when prepared":
        return False
    if setting.only == "with its own format":
        return context.uses_trainers_format
    if setting.only == "without generation blocks" and context.model:
        return not any(each.has_generation_blocks for each in context.model.renderers.values())
    return True
