"""Settle everything that the pass needs before it starts: sources, shapes, models and rules."""

import datetime
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tokcheck.checks.catalogue import RULES, is_selected, why_not_runnable
from tokcheck.checks.stages import Stage
from tokcheck.checks.subjects import ModelFacts, Setup
from tokcheck.core.config import Configuration
from tokcheck.core.finding import Skipped
from tokcheck.core.rule import Rule, Subject
from tokcheck.core.settings import Settings
from tokcheck.core.shipped import load_target
from tokcheck.model.model import Model, load_model
from tokcheck.pipeline.head_start import wants_fast_engine
from tokcheck.read.sample import first_rows
from tokcheck.read.shapes import majority_shape, shape_rows
from tokcheck.read.source import Source, open_source

# Below this size, starting workers takes longer than it saves.
_WORKER_BYTES = 3 << 20
_GZIP_RATIO = 4
_LISTED_BY_DEFAULT = {"text": 10, "json": 1000}


@dataclass(frozen=True)
class FileJob:
    source: Source
    setup: Setup
    shape: str | None
    # The rules whose findings are reported, and those that run: blocking rules always do.
    reported: frozenset[str]
    running: frozenset[str]

    def rules(self, stage: Stage[Subject]) -> list[Rule[Subject]]:
        return [rule for rule in stage.rules if rule.id in self.running]


@dataclass(frozen=True)
class Plan:
    """All that a worker is told. With a chunk, it decides the chunk's result."""

    files: tuple[FileJob, ...]
    # Findings listed for each rule; 0 for all.
    cap: int
    fast: bool
    # Set by `prepare`: where to park rows, and whether to apply safe fixes first.
    spool: Path | None = None
    fix: bool = False

    @property
    def settings(self) -> Settings:
        """Those of the run as a whole."""
        return self.files[0].setup.settings

    @property
    def content_bytes(self) -> int:
        return _content_bytes(self.files)

    @property
    def workers(self) -> int:
        """0 to stay in this process."""
        usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        # Each worker loads the tokenizer, so each should get a few chunks.
        jobs = min(self.settings.jobs or usable, 2 * self.content_bytes // _WORKER_BYTES)
        return jobs if jobs > 1 else 0


def make_plan(
    paths: Sequence[str], configuration: Configuration, preparing: bool, on_cold: Callable[[str], None]
) -> tuple[Plan, list[tuple[FileJob, ModelFacts]]]:
    """The plan, and each distinct use of a model with the first file that makes it."""
    sources = [open_source(path) for path in _distinct(paths)]
    now = datetime.datetime.now()
    models: dict[tuple[object, ...], Model | None] = {}
    uses: dict[tuple[object, ...], tuple[FileJob, ModelFacts]] = {}
    jobs = []
    for source in sources:
        settings = configuration.settings_for(Path(source.path))
        target = load_target(settings.target)
        key = settings.model, settings.revision, settings.tokenizer, settings.chat_template
        if key not in models:
            models[key] = load_model(settings, now, on_cold)
        setup = Setup(settings, target, models[key])

        sample = first_rows(source)
        shape = majority_shape(row.record for row in sample if row.record is not None)
        runnable = [rule for rule in RULES.values() if not why_not_runnable(rule, setup)]
        reported = frozenset(
            rule.id for rule in runnable if is_selected(rule, settings) and not (preparing and rule.lint_only)
        )
        job = FileJob(
            source, setup, shape, reported, reported | {rule.id for rule in runnable if rule.blocking}
        )
        jobs.append(job)
        if setup.model and (*key, setup.limit) not in uses:
            shape_rows(sample, shape)
            examples = [row.example for row in sample if row.example]
            uses[*key, setup.limit] = job, ModelFacts(setup, setup.model, examples)

    settings = jobs[0].setup.settings
    cap = _LISTED_BY_DEFAULT[settings.format] if settings.max_findings is None else settings.max_findings
    fast = wants_fast_engine(settings, _content_bytes(jobs))
    return Plan(tuple(jobs), cap, fast), list(uses.values())


def skipped_rules(plan: Plan) -> Iterator[Skipped]:
    for job in plan.files:
        for rule in RULES.values():
            if is_selected(rule, job.setup.settings) and (reason := why_not_runnable(rule, job.setup)):
                yield Skipped(rule.id, reason)


def _content_bytes(jobs: Sequence[FileJob]) -> int:
    return sum(job.source.size * (_GZIP_RATIO if job.source.gzipped else 1) for job in jobs)


def _distinct(paths: Sequence[str]) -> list[str]:
    """A file named twice is read once, or every row would be its own duplicate."""
    first: dict[str, str] = {}
    for path in paths:
        first.setdefault(os.path.realpath(path), path)
    return list(first.values())
