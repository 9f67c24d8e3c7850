"""Add up chunk results in input order, rebasing their rows and lines."""

import copy
from array import array
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokcheck.analysis.dedup.keys import Hashes, KeysTotal
from tokcheck.analysis.dedup.similarity import BINS
from tokcheck.checks.support.facts import MEASURES, ROW_FACTS, FileFacts
from tokcheck.checks.support.json_loader import SCHEMA_BYTES
from tokcheck.collectors.gathering import TextTotal
from tokcheck.collectors.tally import Tally, added
from tokcheck.collectors.token_samples import Portrait
from tokcheck.core.paths import FieldPath
from tokcheck.core.rule import Place
from tokcheck.engine.baseline import Baseline, BaselineFilter
from tokcheck.engine.findings import Findings
from tokcheck.engine.plan import FileJob, Plan
from tokcheck.engine.process import ChunkResult
from tokcheck.io.column_types import Column
from tokcheck.model.model import Model


@dataclass(frozen=True)
class Spool:
    path: Path
    rows_before: int
    lines_before: int
    rows: int
    content_bytes: int


class LateHashes(NamedTuple):
    """Those that a cluster kept back from the chunks' results."""

    file: int
    rows_before: int
    hashes: Hashes


@dataclass
class FileTotal:
    job: FileJob
    findings: Findings
    rows: int = 0
    lines: int = 0
    objects: int = 0
    reshaped: int = 0
    as_read: Tally = field(default_factory=Tally)
    # A bytearray grows in place. Joining a list of arrays would hold every row twice.
    row_facts: bytearray = field(default_factory=bytearray)
    keys: KeysTotal = field(default_factory=KeysTotal)
    columns: Column = field(default_factory=Column)
    early_columns: Column | None = None
    mistyped: set[FieldPath] = field(default_factory=set)
    damage: str | None = None
    has_media: bool = False
    has_labels: bool = False
    has_edits: bool = False
    spools: list[Spool] = field(default_factory=list)
    links: bytearray = field(default_factory=bytearray)
    measures: bytearray = field(default_factory=bytearray)
    contents: bytearray = field(default_factory=bytearray)
    identities: "array[int]" = field(default_factory=lambda: array("Q"))

    def add(self, result: ChunkResult) -> None:
        if result.chunk.start >= SCHEMA_BYTES and self.objects and self.early_columns is None:
            self.early_columns = copy.deepcopy(self.columns)
        self.findings.merge(result.findings, self.rows, self.lines)
        self.columns.merge(result.columns, self.rows, self.lines)
        rows, links = result.rows.copy(), result.links.copy()  # Ray's arrays are read-only.
        rows["line"] += self.lines
        self.row_facts += rows.tobytes()
        links["row"] += self.rows
        self.links += links.tobytes()
        if result.measures is not None:
            self.measures += result.measures.tobytes()
        if result.contents is not None:
            self.contents += result.contents.tobytes()
        if result.identities is not None:
            self.identities.frombytes(result.identities.tobytes())
        if result.spool:
            size = result.chunk.end - result.chunk.start
            self.spools.append(Spool(result.spool, self.rows, self.lines, len(result.rows), size))
        self.mistyped |= result.mistyped
        self.damage = result.chunk.damage
        self.has_media |= result.has_media
        self.has_labels |= result.has_labels
        self.has_edits |= result.has_edits
        self.rows += len(result.rows)
        self.lines += result.lines
        self.objects += result.objects
        self.reshaped += result.reshaped
        self.as_read = added((self.as_read, result.as_read))

    def facts(self) -> FileFacts:
        job, early = self.job, self.early_columns or self.columns
        return FileFacts(
            job.source,
            job.context,
            job.converter,
            np.frombuffer(self.row_facts, ROW_FACTS),
            self.damage,
            self.columns,
            early,
            frozenset(self.mistyped),
            self.reshaped,
            self.keys.keys(),
            np.frombuffer(self.measures, MEASURES),
        )


class RunTotal:
    def __init__(self, plan: Plan, baseline: Baseline | None) -> None:
        self.sieve = BaselineFilter(baseline, plan.rules) if baseline else None
        self.portraits: dict[Model, Portrait] = {}
        self.files = [FileTotal(job, Findings(plan.cap)) for job in plan.files]
        self.text = TextTotal(plan)
        self.used_ids: dict[Model, NDArray[np.intp]] = {}
        self._signatures = bytearray()
        self._has_signatures = any("signature" in job.gathers for job in plan.files)

    def signatures(self) -> NDArray[np.uint8]:
        return np.frombuffer(self._signatures, np.uint8).reshape(-1, BINS)

    def add(self, result: ChunkResult) -> None:
        file = self.files[result.file]
        model = file.job.context.model
        before = Place(file.rows, file.lines, result.file)
        self.text.add(result.text, file.job, before)
        for finding, shared in result.unsifted:
            if not (self.sieve and self.sieve.accepts_row(finding, shared[0] if shared else None)):
                result.findings.keep(finding, shared)
        if result.portrait and model:
            self.portraits.setdefault(model, Portrait()).add(result.portrait, before)
        if result.used_ids is not None and model:
            self.used_ids[model] = np.union1d(self.used_ids.get(model, result.used_ids), result.used_ids)
        if result.hashes:
            self.add_hashes(result.file, file.rows, result.hashes)
        file.add(result)

    def add_hashes(self, file: int, rows_before: int, hashes: Hashes) -> None:
        self.files[file].keys.add(hashes.keys, rows_before)
        if self._has_signatures:
            self._signatures += hashes.signatures.tobytes() or bytes(BINS * len(hashes.keys.rows))
