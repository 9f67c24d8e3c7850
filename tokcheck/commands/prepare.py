"""`prepare` spills each chunk's cleaned rows, decides on an index of them, and writes a dataset."""

from array import array
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from tokcheck.checks.support.classes import classes_in
from tokcheck.collectors.counts import AsRead, PartCounts
from tokcheck.collectors.endings import EndMarkers
from tokcheck.collectors.hashes import RowHashes
from tokcheck.collectors.traits import Traits
from tokcheck.commands.manifest import build_manifest
from tokcheck.commands.outcome import Outcome, SourceCounts, Written
from tokcheck.commands.shared import build_outcome, check_job, for_the_report
from tokcheck.core.errors import TokcheckError
from tokcheck.core.finding import Safety
from tokcheck.core.layout import PROVENANCE, REJECTS
from tokcheck.core.settings.config import Configuration
from tokcheck.core.settings.declared import rows_meant
from tokcheck.core.wording import count, listed, storable
from tokcheck.dataset.arrangement import Arrangement, arrange, as_arranged, held_out_size, parts_of
from tokcheck.dataset.features import IMAGES, label_features
from tokcheck.dataset.gathering import write_arranged
from tokcheck.dataset.holdout import Links
from tokcheck.dataset.index import RowIndex, index_rows
from tokcheck.dataset.keep import decide_rows
from tokcheck.dataset.mixing import plan_mix
from tokcheck.dataset.packing import writes_packed
from tokcheck.dataset.parts import SpillParts
from tokcheck.dataset.passthrough import join_types
from tokcheck.dataset.preconditions import check_preconditions
from tokcheck.dataset.shards import ShardOutput, WriteStats, write_shards
from tokcheck.dataset.splits import Division, divide, file_splits
from tokcheck.dataset.writer import Schema, Shard, assemble
from tokcheck.engine.inputs import NO_INPUTS, InMemoryInputs
from tokcheck.engine.observer import Observer
from tokcheck.engine.plan import Plan
from tokcheck.engine.planning import planned
from tokcheck.engine.run import RunResult, run_plan
from tokcheck.engine.sources import OpenOptions
from tokcheck.formats.known.tokenized import PACKING_COLUMNS
from tokcheck.io.column_types import Column, is_regular
from tokcheck.io.manifest import Ledger, hash_files
from tokcheck.io.source import why_absent
from tokcheck.io.sources.split_names import is_held_out
from tokcheck.io.writers.folder import Staging, staged
from tokcheck.targets.servers.files import ServingFiles, serving_files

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
    inputs: InMemoryInputs = NO_INPUTS,
) -> Outcome:
    with planned(paths, configuration, observer, OpenOptions(rewrites=True), inputs) as plan:
        check_preconditions(plan)
        settings, format = plan.context.settings, plan.context.export.format
        if settings.overlap and settings.overlong in ("drop", "truncate"):
            observer.notice(f"--overlap does nothing with --overlong {settings.overlong}.")
        if output.suffix == f".{format}" != ".arrow":
            observer.notice(f"--output names a folder, so the files will be inside {output}.")
        if not plan.settings.samples and (plan.settings.max_repeats > 1 or plan.settings.mix_by):
            observer.notice("--max-repeats and --mix-by do nothing without --mix, --tokens or --rows.")
        packs = writes_packed(plan)
        with staged(output, plan.stamps, overwrite) as staging:
            plan = plan.changing(
                lambda job: job if job.is_held_out else replace(job, fixes=fixes, steps=(decide_rows,))
            )
            plan = for_the_report(plan).unrolling()
            plan = plan.collecting(SpillParts(staging.scratch, packs), AsRead(), EndMarkers())
            if packs or plan.settings.samples:
                plan = plan.collecting(PartCounts())
            if plan.settings.test_size:  # Whichever rules run, near-duplicates stay on one side.
                plan = plan.collecting(Links(), RowHashes(signatures=True))
            return _write(run_plan(plan, observer), staging, observer)


