"""Settle everything that the pass needs before it starts: sources, shapes, models and rules."""

import datetime
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from tokcheck.analysis.vocab.glossary import read_glossary
from tokcheck.batch.context import FileContext
from tokcheck.checks.support.facts import ModelFacts
from tokcheck.core.errors import TokcheckError
from tokcheck.core.row import Row
from tokcheck.core.rule import Gathered
from tokcheck.core.settings.config import Configuration
from tokcheck.core.settings.declared import FileSettings
from tokcheck.core.targets import Target
from tokcheck.engine.inputs import NO_INPUTS, InMemoryInputs
from tokcheck.engine.plan import FileJob, Plan, Uses, content_bytes_of
from tokcheck.engine.preload import wants_fast_engine
from tokcheck.engine.rules import RULES, applies, is_selected, rules_with, why_not_runnable
from tokcheck.engine.sources import Command, Fed, open_sources
from tokcheck.formats.mapping import ColumnMapping
from tokcheck.formats.row_format import FormatOptions
from tokcheck.io.readers.detect import detect
from tokcheck.io.readers.table import TableReader
from tokcheck.io.source import Source
from tokcheck.io.sources.inputs import json_parts
from tokcheck.io.sources.sample import first_rows
from tokcheck.io.stamps import require_unchanged
from tokcheck.model.limits import stop_oversized
from tokcheck.model.model import Model, load_model
from tokcheck.targets.catalogue import target_for
from tokcheck.targets.pricing.gpus import chosen_gpu
from tokcheck.targets.services.uploads import format_named
from tokcheck.targets.trainers.job import TrainerDataset, clash
from tokcheck.tasks.detection import Converter, recognizer_for

_LISTED_AS_TEXT, _LISTED_OTHERWISE = 10, 1000
# A trainer reads its held-out files too, and fails on these.
_STOPS_A_TRAINER = ("file/", "row/", "target/needs-prepare")


@contextmanager
def planned(
    paths: Sequence[str],
    configuration: Configuration,
    preparing: bool,
    on_cold: Callable[[str], None],
    adjust: Callable[[FileSettings], FileSettings] = lambda settings: settings,
    given: InMemoryInputs = NO_INPUTS,
    command: Command = None,
) -> Iterator[tuple[Plan, Uses]]:
    """The plan, and each distinct use of a model with a file that makes it."""
    with tempfile.TemporaryDirectory(prefix="tokcheck-") as scratch, ExitStack() as stack:
        opened = open_sources(paths, configuration, adjust, given, Path(scratch), preparing, command)
        stack.enter_context(_blaming_changes(opened.checked + opened.held_out))
        jobs, uses = _jobs(opened.checked, preparing, on_cold, given)
        jobs = _with_clashes(jobs)
        settings = jobs[0].context.settings
        if settings.run.is_on_ray:
            from tokcheck.engine.executors.ray_tasks import connected

            if any(job.context.model and job.context.model.live for job in jobs):
                raise TokcheckError("This tokenizer cannot be sent to Ray: save it, and name its folder.")
            stack.enter_context(connected(settings.run.ray_address))
        more = _for_the_report(settings, given)
        if preparing and settings.run.test_size:  # Whichever rules run, near-duplicates stay on one side.
            more |= {"digests", "signature"}
        has_held_out = opened.held_out or any(
            job.source.is_for_evaluation or job.has_split_column for job in jobs
        )
        unused = () if has_held_out else ("question",)
        jobs = [replace(job, gathers=job.gathers.difference(unused) | more) for job in jobs]
        like = min(jobs, key=_by_path).context
        jobs += (_held_out_job(*each, like) for each in opened.held_out)
        cap = settings.run.max_findings
        if cap is None:
            cap = (
                _LISTED_AS_TEXT
                if settings.run.format == "text" and not given.is_library_call
                else _LISTED_OTHERWISE
            )
        fast = wants_fast_engine(settings, content_bytes_of(jobs))
        unread = tuple(each for each in opened.unread if is_selected(RULES["file/not-read"], each.settings))
        plan = Plan(tuple(jobs), cap, fast, opened.passed_over, unread)
        yield (
            replace(
                plan,
                is_library_call=given.is_library_call,
                training=given.training,
                unchecked=given.unchecked,
            ),
            uses,
        )


