"""Decide, in a worker, what `prepare` makes of each row: itself, its shortened parts, or a reject."""

from dataclasses import replace

from msgspec import structs

from tokcheck.analysis.dedup.digests import has_media
from tokcheck.analysis.prose.doubts import has_offsets, other_cells
from tokcheck.batch.checked import CheckedBatch, Violations
from tokcheck.batch.context import FileContext
from tokcheck.core.paths import format_path
from tokcheck.core.row import Cause, Reason, Row
from tokcheck.core.rule import Violation
from tokcheck.core.wording import storable
from tokcheck.engine.findings import reason_for
from tokcheck.targets.services.refusal import UnsupportedError
from tokcheck.tasks.catalogue import find_task
from tokcheck.tasks.task import CannotFitError, Ruler


def decide_rows(checked: CheckedBatch) -> CheckedBatch:
    """Give the batch with its output. A row that is made to fit loses its findings about length."""
    context, violations = checked.job.context, dict(checked.violations)
    whole = _writable(checked)
    kept, parts, output, rejects, shortened = [], [], [], {}, {}
    for row in checked.rows:
        found, own = violations.get(row.number, []), [row]
        reasons = _reasons(checked, row.number, found, row.number in whole) if found else []
        assert reasons or row.number in whole, "a blocking rule explains every row that stops"
        others = [(rule, each) for rule, each in found if not each.is_about_limit]
        try:
            if reasons:
                is_only_long = row.tokens and not any(reason_for(*pair) in reasons for pair in others)
                if not is_only_long or not (fitted := _fit(row, context)):
                    rejects[row.number] = reasons
                    continue
                how, own, reasons = fitted
            output += [
                context.export.columns(row, part) if context.export.writes_text else {} for part in own
            ]
        except (CannotFitError, UnsupportedError) as error:
            why = (
                f"the service {error.refusal.message}" if isinstance(error, UnsupportedError) else str(error)
            )
            violations[row.number] = found = [(rule, _with_cause(each, why)) for rule, each in found]
            rejects[row.number] = _reasons(checked, row.number, found, is_whole=True)
            if not rejects[row.number]:
                raise
            continue
        if own[0] is not row:
            violations[row.number], shortened[row.number], rejects[row.number] = others, how, reasons
        kept.append(row)
        parts += own
    return replace(
        checked,
        violations=violations,
        kept=kept,
        parts=parts,
        output=output,
        rejects=rejects,
        shortened=shortened,
    )


def _writable(checked: CheckedBatch) -> set[int]:
    """Give the rows that have their tokens and their loss, and that the target has a form for."""
    has_model = checked.job.context.model is not None
    whole = {
        row.number for row in checked.kept if not has_model or (row.tokens and not row.has(Cause.NO_SPANS))
    }
    found = ((number, *pair) for number, pairs in checked.violations.items() for pair in pairs)
    return whole - {
        number for number, rule, each in found if rule.applies == "with an upload" and not each.severity
    }


def _reasons(checked: CheckedBatch, number: int, found: Violations, is_whole: bool) -> list[Reason]:
    """List why a row is rejected. An ignored rule counts only if the row cannot be written at all."""
    return [
        reason_for(rule, violation)
        for rule, violation in found
        if (rule.severity_for(violation) == "error" or violation.is_about_limit)
        and (checked.is_reported(rule, number) or not is_whole)
    ]


def _fit(row: Row, context: FileContext) -> tuple[str, list[Row], list[Reason]] | None:
    """Say how a row is shortened, into which parts, and what they leave out. None if it is to be dropped."""
    example = row.example
    assert example is not None
    assert context.limit is not None
    ruler = Ruler(row, context.encoder, context.limit, context.settings)
    task = find_task(type(example), ruler.encoder.model.config.kind)
    if (how := context.settings.overlong or task.overlong) == "drop":
        return None
    if has_media(row) or has_offsets(other_cells(row.record, example)):
        raise CannotFitError("a cut would leave its media or offsets pointing at nothing")
    fitted = (task.split if how == "split" else task.truncate)(example, ruler)
    left_out = [Reason("length/too-long", why, storable(format_path(path))) for path, why in fitted.left_out]
    return how, list(map(ruler.encoded, fitted.parts)), left_out


def _with_cause(violation: Violation, why: str) -> Violation:
    if not violation.is_about_limit:
        return violation
    return structs.replace(
        violation, message=f"{violation.message}; {why}", hint="Shorten the row, or raise the limit."
    )
