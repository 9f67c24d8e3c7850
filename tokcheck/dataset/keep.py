"""A worker's share of `prepare`: decide what each row of a chunk becomes, and park it."""

from pathlib import Path
from typing import NamedTuple

from tokcheck.batch.context import FileContext
from tokcheck.core.paths import format_path
from tokcheck.core.row import Cause, Row
from tokcheck.dataset.spill import Part, Reason, SpooledRow, write_spool
from tokcheck.engine.check import Examination
from tokcheck.engine.findings import reason_for, storable
from tokcheck.engine.plan import FileJob, Plan
from tokcheck.io.column_types import Column, survey
from tokcheck.targets.services.refusal import UnsupportedError
from tokcheck.targets.services.uploads import upload_row
from tokcheck.tasks.columns import cleaned_columns, text_columns
from tokcheck.tasks.truncation import CannotFitError, Fitted, fit


class Parked(NamedTuple):
    # The rows that no reason rejects, and what they become: themselves, or their shortened parts.
    kept: list[Row]
    parts: list[Row]
    columns: Column


def park(path: Path, examined: Examination, usable: list[Row], job: FileJob, plan: Plan) -> Parked:
    """A row that is made to fit loses its findings about length."""
    # A row without its tokens or its loss cannot be written.
    whole = {
        row.number for row in usable if not job.context.model or (row.tokens and not row.has(Cause.NO_SPANS))
    }
    # Nor can a row be written that its service has no form for.
    violations = ((number, *pair) for number, pairs in examined.violations.items() for pair in pairs)
    whole -= {
        number
        for number, rule, violation in violations
        if rule.applies == "with an upload" and not violation.severity
    }
    kept, parts, spooled = [], [], []
    for row in examined.batch.rows:
        parked = SpooledRow(row.line, row.raw, _reasons(examined, row.number, row.number in whole))
        spooled.append(parked)
        if not parked.reasons:
            own = [row]
            parked.parts = [_part(row, None, job.context)]
        elif fitted := _fitted(row, parked, examined, job, plan):
            own = fitted.parts
        else:
            continue
        if row.number in examined.rounds:
            parked.fixes = examined.rules_applied(row.number)
        kept.append(row)
        parts += own
    write_spool(path, spooled)
    return Parked(kept, parts, survey([part.columns for each in spooled for part in each.parts], parts))


def _part(row: Row, shortened: Row | None, context: FileContext) -> Part:
    """Raises UnsupportedError."""
    own = shortened or row
    if context.settings.run.columns == "tokens" or context.uploads_ids:
        return Part.of({}, own.tokens)
    if context.target.upload:
        return Part(
            upload_row(own, context.target, context.settings.train_on), own.tokens.length if own.tokens else 0
        )
    return Part.of(
        cleaned_columns(row) | text_columns(own) if shortened else cleaned_columns(row), own.tokens
    )


def _reasons(examined: Examination, number: int, is_whole: bool) -> list[Reason]:
    """An ignored rule rejects no row, unless the row cannot be written at all."""
    reasons = [
        reason_for(rule, violation)
        for rule, violation in examined.violations.get(number, ())
        if (rule.severity_for(violation) == "error" or violation.is_about_limit)
        and (examined.is_reported(rule, number) or not is_whole)
    ]
    assert reasons or is_whole, "a blocking rule explains every row that stops"
    return reasons


def _fitted(row: Row, parked: SpooledRow, examined: Examination, job: FileJob, plan: Plan) -> Fitted | None:
    model = job.context.model
    others = [
        (rule, violation)
        for rule, violation in examined.violations[row.number]
        if not violation.is_about_limit
    ]
    if not model or not row.tokens or any(reason_for(*pair) in parked.reasons for pair in others):
        return None
    try:
        fitted = fit(row, job.context, model.engine(plan.fast))
        parked.parts = [_part(row, each, job.context) for each in fitted.parts] if fitted else []
    except (CannotFitError, UnsupportedError) as error:
        why = error if isinstance(error, CannotFitError) else f"the service {error.refusal.message}"
        for _, violation in examined.violations[row.number]:
            if violation.is_about_limit:
                violation.message, violation.hint = (
                    f"{violation.message}; {why}",
                    "Shorten the row, or raise the limit.",
                )
        parked.reasons = _reasons(examined, row.number, is_whole=True)
        return None
    if fitted:
        examined.violations[row.number], parked.shortened = others, fitted.how
        parked.reasons = [
            Reason("length/too-long", why, storable(format_path(path))) for path, why in fitted.left_out
        ]
    return fitted
