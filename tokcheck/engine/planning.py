"""Settle all that a run needs before it starts: sources, row formats, models and rules."""

import datetime
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from tokcheck.analysis.vocab.glossary import read_glossary
from tokcheck.batch.context import FileContext
from tokcheck.batch.job import FileJob
from tokcheck.checks.support.facts import ModelFacts
from tokcheck.collectors.hashes import RowHashes
from tokcheck.collectors.words import TermMentions
from tokcheck.core.errors import TokcheckError
from tokcheck.core.row import Row
from tokcheck.core.settings.config import Configuration
from tokcheck.core.settings.declared import FileSettings
from tokcheck.core.targets import Target
from tokcheck.engine.inputs import NO_INPUTS, InMemoryInputs
from tokcheck.engine.observer import Observer
from tokcheck.engine.plan import BASE_COLLECTORS, Plan
from tokcheck.engine.preload import wants_fast_engine
from tokcheck.engine.rules import RARE_PATTERNS, RULES, applies, is_selected, rules_with, why_not_runnable
from tokcheck.engine.skipped import LENGTH_RULES
from tokcheck.engine.sources import OpenOptions, OpenSource, open_sources
from tokcheck.formats.known.every_text import EveryText
from tokcheck.formats.mapping import ColumnMapping
from tokcheck.formats.reading import FileSample
from tokcheck.formats.row_format import FormatOptions
from tokcheck.io.readers.detect import detect
from tokcheck.io.readers.table import TableReader
from tokcheck.io.readers.text import PlainText
from tokcheck.io.source import Source
from tokcheck.io.sources.inputs import json_parts
from tokcheck.io.sources.sample import first_rows, unnested
from tokcheck.io.sources.split_names import is_held_out
from tokcheck.io.stamps import require_unchanged
from tokcheck.model.loading.changes import ModelChanges
from tokcheck.model.model import Model, load_model
from tokcheck.targets.catalogue import target_for, target_for_task
from tokcheck.targets.pricing.gpus import chosen_gpu
from tokcheck.targets.trainers.job import TrainerDataset, clash
from tokcheck.targets.trainers.recipes.remote import end_processes
from tokcheck.tasks.catalogue import task_named
from tokcheck.tasks.detection import Converter
from tokcheck.tasks.inference import READERS, model_role
from tokcheck.tasks.limits import stop_oversized
from tokcheck.tasks.recognizer import recognizer_for

# Findings listed for each rule. A spreadsheet gets all, since it has no place to say that some are missing.
_LISTED_BY_FORMAT, _LISTED_OTHERWISE = {"text": 10, "csv": 0}, 1000
# A trainer reads its held-out files too, and fails on these.
_STOPS_A_TRAINER = ("file/", "row/", "target/needs-prepare")


@contextmanager
def planned(
    paths: Sequence[str],
    configuration: Configuration,
    observer: Observer,
    options: OpenOptions = OpenOptions(),  # noqa: B008
    inputs: InMemoryInputs = NO_INPUTS,
) -> Iterator[Plan]:
    """Open the sources, and give a plan that collects what the selected rules need."""
    with tempfile.TemporaryDirectory(prefix="tokcheck-") as scratch, ExitStack() as stack:
        opened = open_sources(paths, configuration, options, inputs, Path(scratch))
        stack.enter_context(_blaming_changes(opened.checked + opened.held_out))
        stack.callback(end_processes)
        settings = opened.checked[0][1].run
        fast = wants_fast_engine(
            settings, sum(each.content_bytes for each, _, _ in opened.checked + opened.held_out)
        )
        jobs, models = _jobs(opened.checked, observer, inputs, options.rewrites, fast, bool(opened.held_out))
        if settings.is_on_ray:
            from tokcheck.engine.executors.ray_tasks import connected

            if any(job.context.model and job.context.model.live for job in jobs):
                raise TokcheckError("This tokenizer cannot be sent to Ray: save it, and name its folder.")
            stack.enter_context(connected(settings.ray_address))
        like = min(jobs, key=_by_path).context
        files = (
            *_with_clashes(jobs),
            *(_held_out_job(*each, like, jobs[0].context.model) for each in opened.held_out),
        )
        cap = settings.max_findings
        if cap is None:
            cap = _LISTED_BY_FORMAT.get("" if inputs.is_library_call else settings.format, _LISTED_OTHERWISE)
        unread = tuple(each for each in opened.unread if is_selected(RULES["file/not-read"], each.settings))
        yield Plan(
            files,
            models,
            cap,
            opened.passed_over,
            unread,
            inputs.is_library_call,
            inputs.training,
            inputs.unchecked,
        )


