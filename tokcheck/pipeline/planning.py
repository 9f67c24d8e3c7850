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

from tokcheck.checks.catalogue import RULES, applies, is_selected, rules_with, why_not_runnable
from tokcheck.checks.facts import ModelFacts
from tokcheck.checks.setup import Setup
from tokcheck.core.config import Configuration
from tokcheck.core.errors import TokcheckError
from tokcheck.core.row import Row
from tokcheck.core.rule import Gathered
from tokcheck.core.settings import Settings
from tokcheck.core.targets import Target, target_for
from tokcheck.cost.gpus import chosen_gpu
from tokcheck.hosted.uploads import format_named
from tokcheck.model.limits import stop_oversized
from tokcheck.model.model import Model, load_model
from tokcheck.pipeline.given import NOTHING_GIVEN, Given
from tokcheck.pipeline.head_start import wants_fast_engine
from tokcheck.pipeline.plan import FileJob, Plan, Uses, content_bytes_of
from tokcheck.pipeline.sources import Command, Fed, open_sources
from tokcheck.read.containers.table import Table
from tokcheck.read.detect import detect
from tokcheck.read.inputs import json_parts
from tokcheck.read.sample import first_rows
from tokcheck.read.shapes.mapping import Mapping
from tokcheck.read.shapes.shape import Context
from tokcheck.read.shapes.shaping import Recognizer, Shaping
from tokcheck.read.source import Source
from tokcheck.read.stamps import require_unchanged
from tokcheck.trainers.job import Feed, clash
from tokcheck.vocab.glossary import read_glossary

_LISTED_AS_TEXT, _LISTED_OTHERWISE = 10, 1000
# A trainer reads its held-out files too, and fails on these.
_STOPS_A_TRAINER = ("file/", "row/", "target/needs-prepare")


@contextmanager
def planned(
    paths: Sequence[str],
    configuration: Configuration,
    preparing: bool,
    on_cold: Callable[[str], None],
    adjust: Callable[[Settings], Settings] = lambda settings: settings,
    given: Given = NOTHING_GIVEN,
    command: Command = None,
) -> Iterator[tuple[Plan, Uses]]:
    """The plan, and each distinct use of a model with a file that makes it."""
    with tempfile.TemporaryDirectory(prefix="tokcheck-") as scratch, ExitStack() as stack:
        opened = open_sources(paths, configuration, adjust, given, Path(scratch), preparing, command)
        stack.enter_context(_blaming_changes(opened.checked + opened.held_out))
        jobs, uses = _jobs(opened.checked, preparing, on_cold, given)
        jobs = _with_clashes(jobs)
        settings = jobs[0].setup.settings
        if settings.is_on_ray:
            from tokcheck.pipeline.cluster.tasks import connected

            if any(job.setup.model and job.setup.model.live for job in jobs):
                raise TokcheckError("This tokenizer cannot be sent to Ray: save it, and name its folder.")
            stack.enter_context(connected(settings.ray_address))
        more = _for_the_report(settings, given)
        if preparing and settings.test_size:  # Whichever rules run, near-duplicates stay on one side.
            more |= {"digests", "signature"}
        has_held_out = opened.held_out or any(
            job.source.is_for_evaluation or job.has_split_column for job in jobs
        )
        unused = () if has_held_out else ("question",)
        jobs = [replace(job, gathers=job.gathers.difference(unused) | more) for job in jobs]
        like = min(jobs, key=_by_path).setup
        jobs += (_held_out_job(*each, like) for each in opened.held_out)
        cap = settings.max_findings
        if cap is None:
            cap = _LISTED_AS_TEXT if settings.format == "text" and not given.is_guest else _LISTED_OTHERWISE
        fast = wants_fast_engine(settings, content_bytes_of(jobs))
        unread = tuple(each for each in opened.unread if is_selected(RULES["file/not-read"], each.settings))
        plan = Plan(tuple(jobs), cap, fast, opened.passed_over, unread)
        yield replace(plan, is_guest=given.is_guest, training=given.training, unchecked=given.unchecked), uses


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
        if (feed := job.setup.feed) and job.shaping.name and not feed.problem:
            first = firsts.setdefault(feed.is_joined or feed.paths, job)
            if first.shaping.name != job.shaping.name:
                problem = clash(feed, job.shaping.name, first.source.path, first.shaping.name)
                job = replace(job, setup=replace(job.setup, feed=replace(feed, problem=problem)))
        marked.append(job)
    return marked