@contextmanager
def _blaming_changes(sources: list[Fed]) -> Iterator[None]:
    """A file that changes under a run can make any step fail, and the change is then the cause to give."""
    try:
        yield
    except Exception:
        require_unchanged(each for source, _, _ in sources for each in source.stamps)
        raise


def _with_clashes(jobs: list[FileJob]) -> list[FileJob]:
    """A trainer that loads several files as one table cannot take them in different shapes."""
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


def _for_the_report(settings: FileSettings, given: InMemoryInputs) -> frozenset[Gathered]:
    """A script may ask its report for any format."""
    if given.is_library_call or settings.run.format == "html":
        return frozenset(("identity", "portrait"))
    return frozenset(
        ("identity",) if settings.run.baseline or settings.run.format not in ("text", "json") else ()
    )


def replanned(plan: Plan, changes: Sequence[dict[str, Any]], on_cold: Callable[[str], None]) -> Plan:
    """The same open sources with each one's settings changed, since a pipe cannot be opened twice."""
    pairs = zip(plan.checked, changes, strict=True)
    sources = [
        (job.source, msgspec.structs.replace(job.context.settings, **each), None) for job, each in pairs
    ]
    return replace(plan, files=tuple(_jobs(sources, False, on_cold, NO_INPUTS)[0]))


def _jobs(
    sources: Sequence[Fed], preparing: bool, on_cold: Callable[[str], None], given: InMemoryInputs
) -> tuple[list[FileJob], Uses]:
    now = datetime.datetime.now()
    models: dict[tuple[object, ...], tuple[Target, Model | None]] = {}
    users: dict[tuple[object, ...], list[FileJob]] = {}
    glossaries = cache(read_glossary)
    jobs = []
    for source, settings, dataset in sources:
        names = settings.model, settings.revision, settings.tokenizer, settings.chat_template, settings.target
        key = *names, bool(dataset and dataset.format != "model's")
        if key not in models:
            target = target_for(settings)
            if target.upload:
                format_named(target.upload.format)  # A config may have named one that does not exist.
            if dataset and not target.service:
                target = msgspec.structs.replace(target, label=dataset.trainer)
            # These speak for a job that is about to load the model, so they must see what it will.
            asks_hub = preparing or given.training is not None
            models[key] = target, load_model(settings, target, now, on_cold, given.parts, key[-1], asks_hub)
        is_raw = source.reader.has_cells or bool(ColumnMapping.of(settings).patterns)
        has_printed_limit = not given.is_library_call if preparing else source.prepared is not None
        context = FileContext(
            settings, *models[key], source.prepared, preparing, dataset, is_raw, has_printed_limit
        )
        _check_cost_settings(context)

        sample = first_rows(source)
        converter = _shaping(source, context, sample)
        applying = (rule for rule in rules_with(settings.packs).values() if applies(rule, context))
        runnable = [
            rule
            for rule in applying
            if not why_not_runnable(rule, context) or (rule.runs_in_part and not context.model)
        ]
        reported = frozenset(
            rule.id for rule in runnable if is_selected(rule, settings) and not (preparing and rule.lint_only)
        )
        running = reported | {rule.id for rule in runnable if rule.blocking}
        gathers = frozenset(each for rule in runnable if rule.id in reported for each in rule.gathers)
        glossary = glossaries(settings.terms) if "vocab/fragmented-term" in reported else ()
        job = FileJob(source, context, converter, reported, running, gathers, glossary=glossary)
        job = replace(job, has_split_column=any(job.split_marks(sample)))
        jobs.append(job)
        if context.model:
            users.setdefault((*key, context.limit), []).append(job)
    return jobs, [_use(each, (jobs[-1], sample)) for each in users.values()]


