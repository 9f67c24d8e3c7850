"""Decide, in a worker, what `prepare` makes of each row: itself, its shortened parts, or a reject."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from msgspec import structs

from tokcheck.analysis.dedup.digests import has_media
from tokcheck.analysis.prose.doubts import has_offsets, other_cells
from tokcheck.batch.checked import CheckedBatch, Violations
from tokcheck.batch.job import FileJob
from tokcheck.core.example import Conversation, Example, Record
from tokcheck.core.paths import format_path
from tokcheck.core.row import Cause, Reason, Row
from tokcheck.core.rule import Violation
from tokcheck.core.wording import storable
from tokcheck.engine.findings import reason_for
from tokcheck.formats.images import with_image_column
from tokcheck.targets.services.refusal import UnsupportedError
from tokcheck.tasks.catalogue import find_task
from tokcheck.tasks.sft import truncate_prompt
from tokcheck.tasks.task import CannotFitError, Ruler


class _Fate(NamedTuple):
    """A row that has parts is kept, and then its reasons are for what they leave out."""

    violations: Violations
    reasons: list[Reason]
    parts: Sequence[Row] = ()
    output: Sequence[Record] = ()
    shortened: str | None = None


def decide_rows(checked: CheckedBatch) -> CheckedBatch:
    """Give the batch with its output and its rejects."""
    whole = _writable(checked)
    parts = groupby(checked.parts if checked.job.unrolls else (), lambda part: part.number)
    unrolled = {
        number: own for number, group in parts if (own := list(group))[0] is not checked.rows[number - 1]
    }
    fates = {
        row.number: _decide(checked, row, row.number in whole, unrolled.get(row.number))
        for row in checked.rows
    }
    return replace(
        checked,
        violations={number: fates[number].violations for number in checked.violations},
        kept=[row for row in checked.rows if fates[row.number].parts],
        parts=[part for fate in fates.values() for part in fate.parts],
        output=[record for fate in fates.values() for record in fate.output],
        rejects={number: fate.reasons for number, fate in fates.items() if fate.reasons},
        shortened={number: fate.shortened for number, fate in fates.items() if fate.shortened},
    )


def _decide(checked: CheckedBatch, row: Row, is_whole: bool, unrolled: list[Row] | None) -> _Fate:
    """Keep, shorten or reject a row. One that is made to fit loses its findings about length."""
    context, found = checked.job.context, checked.violations.get(row.number, [])
    if not (reasons := _reasons(checked, row.number, found, is_whole) if found else []):
        assert is_whole, "a blocking rule explains every row that stops"
        if unrolled:
            output = [_columns(row, part, checked.job) for part in unrolled]
            return _Fate(found, [], unrolled, output, "split" if len(unrolled) > 1 else None)
        if checked.job.converter.reading and len(examples := context.task.expand(row.example)) > 1:
            return _from_parts(row, examples, checked.job, found, [], "split")
        return _Fate(found, [], [row], [_columns(row, row, checked.job)])
    others = [(rule, each) for rule, each in found if not each.is_about_limit]
    if not row.tokens or any(reason_for(*pair) in reasons for pair in others):
        return _Fate(found, reasons)
    try:
        if unrolled:
            return _keep_those_that_fit(row, unrolled, checked.job, others) or _Fate(found, reasons)
        return _shorten(row, checked.job, others) or _Fate(found, reasons)
    except (CannotFitError, UnsupportedError) as error:
        why = f"the service {error.refusal.message}" if isinstance(error, UnsupportedError) else str(error)
        found = [(rule, _with_cause(each, why)) for rule, each in found]
        return _Fate(found, _reasons(checked, row.number, found, is_whole=True))


def _columns(row: Row, part: Row, job: FileJob) -> Record:
    export, options = job.context.export, job.converter.options
    if not options.reads_images or not job.context.task.writes_answers:
        return export.columns(row, part) if export.writes_text else {}
    # The trainer needs the text of a row with images, whatever --columns says.
    assert part.example is not None
    images = next((chat.images for chat in part.example.find(Conversation) if chat.images), row.images)
    own = find_task(type(part.example)).output_columns(part.example)
    columns = export.columns(row, part) if export.writes_text or images else {}
    return with_image_column(columns, own, images, options.image_keys)


def _writable(checked: CheckedBatch) -> set[int]:
    """Give the rows that have their tokens and their loss, and that the target has a form for."""
    has_model = checked.job.context.model is not None
    whole = {
        row.number for row in checked.kept if not has_model or (row.tokens and not row.has(Cause.NO_SPANS))
    }
    whole -= {part.number for part in checked.parts if has_model and not part.tokens}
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


def _shorten(row: Row, job: FileJob, violations: Violations) -> _Fate | None:
    """Truncate or split a row, or give None if such a row is to be dropped. Raises CannotFitError."""
    example, context = row.example, job.context
    assert example is not None
    assert context.room is not None
    ruler = Ruler(row, context.encoder, context.room, context.settings)
    task = find_task(type(example), ruler.encoder.model.config.kind)
    if (how := context.settings.overlong or task.overlong) == "drop":
        return None
    if has_media(row) or (task.writes_answers and has_offsets(other_cells(row.record, example))):
        raise CannotFitError(
            "it cannot be cut, since its media or character offsets would no longer match its text"
        )
    fitted = (task.split if how == "split" else task.truncate)(example, ruler)
    left_out = [Reason("length/too-long", why, storable(format_path(path))) for path, why in fitted.left_out]
    examples = [each for part in fitted.parts for each in task.expand(part)]
    return _from_parts(row, examples, job, violations, left_out, "split" if len(examples) > 1 else how)


def _keep_those_that_fit(row: Row, parts: list[Row], job: FileJob, violations: Violations) -> _Fate | None:
    """Keep the unrolled parts that fit, or that --overlong makes fit. Give None if none is left."""
    context, examples, left_out = job.context, list[Example](), []
    assert context.room is not None
    ruler = Ruler(row, context.encoder, context.room, context.settings)
    for part in parts:
        chat = part.example
        assert isinstance(chat, Conversation)
        assert part.tokens is not None
        if part.tokens.length <= context.room:
            examples.append(chat)
            continue
        if context.settings.overlong in ("truncate", "split") and not has_media(row):
            with suppress(CannotFitError):
                examples += truncate_prompt(chat, ruler).parts
                continue
        why = f"The row for this answer has {part.tokens.length:,} tokens, and the limit is {context.room:,}"
        path = storable(format_path(chat.origin(len(chat.roles) - 1).turn))
        left_out.append(Reason("length/too-long", why, path))
    return _from_parts(row, examples, job, violations, left_out, "split") if examples else None


def _from_parts(
    row: Row,
    examples: list[Example],
    job: FileJob,
    violations: Violations,
    left_out: list[Reason],
    how: str,
) -> _Fate:
    context, parts = job.context, [structs.replace(row, example=each) for each in examples]
    if context.model:
        parts = [context.encoder.encoded_part(row, each) for each in examples]
    return _Fate(violations, left_out, parts, [_columns(row, part, job) for part in parts], how)


def _with_cause(violation: Violation, why: str) -> Violation:
    if not violation.is_about_limit:
        return violation
    return structs.replace(
        violation, message=f"{violation.message}; {why}", hint="Shorten the row, or raise the limit."
    )