def _for_the_report(settings: Settings, given: Given) -> frozenset[Gathered]:
    """A script may ask its report for any format."""
    if given.is_guest or settings.format == "html":
        return frozenset(("identity", "portrait"))
    return frozenset(("identity",) if settings.baseline or settings.format not in ("text", "json") else ())


def replanned(plan: Plan, changes: Sequence[dict[str, Any]], on_cold: Callable[[str], None]) -> Plan:
    """The same open sources with each one's settings changed, since a pipe cannot be opened twice."""
    pairs = zip(plan.checked, changes, strict=True)
    sources = [(job.source, msgspec.structs.replace(job.setup.settings, **each), None) for job, each in pairs]
    return replace(plan, files=tuple(_jobs(sources, False, on_cold, NOTHING_GIVEN)[0]))


def _jobs(
    sources: Sequence[Fed], preparing: bool, on_cold: Callable[[str], None], given: Given
) -> tuple[list[FileJob], Uses]:
    now = datetime.datetime.now()
    models: dict[tuple[object, ...], tuple[Target, Model | None]] = {}
    users: dict[tuple[object, ...], list[FileJob]] = {}
    glossaries = cache(read_glossary)
    jobs = []
    for source, settings, feed in sources:
        names = settings.model, settings.revision, settings.tokenizer, settings.chat_template, settings.target
        key = *names, bool(feed and feed.format != "model's")
        if key not in models:
            target = target_for(settings)
            if target.upload:
                format_named(target.upload.format)  # A config may have named one that does not exist.
            if feed and not target.service:
                target = msgspec.structs.replace(target, label=feed.trainer)
            # These speak for a job that is about to load the model, so they must see what it will.
            asks_hub = preparing or given.training is not None
            models[key] = target, load_model(settings, target, now, on_cold, given.parts, key[-1], asks_hub)
        is_raw = source.container.has_cells or bool(Mapping.of(settings).patterns)
        has_printed_limit = not given.is_guest if preparing else source.prepared is not None
        setup = Setup(settings, *models[key], source.prepared, preparing, feed, is_raw, has_printed_limit)
        _check_cost_settings(setup)

        sample = first_rows(source)
        shaping = _shaping(source, setup, sample)
        applying = (rule for rule in rules_with(settings.packs).values() if applies(rule, setup))
        runnable = [
            rule
            for rule in applying
            if not why_not_runnable(rule, setup) or (rule.runs_in_part and not setup.model)
        ]
        reported = frozenset(
            rule.id for rule in runnable if is_selected(rule, settings) and not (preparing and rule.lint_only)
        )
        running = reported | {rule.id for rule in runnable if rule.blocking}
        gathers = frozenset(each for rule in runnable if rule.id in reported for each in rule.gathers)
        glossary = glossaries(settings.terms) if "vocab/fragmented-term" in reported else ()
        job = FileJob(source, setup, shaping, reported, running, gathers, glossary=glossary)
        job = replace(job, has_split_column=any(job.split_marks(sample)))
        jobs.append(job)
        if setup.model:
            users.setdefault((*key, setup.limit), []).append(job)
    return jobs, [_use(each, (jobs[-1], sample)) for each in users.values()]


def _by_path(job: FileJob) -> str:
    """Where one file stands for several, this chooses it, and not the order in which they were named."""
    return job.source.path


