"""A worker's share of `prepare`: decide what each row of a chunk becomes, and park it."""

from pathlib import Path
from typing import NamedTuple

from tokcheck.checks.setup import Setup
from tokcheck.core.paths import format_path
from tokcheck.core.row import Cause, Row
from tokcheck.hosted.refusal import UnsupportedError
from tokcheck.hosted.uploads import upload_row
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
    # A row without its tokens or its loss cannot be written.
    whole = {
        row.number for row in usable if not job.setup.model or (row.tokens and not row.has(Cause.NO_SPANS))
    }
    # Nor can a row be written that its service has no form for.
    hits = ((number, *pair) for number, pairs in examined.hits.items() for pair in pairs)
    whole -= {number for number, rule, hit in hits if rule.applies == "with an upload" and not hit.severity}
    kept, parts, spooled = [], [], []
    for row in examined.batch.rows:
        parked = SpooledRow(row.line, row.raw, _reasons(examined, row.number, row.number in whole))
        spooled.append(parked)
        if not parked.reasons:
            own = [row]
            parked.parts = [_part(row, None, job.setup)]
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


def _part(row: Row, shortened: Row | None, setup: Setup) -> Part:
    """Raises UnsupportedError."""
    own = shortened or row
    if setup.settings.columns == "tokens" or setup.uploads_ids:
        return Part.of({}, own.tokens)
    if setup.target.upload:
        return Part(
            upload_row(own, setup.target, setup.settings.train_on), own.tokens.length if own.tokens else 0
        )
    return Part.of(
        cleaned_columns(row) | text_columns(own) if shortened else cleaned_columns(row), own.tokens
    )


def _reasons(examined: Examination, number: int, is_whole: bool) -> list[Reason]:
    """An ignored rule rejects no row, unless the row cannot be written at all."""
    reasons = [
        reason_for(rule, hit)
        for rule, hit in examined.hits.get(number, ())
        if (rule.severity_of(hit) == "error" or hit.is_about_limit)
        and (examined.is_reported(rule, number) or not is_whole)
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
        parked.parts = [_part(row, each, job.setup) for each in fitted.parts] if fitted else []
    except (CannotFitError, UnsupportedError) as error:
        why = error if isinstance(error, CannotFitError) else f"the service {error.refusal.message}"
        for _, hit in examined.hits[row.number]:
            if hit.is_about_limit:
                hit.message, hit.hint = f"{hit.message}; {why}", "Shorten the row, or raise the limit."
        parked.reasons = _reasons(examined, row.number, is_whole=True)
        return None
    if fitted:
        examined.hits[row.number], parked.shortened = others, fitted.how
        parked.reasons = [
            Reason("length/too-long", why, storable(format_path(path))) for path, why in fitted.left_out
        ]
    return fitted