def _write(run: RunResult, staging: Staging, observer: Observer) -> Outcome:
    plan, export, columns = run.plan, run.plan.context.export, Column()
    for file in run.files:
        columns.merge(file.columns, 0, 0)
    index = index_rows(run.files, file_splits(plan)).without(run.dropped)
    schema, format = _schema(run, columns, index, observer), export.format
    division, arranged = _decide(run, index, columns, observer)
    index, refusal = division.index, _refusal_of_run(run) or division.refusal
    beside = (REJECTS, *[PROVENANCE] * export.has_provenance_file)
    output = ShardOutput(schema, format, index.split_names, staging.scratch, export.has_provenance_file)
    # Rows in another order than they were read in are only accounted for here.
    first = replace(output, schema=None) if refusal or arranged else output
    rows = write_shards(run, index, first, staging.draft, observer, keeps_spills=bool(arranged))
    sources = _source_counts(run, rows)
    refusal = refusal or _refusal_of_rows(rows.ledger, sources, plan, division)
    is_short = bool(arranged and arranged.refusal and not refusal)
    refusal = arranged.refusal if arranged and is_short else refusal
    files, splits = index.as_written(run.files), rows.splits
    if arranged and not refusal:
        rows = _as_arranged(
            rows, arranged, write_arranged(run, index, arranged, output, staging.draft, observer)
        )
        files, splits = as_arranged(files, arranged, index), arranged.splits
    hashes = {} if refusal else assemble(staging.draft, rows.shards, format, len(index.split_names) > 1)

    lengths = rows.lengths_in(split for split in rows.splits if not is_held_out(split))
    sizes = [(name, (staging.draft / name).stat().st_size) for name in hashes if name.endswith(format)]
    job = check_job(run, files, len(lengths), rows.ledger.rows_written, sizes, lengths)
    refusal = refusal or "; ".join(job.errors) or None
    mixed, packed = (arranged.mixed, arranged.packed) if arranged and not refusal else (None, None)
    serving = None if refusal else _serving(run)
    for name, text in serving.texts.items() if serving else ():
        (staging.draft / name).write_bytes(text.encode(errors="replace"))
        beside += (name,)
    written = Written(
        folder=None if refusal else staging.output,
        refusal=refusal,
        rejects=staging.publish_rejects_only() if refusal else staging.output / REJECTS,
        ledger=rows.ledger,
        sources=sources,
        splits=splits,
        rejected_by_rule=rows.rejected_by_rule,
        edits_by_rule=rows.edits_by_rule,
        task=plan.task,
        format=format,
        columns=export.packed_columns if packed else schema.names,
        json_columns={} if packed else schema.json_columns,
        has_json_as_text=export.has_json_as_text,
        misleads_loader=not packed and (bool(schema.json_columns) or not is_regular(columns)),
        renamed_columns={} if packed else schema.renamed,
        lengths=rows.lengths_in(rows.splits),
        is_short=is_short,
        mix=mixed,
        packing=packed,
        serving=serving,
        is_unrolled=any(job.unrolls for job in plan.files),
    )
    outcome = build_outcome(run, files, job, written)
    if not refusal:
        staging.publish(
            build_manifest(
                outcome, plan, hashes | {name: hash_files(staging.draft / name) for name in beside}
            )
        )
    return outcome


def _decide(
    run: RunResult, index: RowIndex, columns: Column, observer: Observer
) -> tuple[Division, Arrangement | None]:
    """Divide the rows into splits and then, if that is asked for, sample and pack them."""
    plan, size = run.plan, run.plan.settings.test_size
    mix, packs = plan_mix(plan), writes_packed(plan)
    parts = parts_of(run, index) if mix or packs or all(job.unrolls for job in plan.checked) else None
    if mix and parts is not None:
        size = held_out_size(mix, parts, index, plan)
    division = divide(index, run, observer, size)
    index = replace(division.index, split_names=plan.context.export.split_names(division.index.split_names))
    if packs and any(file.total(Traits).with_images for file in run.files):
        raise TokcheckError("Rows with images cannot be packed: leave out --packing.")
    if packs and any(file.has_stored_ids for file in run.files) and columns.keys.keys() & PACKING_COLUMNS:
        raise TokcheckError("These rows are packed already: leave out --packing.")
    return replace(division, index=index), None if parts is None else arrange(mix, packs, parts, index, plan)


def _as_arranged(rows: WriteStats, arranged: Arrangement, shards: list[Shard]) -> WriteStats:
    copies = arranged.copies
    written, distinct = int(copies.sum()), int(np.count_nonzero(copies))
    ledger = structs.replace(
        rows.ledger,
        parts_duplicate=arranged.duplicates,
        rows_not_sampled=rows.ledger.rows_written - distinct - arranged.duplicates,
        repeats=written - distinct,
        rows_written=written,
    )
    lengths = {
        name: array("i", arranged.parts["length"][order].tobytes()) for name, order in arranged.orders.items()
    }
    return replace(rows, ledger=ledger, lengths=lengths, shards=shards)