def _use(jobs: list[FileJob], last_read: tuple[FileJob, list[Row]]) -> tuple[FileJob, ModelFacts]:
    """Check a model once for the files that share it: by every rule that any runs, on rows of each shape."""
    jobs = sorted(jobs, key=_by_path)
    examples = []
    for job in {job.shaping.name: job for job in reversed(jobs)}.values():
        sample = last_read[1] if job is last_read[0] else first_rows(job.source)
        job.shaping.shape_rows(sample)
        stop_oversized(sample)
        examples += [row.example for row in sample if row.example]
    first = replace(jobs[0], running=frozenset().union(*(job.running for job in jobs)))
    assert first.setup.model is not None
    return first, ModelFacts(first.setup, first.setup.model, examples)


def _check_cost_settings(setup: Setup) -> None:
    """Before the pass, and not after it."""
    settings = setup.settings
    if settings.budget is not None and not setup.model:
        raise TokcheckError(f"--budget needs tokens to be counted. {setup.how_to_name_a_model}")
    if (
        (settings.gpu or settings.price_per_hour is not None)
        and chosen_gpu(settings)
        and setup.target.service
    ):
        raise TokcheckError(f"--gpu is for training on your own machines, and not on {setup.target.label}.")
    if (settings.input_price is None) != (settings.output_price is None) and not setup.target.offer.inference:
        raise TokcheckError("--input-price and --output-price go together: give both.")


def reading(job: FileJob, file: Path) -> FileJob:
    """The job with `file` in place of its source, understood from scratch as a later run would."""
    settings, path = job.setup.settings, job.source.path
    stream, containers = detect(str(file), path, settings, Recognizer.of(settings), file.parent)
    container, *_ = json_parts(path, stream, containers[""], settings, keeps_whole=True).values()
    source = Source(path, stream, container, job.source.split)
    return replace(job, source=source, shaping=_shaping(source, job.setup, first_rows(source)))


def _held_out_job(source: Source, settings: Settings, feed: Feed | None, like: Setup) -> FileJob:
    """It is shaped as the training data is, so that rows that are the same have the same digests."""
    setup = Setup(settings, like.target, like.model, feed=feed)
    sample = first_rows(source)
    known = Recognizer.of(settings)
    if known.mapping.patterns and not any(known.is_example(row.record or {}) for row in sample):
        # The flags map the training data's columns, and this file has others.
        unmapped = msgspec.structs.replace(settings, system=None, prompt=None, answer=None, text=None)
        setup = replace(setup, settings=unmapped)
    shaping = _shaping(source, setup, sample)
    reported = frozenset(("file/unreadable", "file/lfs-pointer", "file/empty"))
    if feed:
        rules = (rule for rule in rules_with(()).values() if rule.id.startswith(_STOPS_A_TRAINER))
        reported |= {
            rule.id
            for rule in rules
            if (rule.blocking or rule.lint_only) and applies(rule, setup) and is_selected(rule, settings)
        }
    gathers: frozenset[Gathered] = frozenset(("digests", "question"))
    return FileJob(source, replace(setup, model=None), shaping, reported, reported, gathers, is_held_out=True)


def _shaping(source: Source, setup: Setup, sample: list[Row]) -> Shaping:
    container, model = source.container, setup.model
    upload = setup.target.upload
    context = Context(container.has_cells, only_chat=upload is not None and "completion" not in upload.shapes)
    if model:
        context = replace(
            context,
            chat=bool(model.templates or model.hosted or context.only_chat),
            joins=model.config.kind != "encoder-decoder",
            special_tokens=tuple(token.text for token in model.control_tokens),
        )
    records = [row.record for row in sample if row.record is not None]
    is_headless = isinstance(container, Table) and not container.header.line
    shaping = Shaping.settle(
        records, Mapping.of(setup.settings), context, is_headless, setup.feed.layout if setup.feed else None
    )
    if setup.settings.system and shaping.shape and shaping.shape.loss in ("text", "stored"):
        raise TokcheckError(f"{source.path} is read as {shaping.name}, which has no place for --system.")
    return shaping
