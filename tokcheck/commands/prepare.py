"""`prepare`: the same run, with its parked rows then written out as a dataset and its rejects."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tokcheck.commands.outcome import Outcome, SourceCounts, Written
from tokcheck.core.finding import Safety
from tokcheck.core.layout import REJECTS
from tokcheck.core.settings.config import Configuration
from tokcheck.core.settings.declared import rows_meant
from tokcheck.core.wording import count, listed
from tokcheck.dataset.ledger import Sorted, Writing
from tokcheck.dataset.preconditions import check_preconditions
from tokcheck.dataset.provenance import Provenance, manifest_of
from tokcheck.dataset.shards import write_lots
from tokcheck.dataset.splits import Division, divide
from tokcheck.engine.findings import storable
from tokcheck.engine.inputs import NO_INPUTS, InMemoryInputs
from tokcheck.engine.plan import Plan
from tokcheck.engine.planning import planned
from tokcheck.engine.run import Observer, Run
from tokcheck.io.column_types import Column, is_regular
from tokcheck.io.manifest import Ledger, hash_files
from tokcheck.io.sources.split_names import is_held_out
from tokcheck.io.writers.folder import Staging, staged

# Without --max-rejected. A few bad rows do not stop the run, unless they are most of the data.
_USUAL_SHARE_OF_A_SOURCE, _FEWEST_THAT_COUNT = "10%", 10
_USUAL_SHARE_OF_ALL = "50%"


def prepare(
    paths: Sequence[str],
    configuration: Configuration,
    observer: Observer,
    output: Path,
    fixes: frozenset[Safety],
    overwrite: bool,
    given: InMemoryInputs = NO_INPUTS,
) -> Outcome:
    with planned(paths, configuration, True, observer.resolving, given=given) as (plan, uses):
        check_preconditions(plan)
        settings = plan.files[0].context.settings
        if settings.overlap and settings.overlong in ("drop", "truncate"):
            observer.notice(f"--overlap does nothing with --overlong {settings.overlong}.")
        if output.suffix == f".{plan.output_format}" != ".arrow":
            observer.notice(f"--output names a folder, so the files will be inside {output}.")
        with staged(output, plan.stamps, overwrite) as staging:
            files = tuple(
                job if job.is_held_out else replace(job, writes="dataset", fixes=fixes) for job in plan.files
            )
            return _write(
                Run(replace(plan, files=files, spool=staging.scratch), uses, observer), staging, observer
            )


def _write(run: Run, staging: Staging, observer: Observer) -> Outcome:
    # `lint` does without pyarrow.
    from tokcheck.dataset.passthrough import Carried
    from tokcheck.dataset.writer import Schema, assemble

    run.forget_dropped_rows()
    plan = run.plan
    columns = Column()
    for total in run.total.files[: len(run.files)]:
        columns.merge(total.columns, 0, 0)
    carried = Carried(run.files, [total.columns.keys for total in run.total.files[: len(run.files)]])
    schema = Schema(columns, _token_columns(run), plan.files[0].context.target.upload, carried)
    if retyped := listed([*carried.lost, *(carried.beyond_json if plan.output_format == "jsonl" else ())]):
        observer.notice(
            f"These columns are written as JSON would hold them, and lose their types: {retyped}."
        )
    division = divide(run, observer)
    refusal = _refusal_of_run(run) or division.refusal
    writing = Writing(None if refusal else schema, plan.output_format, staging.scratch)
    rows = write_lots(run, division, writing, staging.draft / REJECTS, observer)
    sources = _source_counts(run, rows)
    refusal = refusal or _refusal_of_rows(rows.ledger, sources, plan, division)
    files = {} if refusal else assemble(staging.draft, rows.shards, plan.output_format, division.is_divided)

    lengths = rows.lengths_in(split for split in rows.splits if not is_held_out(split))
    sizes = [
        (name, (staging.draft / name).stat().st_size) for name in files if name.endswith(plan.output_format)
    ]
    errors = run.check_job(len(lengths), rows.ledger.rows_written, sizes, lengths)
    refusal = refusal or "; ".join(errors) or None

    written = Written(
        folder=None if refusal else staging.output,
        refusal=refusal,
        rejects=staging.publish_rejects_only() if refusal else staging.output / REJECTS,
        ledger=rows.ledger,
        sources=sources,
        splits=rows.splits,
        rejected_by_rule=rows.rejected_by_rule,
        edits_by_rule=rows.edits_by_rule,
        method=plan.method,
        format=plan.output_format,
        columns=schema.names,
        irregular_columns=schema.irregular,
        misleads_loader=bool(schema.irregular) or not is_regular(columns),
        renamed_columns=schema.renamed,
        lengths=rows.lengths_in(rows.splits),
    )
    outcome = run.outcome(written)
    if not refusal:
        files[REJECTS] = hash_files(staging.draft / REJECTS)
        staging.publish(manifest_of(outcome, plan, Provenance.of(plan), files))
    return outcome


def _token_columns(run: Run) -> list[str]:
    context = run.plan.files[0].context
    if context.target.upload or not context.model:
        return ["input_ids", "labels"] * context.uploads_ids
    if run.plan.method == "DPO" or run.plan.settings.columns == "text":
        return ["length"]
    return ["input_ids", *["labels"] * any(each.has_labels for each in run.total.files), "length"]


def _refusal_of_run(run: Run) -> str | None:
    if any(job.source.problem and job.source.problem.is_absent for job in run.plan.files):
        return "a path cannot be read"
    if run.general_errors:
        return f"{listed(dict.fromkeys(run.general_errors))} cannot be mended by leaving rows out"
    skipped = run.skipped()
    if unchecked := [each for each in skipped if each.fails_run]:
        names = ",".join(dict.fromkeys(each.rule for each in unchecked))
        return f"{unchecked[0].reason}. To go on without that check, add --ignore {names}"
    if run.plan.settings.fail_on_skip and skipped:
        return "checks were skipped, and --fail-on-skip is set"
    return None


def _source_counts(run: Run, rows: Sorted) -> list[SourceCounts]:
    return [
        SourceCounts(
            storable(file.source.path),
            rows_read=len(file.rows),
            rows_kept=len(file.rows) - rows.rejected[at],
            rows_rejected=rows.rejected[at],
            duplicates=rows.duplicates[at],
        )
        for at, file in enumerate(run.files)
    ]


def _refusal_of_rows(
    ledger: Ledger, sources: list[SourceCounts], plan: Plan, division: Division
) -> str | None:
    if not ledger.rows_kept:
        return "no row is left"
    if refusal := _too_many_rejected(sources, plan.settings.max_rejected):
        return refusal
    if division.is_unmet:
        written = count(ledger.rows_written, "row")
        why = "near-duplicates, and rows that share a prompt or a source row, stay together"
        return f"--test-size {plan.settings.test_size} leaves one split of these {written} empty ({why})"
    return None


def _too_many_rejected(sources: list[SourceCounts], allowed: str | None) -> str | None:
    """A share holds for each source too, since a small one can be lost whole beside a large one."""

    def refusal(parts: list[SourceCounts], limit: str) -> str | None:
        faulty, read = sum(each.faulty for each in parts), sum(each.rows_read for each in parts)
        if faulty <= rows_meant(limit, read):
            return None
        where = f" of {parts[0].path}" * (len(parts) < len(sources))
        aside = ", not counting duplicates" * any(each.duplicates for each in parts)
        enough = f"{-(-100 * faulty // read)}%"
        over = (
            f"--max-rejected is {limit}"
            if allowed
            else f"that is over {limit}; --max-rejected {enough} allows it"
        )
        return f"{faulty:,} of {count(read, 'row')}{where} had to be rejected{aside}, and {over}"

    worst_first = sorted(sources, key=lambda each: -each.faulty / max(each.rows_read, 1))
    refusals = (
        refusal([each], allowed or _USUAL_SHARE_OF_A_SOURCE)
        for each in worst_first
        if each.faulty >= _FEWEST_THAT_COUNT
    )
    return next(filter(None, refusals), None) or refusal(sources, allowed or _USUAL_SHARE_OF_ALL)
