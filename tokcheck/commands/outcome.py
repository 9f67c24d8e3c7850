"""An outcome is what a run found, ready for any report."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokcheck.analysis.classes import Classes
from tokcheck.analysis.vocab.terms import Term
from tokcheck.batch.context import FileContext
from tokcheck.batch.tally import Tally
from tokcheck.checks.support.classes import classes_in
from tokcheck.checks.support.facts import FileFacts
from tokcheck.collectors.token_samples import Samples, TokenSamples
from tokcheck.collectors.traits import Traits
from tokcheck.core.finding import Finding, Severity, Skipped
from tokcheck.core.rule import Place, Rule
from tokcheck.core.settings.declared import RunSettings
from tokcheck.dataset.inplace.hunks import Hunk
from tokcheck.dataset.workload import trained_lengths
from tokcheck.engine.baseline import Accepted
from tokcheck.io.manifest import BenchmarkCounts, Ledger, Mixed, Packed
from tokcheck.io.source import why_absent
from tokcheck.io.stamps import Stamp
from tokcheck.model.model import Model
from tokcheck.targets.pricing.estimate import Estimate
from tokcheck.targets.servers.files import ServingFiles
from tokcheck.targets.trainers.job import TrainingJob
from tokcheck.tasks.catalogue import TASK_NAMES, task_named
from tokcheck.tasks.task import Task


@dataclass(frozen=True)
class Lengths:
    p50: int
    p90: int
    p99: int
    max: int
    over_limit: int


@dataclass(frozen=True)
class SourceCounts:
    """This says what `prepare` made of the rows of one source."""

    path: str
    rows_read: int
    rows_kept: int
    rows_rejected: int
    # Those of the rejected that were copies.
    duplicates: int

    @property
    def faulty(self) -> int:
        return self.rows_rejected - self.duplicates


@dataclass(frozen=True)
class Written:
    """This says what `prepare` did."""

    # None when no dataset was written, and then `refusal` says why.
    folder: Path | None
    refusal: str | None
    rejects: Path
    ledger: Ledger
    sources: list[SourceCounts]
    splits: dict[str, int]
    rejected_by_rule: Counter[str]
    edits_by_rule: Counter[str]
    task: Task[Any]
    format: str
    columns: list[str]
    # Those that are JSON text, because no one type holds their values, and whether each is a list of it.
    json_columns: dict[str, bool]
    has_json_as_text: bool
    # From JSON Lines, `datasets` would guess a type that changes a value, or would fail.
    misleads_loader: bool
    renamed_columns: dict[str, str]
    # Of each row that was written.
    lengths: NDArray[np.int32]
    # The refusal is that a source is too small for its share.
    is_short: bool
    mix: Mixed | None
    packing: Packed | None
    is_unrolled: bool
    serving: ServingFiles | None
    # A script holds the dataset and the rejects, and the folder is gone.
    is_in_memory: bool = False


@dataclass(frozen=True)
class Fixed:
    """This says what `fix` did or, with --diff, would do."""

    is_diff: bool
    is_unsafe: bool
    files: list[str]
    rows_changed: int
    rows_removed: int
    edits_by_rule: Counter[str]
    # None without a model.
    tokens_saved: int | None
    rejects: list[str]
    # Why, for each path that could not be rewritten.
    left: dict[str, str]
    # Only with --diff. Each has its path, and its row unless it is about the whole file.
    edits: list[tuple[str, Place | None, Hunk]]


@dataclass(frozen=True)
class Outcome:
    settings: RunSettings
    files: list[FileFacts]
    held_out: list[FileFacts]
    benchmarks: list[BenchmarkCounts]
    rules: dict[str, Rule[Any]]
    # In file and row order, and capped for each rule. `counts` is exact.
    findings: list[Finding]
    counts: Counter[tuple[str, Severity]]
    skipped: list[Skipped]
    terms: list[Term]
    # Of the data as it was read, and as `fix` or `prepare` leaves it. None without a model.
    as_read: Tally | None
    as_left: Tally | None
    # Of the rows as they are left. None when none has tokens.
    lengths: Lengths | None
    cost: Estimate | None
    passed_over: tuple[str, ...]
    written: Written | None = None
    # With a baseline, the findings and counts are only the new ones.
    accepted: Accepted | None = None
    training: TrainingJob | None = None
    # With it, the rest describes the files as they are after the fixes.
    fixed: Fixed | None = None
    # Where rows need `prepare`: why that would not simply write them, as a sentence.
    obstacle: str | None = None
    # The paths and flags with which another command would read the data in the same way, if they are known.
    arguments: tuple[str, ...] | None = None

    @property
    def listed(self) -> list[Finding]:
        """Give the findings that a report lists, which --min-severity may narrow."""
        return [each for each in self.findings if self.settings.lists(each.severity)]

    @property
    def rows(self) -> int:
        return sum(len(file.rows) for file in self.files)

    @property
    def tasks(self) -> list[Task[Any]]:
        """List what the files train. Tokenized rows do not say, but the folder that holds them may."""
        names = (
            file.context.settings.task
            or (file.source.prepared and file.source.prepared.task)
            or file.converter.task
            for file in self.files
        )
        return [task_named(name) for name in dict.fromkeys(names) if name in TASK_NAMES]

    @property
    def task_name(self) -> str | None:
        return self.tasks[0].name if len(self.tasks) == 1 else None

    @property
    def counts_loss(self) -> bool:
        """Tell whether supervised tokens mean anything, as they do not for a classifier or for prompts."""
        return any(file.context.model and _has_loss(file) for file in self.files)

    def supervised(self, tally: Tally | None) -> int | None:
        return tally.supervised if tally and self.counts_loss else None

    @cached_property
    def classes(self) -> Classes | None:
        return classes_in(self.files)

    @property
    def has_uncounted_media(self) -> bool:
        return any(file.total(Traits).uncounted for file in self.files)

    @property
    def token_samples(self) -> dict[Model, Samples]:
        sampled = (file for file in self.files if TokenSamples in file.totals)
        return {file.context.model: file.total(TokenSamples) for file in sampled if file.context.model}

    @property
    def stamps(self) -> list[Stamp]:
        """List the files that were read, as they were when they were opened."""
        return [each for file in self.files + self.held_out for each in file.source.stamps]

    @property
    def contexts(self) -> list[FileContext]:
        """List a context for each distinct model, limit and loss in the run."""
        with_model = (file.context for file in self.files if file.context.model)
        return list({(each.model, each.limit, each.settings.train_on): each for each in with_model}.values())

    @property
    def is_estimate(self) -> bool:
        """Tell whether its token counts are only estimates."""
        return any(file.context.is_estimate or file.context.uses_trainers_format for file in self.files)

    @property
    def max_length(self) -> int | None:
        """Choose the limit to give a trainer, so that it cuts no row, if the true lengths are known."""
        limits = [context.limit for context in self.contexts if context.limit]
        return max([*limits, self.lengths.max]) if self.lengths and not self.has_uncounted_media else None

    @property
    def absent(self) -> list[str]:
        return why_absent(file.source for file in self.files + self.held_out)

    @property
    def by_rule(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for (rule, _), number in sorted(self.counts.items()):
            counts[rule] += number
        return counts

    def total(self, severity: Severity) -> int:
        return sum(number for (_, each), number in self.counts.items() if each == severity)

    @property
    def needs_prepare(self) -> bool:
        """Tell whether the trainer or service would refuse or misread some rows as they stand."""
        traits = [file.total(Traits) for file in self.files]
        return any(each.unready or each.unrolled for each in traits) or any(
            file.trips_trl for file in self.files
        )

    @property
    def failing_skips(self) -> list[Skipped]:
        """List the checks that could not run, and without which the run does not pass."""
        is_gate = self.settings.fail_on != "never"
        return [each for each in self.skipped if self.settings.fail_on_skip or (each.fails_run and is_gate)]

    @property
    def failed(self) -> bool:
        if self.absent:
            return True
        if self.written:
            return self.written.folder is None
        return bool(self.failing_skips) or any(map(self.total, self.settings.failing_severities))


def _has_loss(file: FileFacts) -> bool:
    context = file.context
    return context.task.has_token_loss and (not context.is_encoder or file.total(Traits).with_labels > 0)


def percentile(ordered: NDArray[np.int32], percent: int) -> int:
    """Take a percentile by nearest rank, so that it is the length of a real row."""
    return int(ordered[-(-len(ordered) * percent // 100) - 1])


def summarize_lengths(files: list[FileFacts], written: Written | None) -> Lengths | None:
    lengths = written.lengths if written else np.concatenate(list(map(trained_lengths, files)))
    lengths = np.sort(lengths[lengths >= 0])
    if not len(lengths) or not any(file.context.model for file in files):
        return None
    p50, p90, p99 = (percentile(lengths, percent) for percent in (50, 90, 99))
    over = sum(file.rows_over_limit for file in files)
    return Lengths(p50, p90, p99, int(lengths[-1]), over)
