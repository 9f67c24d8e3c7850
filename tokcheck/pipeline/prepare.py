"""`prepare`: the same run, with its parked rows then written out as a dataset and its rejects."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tokcheck.core.config import Configuration
from tokcheck.core.finding import Safety
from tokcheck.core.layout import REJECTS
from tokcheck.core.settings import rows_meant
from tokcheck.core.wording import count, listed
from tokcheck.pipeline.given import NOTHING_GIVEN, Given
from tokcheck.pipeline.ledger import Sorted, Writing
from tokcheck.pipeline.lots import write_lots
from tokcheck.pipeline.outcome import Outcome, Written
from tokcheck.pipeline.plan import Plan
from tokcheck.pipeline.planning import planned
from tokcheck.pipeline.preconditions import check_preconditions
from tokcheck.pipeline.provenance import Provenance, manifest_of
from tokcheck.pipeline.run import Observer, Run
from tokcheck.pipeline.splits import divide, own_splits
from tokcheck.read.columns import Column
from tokcheck.read.manifest import sha256_of
from tokcheck.write.folder import Staging, staged


def prepare(
    paths: Sequence[str],
    configuration: Configuration,
    observer: Observer,
    output: Path,
    fixes: frozenset[Safety],
    overwrite: bool,
    given: Given = NOTHING_GIVEN,
) -> Outcome:
    with planned(paths, configuration, True, observer.resolving, given=given) as (plan, uses):
        check_preconditions(plan, observer)
        if output.suffix == f".{plan.output_format}" != ".arrow":
            observer.notice(f"--output names a folder, so the files will be inside {output}.")
        with staged(output, plan.inputs, overwrite) as staging:
            files = tuple(
                job if job.is_held_out else replace(job, writes="dataset", fixes=fixes) for job in plan.files
            )
            return _write(
                Run(replace(plan, files=files, spool=staging.scratch), uses, observer), staging, observer
            )


def _write(run: Run, staging: Staging, observer: Observer) -> Outcome:
    # `lint` does without pyarrow.
    from tokcheck.write.carried import Carried
    from tokcheck.write.dataset import Schema, assemble

    run.forget_dropped_rows()
    plan = run.plan
    columns = Column()
    for total in run.total.files[: len(run.files)]:
        columns.merge(total.columns, 0, 0)
    carried = Carried(run.files)
    schema = Schema(columns, _token_columns(run), plan.files[0].setup.target.upload, carried)
    as_json = (*carried.lost, *(carried.columns if plan.output_format == "jsonl" else ()))
    if retyped := listed(name for name in as_json if name in columns.keys):
        observer.notice(
            f"These columns are written as JSON would hold them, and lose their types: {retyped}."
        )
    division, refusal = divide(run), _refusal_of_run(run)
    writing = Writing(None if refusal else schema, plan.output_format, staging.scratch)
    rows = write_lots(run, division, writing, staging.draft / REJECTS, observer)
    refusal = refusal or _refusal_of_rows(rows, plan, can_divide=division.is_met)
    is_divided = bool(plan.settings.test_size or own_splits(plan))
    files = {} if refusal else assemble(staging.draft, rows.shards, plan.output_format, is_divided)

    held = {"test", *(file.source.split for file in run.files if file.source.is_for_evaluation)}
    lengths = rows.lengths_in(split for split in rows.splits if split not in held)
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
        splits=rows.splits,
        rejected_by_rule=rows.rejected_by_rule,
        edits_by_rule=rows.edits_by_rule,
        method=plan.method,
        format=plan.output_format,
        columns=schema.names,
        irregular_columns=schema.irregular,
        renamed_columns=schema.renamed,
        lengths=rows.lengths_in(rows.splits),
    )
    outcome = run.outcome(written)
    if not refusal:
        files[REJECTS] = sha256_of(staging.draft / REJECTS)
        staging.publish(manifest_of(outcome, plan, Provenance.of(plan), files))
    return outcome


def _token_columns(run: Run) -> list[str]:
    setup = run.plan.files[0].setup
    if setup.target.upload or not setup.model:
        return ["input_ids", "labels"] * setup.uploads_ids
    if run.plan.method == "DPO" or run.plan.settings.columns == "text":
        return ["length"]
    return ["input_ids", *["labels"] * any(each.has_labels for each in run.total.files), "length"]


def _refusal_of_run(run: Run) -> str | None:
    if any(job.source.problem and job.source.problem.is_absent for job in run.plan.files):
        return "a path cannot be read"
    if run.general_errors:
        return f"{listed(dict.fromkeys(run.general_errors))} cannot be mended by leaving rows out"
    if run.plan.settings.fail_on_skip and run.skipped():
        return "checks were skipped, and --fail-on-skip is set"
    return None


def _refusal_of_rows(rows: Sorted, plan: Plan, can_divide: bool) -> str | None:
    ledger, settings = rows.ledger, plan.settings
    if not ledger.rows_kept:
        return "no row is left"
    rejected = ledger.rows_rejected - rows.duplicates
    if rejected > rows_meant(settings.max_rejected, ledger.rows_read):
        share = f"{rejected:,} of {count(ledger.rows_read, 'row')} had to be rejected"
        aside = ", not counting duplicates" * bool(rows.duplicates)
        return f"{share}{aside}, and --max-rejected is {settings.max_rejected}"
    if not can_divide:
        written = count(ledger.rows_written, "row")
        why = "rows that share a prompt or a source row stay together"
        return f"--test-size {settings.test_size} leaves one split of these {written} empty ({why})"
    return None
