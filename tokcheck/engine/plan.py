"""What the pass is to do with each file. `planning` works it out."""

import multiprocessing
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tokcheck.analysis.vocab.corpus import Sampling
from tokcheck.batch.context import FileContext
from tokcheck.checks.support.facts import ModelFacts
from tokcheck.checks.support.stages import Stage, examples
from tokcheck.core.finding import Safety, Skipped
from tokcheck.core.row import Row
from tokcheck.core.rule import Gathered, Rule, Subject
from tokcheck.core.settings.declared import OutputFormat, RunSettings
from tokcheck.engine.rules import rules_with, team_rules
from tokcheck.io.source import Source
from tokcheck.io.sources.split_columns import Mark, read_mark
from tokcheck.io.sources.unread import Unread
from tokcheck.io.stamps import Stamp
from tokcheck.targets.trainers.job import TrainingJob
from tokcheck.tasks.detection import Converter

# Below this size, starting workers takes longer than it saves.
_WORKER_BYTES = 3 << 20
# In a script they are spawned, and each has to import the pipeline first.
_GUEST_WORKER_BYTES = 12 << 20


@dataclass(frozen=True)
class FileJob:
    source: Source
    context: FileContext
    converter: Converter
    # The rules whose findings are reported, and those that run: blocking rules always do.
    reported: frozenset[str]
    running: frozenset[str]
    gathers: frozenset[Gathered]
    # It is named by --eval, so it is only compared with, and not checked.
    is_held_out: bool = False
    # What its rows are parked for: `prepare`, `fix` or `fix --diff`. Then the fixes to apply first.
    writes: Literal["dataset", "source", "diff"] | None = None
    fixes: frozenset[Safety] = frozenset()
    # A hash of each whole record is kept, to compare the file with its draft.
    keeps_contents: bool = False
    # The terms to look for.
    glossary: tuple[str, ...] = ()
    # One of its first rows names a split, so others may be held out.
    has_split_column: bool = False

    @property
    def changes_rows(self) -> bool:
        return bool(self.writes or self.fixes)

    @property
    def compares_rows(self) -> bool:
        return not self.gathers.isdisjoint(("digests", "question", "signature"))

    def split_marks(self, rows: list[Row]) -> Iterator[tuple[Row, Mark]]:
        """Yield each row that names its own split."""
        # A dataset's own splits outrank a column, which may only say where its rows once came from.
        if self.source.split or self.source.prepared or self.context.settings.merge_splits:
            return
        trained = frozenset(self.converter.columns)
        for row in rows:
            record = {"split": row.list_key} if row.list_key else row.record
            if record and not trained.issuperset(record) and (mark := read_mark(record, trained)).split:
                yield row, mark

    def rules(self, stage: Stage[Subject]) -> list[Rule[Subject]]:
        rules: list[Rule[Any]] = stage.rules
        if stage is examples:
            rules = rules + team_rules(self.context.settings.packs)
        return [rule for rule in rules if rule.id in self.running]

    def reports(self, rule: Rule[Any], row: int | None) -> bool:
        """`row` counts from the start of the file. It is None past the last row that the config names."""
        ignores = self.context.settings.row_ignores
        return rule.id in self.reported and not (
            row
            and any(
                each.first <= row <= each.last and (rule.id in each.names or rule.family in each.names)
                for each in ignores
            )
        )


@dataclass(frozen=True)
class Plan:
    """All that a worker is told. With a chunk, it decides the chunk's result."""

    files: tuple[FileJob, ...]
    # Findings listed for each rule; 0 for all.
    cap: int
    fast: bool
    # What was met in folders and workbooks, and is not data.
    passed_over: tuple[str, ...] = ()
    # Those of them that hold rows.
    unread: tuple[Unread, ...] = ()
    # Where to park rows.
    spool: Path | None = None
    # Of the "texts" that are gathered.
    sampling: Sampling = field(default_factory=Sampling)
    has_baseline: bool = False
    is_library_call: bool = False
    training: TrainingJob | None = None
    unchecked: tuple[Skipped, ...] = ()

    @property
    def settings(self) -> RunSettings:
        return self.files[0].context.settings.run

    @property
    def checked(self) -> list[FileJob]:
        """They come before the held-out ones."""
        return [job for job in self.files if not job.is_held_out]

    @property
    def stamps(self) -> list[Stamp]:
        """The files that are read, as they were when they were opened."""
        return [each for job in self.files for each in job.source.stamps]

    @property
    def rules(self) -> dict[str, Rule[Any]]:
        packs = dict.fromkeys(job.context.settings.packs for job in self.files)
        return {id: rule for each in packs for id, rule in rules_with(each).items()}

    @property
    def output_format(self) -> OutputFormat:
        return self.settings.output_format or ("jsonl" if self.files[0].context.target.upload else "arrow")

    @property
    def method(self) -> str:
        """Of training, by the first file that has a shape."""
        return next(
            (job.converter.row_format.method for job in self.checked if job.converter.row_format), "SFT"
        )

    @property
    def content_bytes(self) -> int:
        return content_bytes_of(self.files)

    @property
    def workers(self) -> int:
        """0 to stay in this process."""
        usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        # Each worker loads the tokenizer, so each should get a few chunks.
        least = _GUEST_WORKER_BYTES if self.is_library_call and not self.settings.jobs else _WORKER_BYTES
        jobs = min(self.settings.jobs or usable, 2 * self.content_bytes // least)
        # A live tokenizer's class may be one that only the script has.
        is_live = any(job.context.model and job.context.model.live for job in self.files)
        return jobs if jobs > 1 and not is_live and not multiprocessing.current_process().daemon else 0


Uses = list[tuple[FileJob, ModelFacts]]


def content_bytes_of(jobs: Sequence[FileJob]) -> int:
    return sum(job.source.content_bytes for job in jobs)