@contextmanager
def _blaming_changes(sources: list[OpenSource]) -> Iterator[None]:
    """Give a file's change as the cause of an error, since that can make any step fail."""
    try:
        yield
    except Exception:
        require_unchanged(each for source, _, _ in sources for each in source.stamps)
        raise


def _with_clashes(jobs: list[FileJob]) -> list[FileJob]:
    """Mark the files that a trainer would load as one table, although their row formats differ."""
    firsts: dict[object, FileJob] = {}
    marked = []
    for job in jobs:
        if (dataset := job.context.dataset) and job.converter.name and not dataset.problem:
            first = firsts.setdefault(dataset.is_joined or dataset.paths, job)
            if first.converter.name != job.converter.name:
                problem = clash(dataset, job.converter.name, first.source.path, first.converter.name)
                job = replace(job, context=replace(job.context, dataset=replace(dataset, problem=problem)))
        marked.append(job)
    return marked


def replanned(plan: Plan, changes: Sequence[dict[str, Any]], observer: Observer) -> Plan:
    """Plan the same open sources with each one's settings changed, since a pipe cannot be opened twice."""
    pairs = zip(plan.checked, changes, strict=True)
    sources = [
        # The task stays, since another model could make another of the same rows.
        (job.source, msgspec.structs.replace(job.context.settings, task=job.converter.task, **each), None)
        for job, each in pairs
    ]
    jobs, models = _jobs(sources, observer, NO_INPUTS, False, plan.context.fast, False)
    return replace(plan, files=tuple(jobs), models=models)


def _jobs(
    sources: Sequence[OpenSource],
    observer: Observer,
    inputs: InMemoryInputs,
    rewrites: bool,
    fast: bool,
    has_held_out: bool,
) -> tuple[list[FileJob], tuple[tuple[FileJob, ModelFacts], ...]]:
    now = datetime.datetime.now()
    models: dict[tuple[object, ...], tuple[Target, Model | None]] = {}
    users: dict[tuple[object, ...], list[FileJob]] = {}
    glossaries = cache(read_glossary)
    jobs = []
    for source, settings, dataset in sources:
        names = settings.model, settings.revision, settings.tokenizer, settings.chat_template, settings.target
        changes = _changes(dataset, rewrites)
        key = *names, changes, bool(dataset and dataset.format != "model's" and not rewrites)
        if key not in models:
            target = target_for(settings)
            if dataset and not target.service:
                target = msgspec.structs.replace(target, label=dataset.trainer)
            # These speak for a job that is about to load the model, so they must see what it will.
            asks_hub = rewrites or inputs.training is not None
            models[key] = (
                target,
                load_model(
                    settings, target, now, observer.resolving, inputs.parts, key[-1], asks_hub, changes
                ),
            )
        if models[key][0].trains_only_last and settings.train_on == "assistant":
            settings = msgspec.structs.replace(settings, train_on="last")
        source, sample = unnested(source, recognizer_for(settings))
        context = FileContext(
            settings,
            *models[key],
            source.prepared,
            rewrites,
            dataset,
            is_raw=source.reader.has_cells or bool(ColumnMapping.of(settings).patterns),
            has_printed_limit=not inputs.is_library_call if rewrites else source.prepared is not None,
            fast=fast,
            holds_documents=isinstance(source.reader, PlainText)
            and source.reader.unit == "file"
            and not dataset,
            rare_patterns=RARE_PATTERNS,
        )
        _check_cost_settings(context)
        converter = _converter(source, context, sample)
        context = _for_task(context, converter)
        job = _with_rules(source, context, converter)
        if "vocab/fragmented-term" in job.reported:
            job = job.collecting(TermMentions(glossaries(settings.terms)))
        has_held_out = has_held_out or source.is_for_evaluation or any(job.split_marks(sample))
        jobs.append(job)
        if context.model:
            users.setdefault((*key, context.limit), []).append(job)
    uses = tuple(_use(each, (jobs[-1], sample)) for each in users.values())
    return jobs if has_held_out else list(map(_without_questions, jobs)), uses