def _by_path(job: FileJob) -> str:
    """Where one file stands for several, this chooses it, and not the order in which they were named."""
    return job.source.path


def _use(jobs: list[FileJob], last_read: tuple[FileJob, list[Row]]) -> tuple[FileJob, ModelFacts]:
    """Check a model once for the files that share it: by every rule that any runs, on rows of each shape."""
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
    """Before the pass, and not after it."""
    settings = context.settings
    if settings.run.budget is not None and not context.model:
        raise TokcheckError(f"--budget needs tokens to be counted. {context.how_to_name_a_model}")
    if (
        (settings.run.gpu or settings.run.price_per_hour is not None)
        and chosen_gpu(settings.run)
        and context.target.service
    ):
        raise TokcheckError(f"--gpu is for training on your own machines, and not on {context.target.label}.")
    if (settings.run.input_price is None) != (
        settings.run.output_price is None
    ) and not context.target.offer.inference:
        raise TokcheckError("--input-price and --output-price go together: give both.")


def reading(job: FileJob, file: Path) -> FileJob:
    """The job with `file` in place of its source, understood from scratch as a later run would."""
    settings, path = job.context.settings, job.source.path
    stream, readers = detect(str(file), path, settings, recognizer_for(settings), file.parent)
    reader, *_ = json_parts(path, stream, readers[""], settings, keeps_whole=True).values()
    source = Source(path, stream, reader, job.source.split)
    return replace(job, source=source, converter=_shaping(source, job.context, first_rows(source)))


def _held_out_job(
    source: Source, settings: FileSettings, dataset: TrainerDataset | None, like: FileContext
) -> FileJob:
    """It is shaped as the training data is, so that rows that are the same have the same digests."""
    context = FileContext(settings, like.target, like.model, dataset=dataset)
    sample = first_rows(source)
    known = recognizer_for(settings)
    if known.mapping.patterns and not any(known.is_example(row.record or {}) for row in sample):
        # The flags map the training data's columns, and this file has others.
        unmapped = msgspec.structs.replace(settings, system=None, prompt=None, answer=None, text=None)
        context = replace(context, settings=unmapped)
    converter = _shaping(source, context, sample)
    reported = frozenset(("file/unreadable", "file/lfs-pointer", "file/empty"))
    if dataset:
        rules = (rule for rule in rules_with(()).values() if rule.id.startswith(_STOPS_A_TRAINER))
        reported |= {
            rule.id
            for rule in rules
            if (rule.blocking or rule.lint_only) and applies(rule, context) and is_selected(rule, settings)
        }
    gathers: frozenset[Gathered] = frozenset(("digests", "question"))
    return FileJob(
        source, replace(context, model=None), converter, reported, reported, gathers, is_held_out=True
    )


def _shaping(source: Source, context: FileContext, sample: list[Row]) -> Converter:
    reader, model = source.reader, context.model
    upload = context.target.upload
    options = FormatOptions(
        reader.has_cells, only_chat=upload is not None and "completion" not in upload.shapes
    )
    if model:
        options = replace(
            options,
            chat=bool(model.templates or model.hosted or options.only_chat),
            joins=model.config.kind != "encoder-decoder",
            special_tokens=tuple(token.text for token in model.control_tokens),
        )
    records = [row.record for row in sample if row.record is not None]
    is_headless = isinstance(reader, TableReader) and not reader.header.line
    converter = Converter.settle(
        records,
        ColumnMapping.of(context.settings),
        options,
        is_headless,
        context.dataset.layout if context.dataset else None,
    )
    if context.settings.system and converter.row_format and converter.row_format.loss in ("text", "stored"):
        raise TokcheckError(f"{source.path} is read as {converter.name}, which has no place for --system.")
    return converter
