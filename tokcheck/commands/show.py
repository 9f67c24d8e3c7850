"""`show` takes one row through the same steps as any other, and keeps all that was learnt of it."""

from dataclasses import dataclass, replace
from typing import Any

from tokcheck.batch.checked import CheckedBatch
from tokcheck.batch.context import FileContext
from tokcheck.batch.job import FileJob
from tokcheck.checks.support import stages
from tokcheck.collectors.hashes import RowHashes
from tokcheck.commands.shared import outcome_as_read
from tokcheck.core.errors import TokcheckError
from tokcheck.core.finding import SETTING, SEVERITIES, Finding
from tokcheck.core.row import Row
from tokcheck.core.rule import Rule
from tokcheck.core.settings.config import Configuration
from tokcheck.core.wording import count, listed
from tokcheck.engine.check import check_rows
from tokcheck.engine.findings import Quoted, finding_for
from tokcheck.engine.inputs import NO_INPUTS, InMemoryInputs
from tokcheck.engine.observer import Observer
from tokcheck.engine.plan import BASE_COLLECTORS, Plan
from tokcheck.engine.planning import planned
from tokcheck.engine.run import run_plan
from tokcheck.engine.skipped import skipped_rules
from tokcheck.io.chunks import Chunk
from tokcheck.io.stamps import require_unchanged


@dataclass(frozen=True)
class Shown:
    path: str
    shape: str | None
    context: FileContext
    # Its number and line count from the start of the file.
    row: Row
    findings: list[Finding]
    # Reports give lines, so the number may have been meant as one. Then this row would have been shown.
    row_on_line: int | None
    # Why the trainer's ids or loss may be others than these.
    doubts: list[str]


def show(
    paths: list[str],
    number: int,
    by_line: bool,
    configuration: Configuration,
    observer: Observer,
    inputs: InMemoryInputs = NO_INPUTS,
) -> Shown:
    with planned(paths, configuration, observer, inputs=inputs) as plan:
        job, *others = plan.checked
        if others:
            held = listed(each.source.path for each in plan.checked)
            if len(paths) != 1:
                raise TokcheckError(f"The config lists {held}: name one, as in {job.source.path}:{number}.")
            raise TokcheckError(f"{paths[0]} holds {held}: name one of them, or choose with --split.")
        row, on_line = _find(job, number, by_line)
        _, findings = check_alone(row, job)
        findings += (each for each in _dataset_findings(plan, observer) if each.row == row.number)
        doubts = trainer_doubts(plan)
        require_unchanged(plan.stamps)
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    return Shown(job.source.path, job.converter.name, job.context, row, findings, on_line, doubts)


def check_alone(row: Row, job: FileJob) -> tuple[CheckedBatch, list[Finding]]:
    """Check one row, whose number counts from the start of its file, with the reference tokenizer."""
    exact = replace(job, context=replace(job.context, fast=False))
    checked = check_rows([row], exact, 0, Chunk(0, 0, 0, rows_before=0))
    quoted = Quoted(row, job.context.model)
    return checked, [finding_for(*each, job.source.path, quoted) for each in checked.reported(row.number)]


def trainer_doubts(plan: Plan) -> list[str]:
    """Say why the trainer's ids or loss may differ from those that are shown."""
    return [each.reason for each in skipped_rules(plan) if each.rule.startswith(f"{SETTING}/")]


def _find(job: FileJob, number: int, by_line: bool) -> tuple[Row, int | None]:
    """Find the row, and the number of another one that begins on the line of that number."""
    source = replace(job.source, reader=job.source.reader.sparing_vectors(None))
    rows_before = lines_before = 0
    on_line = damage = None
    for chunk in source.cut():
        rows, lines = source.parse(chunk)
        for row in rows:
            row.number, row.line = row.number + rows_before, row.line and row.line + lines_before
            if number == (row.line if by_line else row.number):
                is_ambiguous = bool(on_line and on_line.line == number and not by_line)
                return row, on_line.number if on_line and is_ambiguous else None
            if by_line and on_line and row.line > number:
                return on_line, None  # The line is inside a record that has several.
            on_line = row if 0 < row.line <= number else on_line
        rows_before, lines_before, damage = rows_before + len(rows), lines_before + lines, chunk.damage
    if source.problem or damage:
        raise TokcheckError(f"{source.path}: {source.problem.message if source.problem else damage}.")
    if by_line:
        raise TokcheckError(f"No row of {source.path} begins on line {number}.")
    is_line = on_line and on_line.line == number
    advice = f" Line {number} begins row {on_line.number}: add --line." if on_line and is_line else ""
    raise TokcheckError(f"{source.path} has {count(rows_before, 'row')}.{advice}")


def _compares_rows(rule: Rule[Any]) -> bool:
    return rule.family == "dataset" or (
        rule.stage is stages.all_files and bool(rule.tasks) and not rule.blocking
    )


def _dataset_findings(plan: Plan, observer: Observer) -> list[Finding]:
    """Run the rules of the whole dataset, which need every row but no tokens."""

    def narrowed(job: FileJob) -> FileJob:
        rules = frozenset(id for id in job.reported if _compares_rows(plan.rules[id]))
        hashes = (each for each in job.collectors if isinstance(each, RowHashes))
        context = replace(job.context, model=None)
        return replace(
            job, context=context, reported=rules, running=rules, collectors=(*BASE_COLLECTORS, *hashes)
        )

    plan = replace(plan.changing(narrowed), models=(), cap=0)
    return outcome_as_read(run_plan(plan, observer)).findings if plan.files[0].reported else []