def _changes(dataset: TrainerDataset | None, rewrites: bool) -> ModelChanges | None:
    """Say what the trainer does to the model. Where it is asked, it speaks for the tokenizer itself."""
    if dataset is None:
        return None
    told = None if rewrites or not dataset.recipe else dataset.recipe.changes()
    return (
        msgspec.structs.replace(told, window=dataset.changes.window, habits=dataset.changes.habits)
        if told
        else dataset.changes
    )


def _for_task(context: FileContext, converter: Converter) -> FileContext:
    context = replace(context, task_name=converter.task or "sft")
    is_named = bool(context.settings.target or context.dataset)
    return replace(
        context, target=target_for_task(context.target, context.task, context.is_encoder, is_named)
    )


def _with_rules(source: Source, context: FileContext, converter: Converter) -> FileJob:
    runnable = [
        rule
        for rule in rules_with(context.settings.packs).values()
        if applies(rule, context)
        and (not why_not_runnable(rule, context) or (rule.runs_in_part and not context.model))
    ]
    chosen = [
        rule
        for rule in runnable
        if is_selected(rule, context.settings) and not (context.is_rewritten and rule.lint_only)
    ]
    reported = frozenset(rule.id for rule in chosen)
    job = FileJob(
        source, context, converter, reported, reported | {rule.id for rule in runnable if rule.blocking}
    )
    return job.collecting(*BASE_COLLECTORS, *(each for rule in chosen for each in rule.collectors))


def _without_questions(job: FileJob) -> FileJob:
    """Leave out the hashes of questions, which are dear and only meet held-out rows."""
    own = (replace(each, questions=False) if isinstance(each, RowHashes) else each for each in job.collectors)
    return replace(job, collectors=tuple(own))


def _by_path(job: FileJob) -> str:
    """Order jobs by path, so that the order of naming never chooses the one that stands for several."""
    return job.source.path


def _use(jobs: list[FileJob], last_read: tuple[FileJob, list[Row]]) -> tuple[FileJob, ModelFacts]:
    """Check a model once for the files that share it: by every rule that any runs, on rows of each format."""
    jobs = sorted(jobs, key=_by_path)
    examples = []
    for job in {job.converter.name: job for job in reversed(jobs)}.values():
        sample = last_read[1] if job is last_read[0] else first_rows(job.source)
        job.converter.convert_rows(sample)
        stop_oversized(sample)
        examples += [row.example for row in sample if row.example]
    first = replace(jobs[0], running=frozenset().union(*(job.running for job in jobs)))
    assert first.context.model is not None
    return first, ModelFacts(first.context, first.context.model, examples)


def _check_cost_settings(context: FileContext) -> None:
    """Refuse settings that cannot be priced, before any row is read."""
    settings = context.settings
    if settings.run.budget is not None and not context.model:
        raise TokcheckError(f"--budget needs a model to count tokens with. {context.how_to_name_a_model}")
    if (
        (settings.run.gpu or settings.run.price_per_hour is not None)
        and chosen_gpu(settings.run)
        and context.target.service
    ):
        raise TokcheckError(
            f"--gpu prices training on your own machines, not on {context.target.label}: leave it out."
        )
    if (settings.run.input_price is None) != (
        settings.run.output_price is None
    ) and not context.target.offer.inference:
        raise TokcheckError("--input-price and --output-price go together: give both.")


def replace_source(job: FileJob, file: Path) -> FileJob:
    """Give the job with `file` in place of its source, understood from scratch as a later run would."""
    settings, path = job.context.settings, job.source.path
    stream, readers = detect(str(file), path, settings, recognizer_for(settings), file.parent)
    reader, *_ = json_parts(path, stream, readers[""], settings, keeps_whole=True).values()
    source = Source(path, stream, reader, job.source.split)
    return replace(job, source=source, converter=_converter(source, job.context, first_rows(source)))


