"""A worker's share of `prepare`: decide what each row of a chunk becomes, and park it."""

from pathlib import Path
from typing import NamedTuple

from tokcheck.core.paths import format_path
from tokcheck.core.row import Cause, Row
from tokcheck.pipeline.examine import Examination
from tokcheck.pipeline.findings import reason_for, storable
from tokcheck.pipeline.overlong import CannotFitError, Fitted, fit
from tokcheck.pipeline.plan import FileJob, Plan
from tokcheck.read.columns import Column, survey
from tokcheck.write.columns import cleaned_columns, text_columns
from tokcheck.write.spool import Part, Reason, SpooledRow, write_spool


class Parked(NamedTuple):
    # The rows that no reason rejects, and what they become: themselves, or their shortened parts.
    kept: list[Row]
    parts: list[Row]
    columns: Column


def park(path: Path, examined: Examination, usable: list[Row], job: FileJob, plan: Plan) -> Parked:
    """A row that is made to fit loses its findings about length."""
    whole = {
        row.number for row in usable if not job.setup.model or (row.tokens and not row.has(Cause.NO_SPANS))
    }
    has_text = plan.settings.columns != "tokens"
    kept, parts, spooled = [], [], []
    for row in examined.batch.rows:
        parked = SpooledRow(row.line, row.raw, _reasons(examined, row.number, row.number in whole))
        spooled.append(parked)
        if not parked.reasons:
            own = [row]
            parked.parts = [Part.of(cleaned_columns(row) if has_text else {}, row.tokens)]
        elif fitted := _fitted(row, parked, examined, job, plan):
            own, columns = fitted.parts, cleaned_columns(row)
            parked.parts = [
                Part.of(columns | text_columns(each) if has_text else {}, each.tokens) for each in own
            ]
        else:
            continue
        if row.number in examined.rounds:
            parked.fixes = examined.rules_applied(row.number)
        kept.append(row)
        parts += own
    write_spool(path, spooled)
    return Parked(kept, parts, survey([part.columns for each in spooled for part in each.parts], parts))


def _reasons(examined: Examination, number: int, is_whole: bool) -> list[Reason]:
    """An ignored rule rejects no row, unless the row cannot be written at all."""
    reasons = [
        reason_for(rule, hit)
        for rule, hit in examined.hits.get(number, ())
        if rule.severity_of(hit) == "error" and (examined.is_reported(rule, number) or not is_whole)
    ]
    assert reasons or is_whole, "a blocking rule explains every row that stops"
    return reasons


def _fitted(row: Row, parked: SpooledRow, examined: Examination, job: FileJob, plan: Plan) -> Fitted | None:
    model = job.setup.model
    others = [(rule, hit) for rule, hit in examined.hits[row.number] if not hit.is_about_limit]
    if not model or not row.tokens or any(reason_for(*pair) in parked.reasons for pair in others):
        return None
    try:
        fitted = fit(row, job.setup, model.engine(plan.fast))
    except CannotFitError as error:
        parked.reasons[0].message += f"; {error}"
        return None
    if fitted:
        examined.hits[row.number], parked.shortened = others, fitted.how
        parked.reasons = [
            Reason("length/too-long", why, storable(format_path(path))) for path, why in fitted.left_out
        ]
    return fitted
