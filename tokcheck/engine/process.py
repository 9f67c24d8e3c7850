"""The pass over one chunk: a pure function of the plan and the chunk, wherever it runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from tokcheck.analysis.dedup.digests import digests, has_media
from tokcheck.analysis.dedup.fingerprints import row_identity
from tokcheck.analysis.dedup.keys import NO_SIGNATURES, ROW_KEYS, Hashes, Keys
from tokcheck.analysis.dedup.questions import TURNS, hash_questions
from tokcheck.analysis.dedup.similarity import minhash
from tokcheck.analysis.density import add_densities
from tokcheck.batch.context import FileContext
from tokcheck.batch.rows import Batch
from tokcheck.checks.length import answers_lost_by_default
from tokcheck.checks.preference import longer_answer
from tokcheck.checks.support.facts import ROW_FACTS
from tokcheck.collectors.gathering import ChunkText, gather_text
from tokcheck.collectors.measures import measures_of
from tokcheck.collectors.tally import Tally, added
from tokcheck.collectors.token_samples import Portrait, portrait_of
from tokcheck.core.finding import Finding
from tokcheck.core.paths import FieldPath
from tokcheck.core.row import Cause, Row, Tokens
from tokcheck.dataset.holdout import LINKS, links_of
from tokcheck.dataset.keep import park
from tokcheck.dataset.revise import Reviser, contents_of
from tokcheck.engine.check import Examination
from tokcheck.engine.findings import Findings, Kind, Quoted, Shared, finding_for, shared_cause
from tokcheck.engine.plan import FileJob, Plan
from tokcheck.io.chunks import Chunk
from tokcheck.io.column_types import Column, survey


@dataclass
class ChunkResult:
    """Rows and lines count from the start of the chunk."""

    file: int
    chunk: Chunk
    lines: int
    objects: int
    reshaped: int
    rows: NDArray[np.void]
    # Only where `rows` does not tell, since it describes them as they are written.
    as_read: Tally
    hashes: Hashes | None
    findings: Findings
    # With a baseline, each finding and its shared cause is here instead: only the parent can tell the new.
    unsifted: list[tuple[Finding, Shared | None]]
    identities: NDArray[np.uint64] | None
    portrait: Portrait | None
    # Of the records as they were read; in `prepare`, of the cleaned rows that may be kept.
    columns: Column
    mistyped: set[FieldPath]
    text: ChunkText
    used_ids: NDArray[np.intp] | None
    has_media: bool
    has_labels: bool
    spool: Path | None
    # For `prepare --test-size`.
    links: NDArray[np.void]
    # For `stats` and `cost`.
    measures: NDArray[np.void] | None
    # For `fix`.
    contents: NDArray[np.uint64] | None
    has_edits: bool


def chunks_of(job: FileJob) -> Iterator[Chunk]:
    last_named = max((each.last for each in job.context.settings.row_ignores), default=0)
    rows = 0
    for chunk in job.source.cut():
        if rows < last_named:  # A worker cannot know its rows' numbers, so these are parsed twice.
            chunk = replace(chunk, rows_before=rows)
            rows += len(job.source.parse(chunk)[0])
        yield chunk


def run_chunk(plan: Plan, file: int, chunk: Chunk, full: frozenset[Kind] = frozenset()) -> ChunkResult:
    """`full` only spares it the findings that the merge would discard."""
    job = plan.files[file]
    rows, lines = job.source.parse(chunk)
    objects = [row for row in rows if row.record is not None]
    # Before shaping, which replaces stringified messages.
    columns = Column() if job.writes == "dataset" else survey([row.record or {} for row in objects], objects)
    spool = plan.spool / f"{file}-{chunk.start}" if plan.spool and job.writes else None
    if spool and job.writes != "dataset":
        reviser = Reviser(job, chunk)
        examined = Examination(rows, job, plan, chunk.rows_before, reviser.can_hold)
        as_written = reviser.park(spool, examined)
    else:
        examined, as_written = Examination(rows, job, plan, chunk.rows_before), rows

    parts = usable = [row for row in objects if row.example and not (row.errors and row.has(Cause.SURROGATE))]
    links = np.zeros(0, LINKS)
    if spool and job.writes == "dataset":
        usable, parts, columns = park(spool, examined, usable, job, plan)
        links = links_of(usable, parts, job.context.model) if plan.settings.test_size else links

    findings, unsifted = _findings(examined, job, plan, full)
    batch = examined.batch
    return ChunkResult(
        file=file,
        chunk=Chunk(chunk.start, chunk.end, chunk.weight, None, chunk.damage),
        lines=lines,
        objects=len(objects),
        reshaped=_reshaped(usable, job.context),
        rows=_row_facts(batch, usable, parts, job),
        as_read=added(map(examined.as_read, rows)) if job.changes_rows else Tally(),
        hashes=_hashes(batch, usable, parts, job, plan) if job.compares_rows else None,
        findings=findings,
        unsifted=unsifted,
        identities=np.array(list(map(row_identity, rows)), np.uint64) if "identity" in job.gathers else None,
        portrait=portrait_of(examined) if "portrait" in job.gathers and job.context.model else None,
        columns=columns,
        mistyped=_mistyped_paths(objects),
        text=gather_text(batch, job, plan),
        used_ids=np.unique(batch.ids.flat).astype(np.intp) if "ids" in job.gathers else None,
        has_media=_has_media(Batch(usable, job.context) if job.writes == "dataset" else batch),
        has_labels=any(
            row.tokens and (row.tokens.loss or row.tokens.target is not None or row.tokens.labels)
            for row in usable
        ),
        spool=spool,
        links=links,
        measures=measures_of(batch, batch.model.engine(plan.fast)) if "measures" in job.gathers else None,
        contents=contents_of(as_written) if job.keeps_contents else None,
        has_edits=bool(examined.rounds),
    )


def _has_media(batch: Batch) -> bool:
    return any(
        has_media(row) for row, chat in batch.conversations if not chat.plain or len(row.record or ()) > 1
    )


def _reshaped(rows: list[Row], context: FileContext) -> int:
    """How many pass only after `prepare`. For an upload or a trainer's config, other rules judge that."""
    if context.target.upload:
        return len(rows) * context.is_raw
    return 0 if context.dataset else sum([row.consumed is not None for row in rows])