def _schema(run: RunResult, columns: Column, index: RowIndex, observer: Observer) -> Schema:
    context = run.plan.context
    copied, lost = join_types([(file.columns.keys, file.total(SpillParts).passthrough) for file in run.files])
    if context.export.format == "jsonl":
        lost += (name for name, kind in copied.items() if kind.is_beyond_json)
    if lost:
        observer.notice(
            f"These columns are converted to JSON values, and lose their original types: {listed(lost)}."
        )
    task, traits = run.plan.task, [file.total(Traits) for file in run.files]
    features = {}
    if not task.writes_answers and (classes := classes_in(index.as_written(run.files))):
        features = label_features(classes, task.name, columns.keys)
    if has_images := context.reads_images and any(each.with_images for each in traits):
        features = {"images": IMAGES}
    # TRL itself keeps the loss off a prompt that is set apart.
    lacks_labels = "messages" not in columns.keys or any(each.uncounted for each in traits)
    has_column = {
        # The trainer makes the ids of a row with images, along with its pixels.
        "input_ids": not has_images,
        "attention_mask": not has_images,
        "token_type_ids": any(each.with_token_types for each in traits),
        "labels": any(each.with_labels for each in traits) and not (has_images and lacks_labels),
        # A reward function may read the source's own, so that one keeps its name.
        "length": task.name != "rl" or "length" not in columns.keys,
    }
    available = [name for name, is_there in has_column.items() if is_there]
    token_columns = context.export.token_columns(task, available) if context.model else []
    token_columns += ["labels"] * ("classes" in features)
    features = {name: each for name, each in features.items() if name in (*columns.keys, *token_columns)}
    has_stored_ids = any(file.has_stored_ids for file in run.files)
    has_ids = "input_ids" in token_columns or has_stored_ids
    handover = context.export.handover(task, context.model, has_ids, has_stored_ids)
    return Schema(columns, token_columns, copied, features, context.export, handover, has_stored_ids)


def _serving(run: RunResult) -> ServingFiles | None:
    """Give what a server needs, if conversations are trained on with the model's template."""
    context, traits = run.plan.context, [file.total(Traits) for file in run.files]
    model = context.model
    if not model or not context.export.is_dataset or model.config.kind != "causal" or context.is_encoder:
        return None
    if not any(each.conversations for each in traits):
        return None
    return serving_files(model, list(run.files[0].total(EndMarkers)), any(each.with_tools for each in traits))


def _refusal_of_run(run: RunResult) -> str | None:
    if why_absent(job.source for job in run.plan.files):
        return "a path cannot be read"
    if run.general_errors:
        return f"leaving rows out cannot fix {listed(dict.fromkeys(run.general_errors))}"
    skipped = run.skipped
    if unchecked := [each for each in skipped if each.fails_run]:
        names = ",".join(dict.fromkeys(each.rule for each in unchecked))
        return f"{unchecked[0].reason}. To go on without that check, add --ignore {names}"
    if run.plan.settings.fail_on_skip and skipped:
        return "checks were skipped, and --fail-on-skip is set"
    return None


def _source_counts(run: RunResult, rows: WriteStats) -> list[SourceCounts]:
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
        why = "near-duplicates, and rows that share a prompt or a source row, must stay in the same split"
        return f"--test-size {plan.settings.test_size} leaves one split of these {written} empty ({why})"
    return None


def _too_many_rejected(sources: list[SourceCounts], allowed: str | None) -> str | None:
    """Say why too many rows are rejected. A small source can be lost whole, so each one counts too."""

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
            else f"that is over {limit}. Fix them, or add --max-rejected {enough} to go on without them"
        )
        return f"{faulty:,} of {count(read, 'row')}{where} had to be rejected{aside}, and {over}"

    worst_first = sorted(sources, key=lambda each: -each.faulty / max(each.rows_read, 1))
    refusals = (
        refusal([each], allowed or _USUAL_SHARE_OF_A_SOURCE)
        for each in worst_first
        if each.faulty >= _FEWEST_THAT_COUNT
    )
    return next(filter(None, refusals), None) or refusal(sources, allowed or _USUAL_SHARE_OF_ALL)