def _held_out_job(
    source: Source,
    settings: FileSettings,
    dataset: TrainerDataset | None,
    like: FileContext,
    model: Model | None,
) -> FileJob:
    """Plan a held-out file. It is converted as the training data is, so equal rows hash alike."""
    if like.task_name in READERS and not settings.task:
        settings = msgspec.structs.replace(settings, task=like.task_name)
    context = FileContext(settings, like.target, like.model, dataset=dataset, task_name=like.task_name)
    known = recognizer_for(settings)
    source, sample = unnested(source, known)
    if known.mapping.patterns and not any(known.is_example(row.record or {}) for row in sample):
        # The flags map the training data's columns. This file has no answers, or other columns altogether.
        unmapped = msgspec.structs.replace(settings, system=None, prompt=None, answer=None, text=None)
        asking = msgspec.structs.replace(unmapped, text=settings.prompt)
        has_prompts = settings.prompt and any(
            recognizer_for(asking).is_example(row.record or {}) for row in sample
        )
        context = replace(context, settings=asking if has_prompts else unmapped)
    converter = _converter(source, context, sample, infers=False)
    reported = frozenset(("file/unreadable", "file/lfs-pointer", "file/empty"))
    if dataset:
        rules = (rule for rule in rules_with(()).values() if rule.id.startswith(_STOPS_A_TRAINER))
        reported |= {
            rule.id
            for rule in rules
            if (rule.blocking or rule.lint_only) and applies(rule, context) and is_selected(rule, settings)
        }
    # A trainer that drops long rows does so here too, and may be left with nothing to evaluate on.
    if dataset and dataset.drops_long_rows and not dataset.splits_long_rows and not like.is_rewritten:
        reported |= {id for id in LENGTH_RULES if is_selected(RULES[id], settings)}
    else:
        context = replace(context, model=None)
    collectors = (*BASE_COLLECTORS, RowHashes(questions=True, model=model))
    return FileJob(source, context, converter, reported, reported, collectors, is_held_out=True)


def _converter(source: Source, context: FileContext, sample: list[Row], infers: bool = True) -> Converter:
    reader, model, settings = source.reader, context.model, context.settings
    options = FormatOptions(reader.has_cells, only_chat=context.export.only_chat or settings.as_chat)
    if model:
        options = replace(
            options,
            chat=bool(model.templates or model.hosted or options.only_chat),
            joins=model.config.kind != "encoder-decoder",
            reads_images=context.reads_images,
            places_images=not (context.dataset and context.dataset.needs_image_tags),
            special_tokens=tuple(token.text for token in model.control_tokens),
        )
    records = [row.record for row in sample if row.record is not None]
    is_headless = isinstance(reader, TableReader) and not reader.header.line
    head = model.config.labels if model else ()
    classes = reader.class_names(source.stream)
    if source.prepared and source.prepared.classes:  # JSON Lines has no other place for their names.
        classes = dict.fromkeys(("label", "classes", "ner_tags"), source.prepared.classes)
    # A trainer's config and a manifest each say what the task is, where that is not TRL's SFT, DPO or KTO.
    recorded = source.prepared and source.prepared.task
    converter = Converter.settle(
        FileSample(records, ColumnMapping.of(settings), options, model_role(model), head, classes),
        settings.task or (recorded if recorded in READERS else None),
        is_headless,
        context.dataset.layout if context.dataset else None,
        infers and not (context.dataset or source.prepared),
    )
    dataset = context.dataset
    if dataset and dataset.is_exact and not dataset.layout and not converter.row_format and records:
        converter = replace(converter, reading=EveryText(), name=EveryText().name, suggestion=None)
    has_no_turns = converter.row_format and converter.row_format.loss in ("text", "stored")
    if settings.system and (has_no_turns or not task_named(converter.task or "sft").writes_answers):
        raise TokcheckError(
            f"{source.path} is read as {converter.name}, which cannot hold a system prompt: "
            "leave out --system."
        )
    if (
        converter.suggestion
        and "--answer" not in converter.suggestion
        and is_held_out(Path(source.path).stem)
    ):
        return replace(converter, may_lack_labels=True)
    return converter