def _findings(
    examined: Examination, job: FileJob, plan: Plan, full: frozenset[Kind]
) -> tuple[Findings, list[tuple[Finding, Shared | None]]]:
    findings, unsifted = Findings(plan.cap, full), []
    for number in sorted(examined.violations):
        row = Quoted(examined.batch.rows[number - 1], job.context.model)
        for rule, violation in examined.violations[number]:
            if not examined.is_reported(rule, number):
                continue
            if plan.has_baseline:
                unsifted.append(
                    (finding_for(rule, violation, job.source.path, row), shared_cause(rule, violation))
                )
            else:
                findings.add(rule, violation, job.source.path, row)
    return findings, unsifted


def _hashes(batch: Batch, usable: list[Row], parts: list[Row], job: FileJob, plan: Plan) -> Hashes:
    keys, turns = np.zeros(len(batch.rows), ROW_KEYS), np.zeros(0, TURNS)
    keys["row"] = np.arange(len(keys))
    if "digests" in job.gathers:
        at = [row.number - 1 for row in usable]
        # Rows can become copies by being truncated.
        compared = parts if len(parts) == len(usable) else _whole_or_only_part(usable, parts)
        both = np.frombuffer(b"".join(map(digests, compared)), np.uint64).reshape(-1, 3)
        keys["digest"][at], keys["prompt"][at] = both[:, :2], both[:, 2]
    if "question" in job.gathers:
        asking = batch.rows if job.is_held_out else usable
        # Held-out rows are not encoded, so their job has no model of its own.
        questions, turns = hash_questions(asking, job.context.model or plan.files[0].context.model)
        keys["question"][[row.number - 1 for row in asking]] = questions
    return Hashes(
        Keys(keys, turns), _signatures(batch, usable) if "signature" in job.gathers else NO_SIGNATURES
    )


def _signatures(batch: Batch, usable: list[Row]) -> NDArray[np.uint8]:
    signatures = minhash(batch.text, len(batch.rows))
    unusable = np.ones(len(batch.rows), bool)
    unusable[[row.number - 1 for row in usable]] = False
    signatures[unusable] = 0
    return signatures


def _row_facts(batch: Batch, usable: list[Row], parts: list[Row], job: FileJob) -> NDArray[np.void]:
    """Tokens are counted in `parts`, which are the usable rows unless `prepare` has shortened some."""
    facts = np.zeros(len(batch.rows), ROW_FACTS)
    facts["line"] = [row.line for row in batch.rows]
    facts["length"] = -1
    at = [row.number - 1 for row in usable]
    facts["is_usable"][at] = True
    for row, mark in job.split_marks(usable):
        facts["split"][row.number - 1], facts["is_split_sure"][row.number - 1] = mark
    facts["loses_answers"][[row.number - 1 for row, _ in answers_lost_by_default(batch)]] = True
    for row, pair in batch.pairs:
        facts["longer"][row.number - 1] = longer_answer(pair)

    if "density" in job.gathers:
        add_densities(facts, batch)

    encoded = [(row.number - 1, row.tokens) for row in parts if row.tokens]
    limit = min(job.context.limit or 2**31, 2**31)
    _add_counts(facts, [(at, tokens.shorter) for at, tokens in encoded if tokens.shorter], limit)
    _add_counts(facts, encoded, limit)
    return facts


def _whole_or_only_part(rows: list[Row], parts: list[Row]) -> list[Row]:
    by_row = (list(group) for _, group in groupby(parts, lambda part: part.number))
    return [own[0] if len(own) == 1 else row for row, own in zip(rows, by_row, strict=True)]


def _add_counts(facts: NDArray[np.void], encoded: list[tuple[int, Tokens]], limit: int) -> None:
    at = np.array([index for index, _ in encoded], int)
    inputs = np.array([len(tokens.ids) for _, tokens in encoded], int)
    targets = np.array([0 if tokens.target is None else len(tokens.target) for _, tokens in encoded], int)
    losses = np.array([sum([end - start for start, end in tokens.loss or ()]) for _, tokens in encoded], int)
    np.maximum.at(facts["length"], at, np.maximum(inputs, targets))
    np.add.at(facts["tokens"], at, inputs + targets)
    np.add.at(facts["supervised"], at, losses + targets)
    np.add.at(facts["billed"], at, np.minimum(inputs, limit) + np.minimum(targets, limit))


def _mistyped_paths(rows: list[Row]) -> set[FieldPath]:
    errors = (
        error for row in rows for error in row.errors if error.cause in (Cause.WRONG_TYPE, Cause.STRINGIFIED)
    )
    return {tuple(0 if isinstance(step, int) else step for step in error.path) for error in errors}
