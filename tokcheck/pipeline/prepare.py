"""`prepare`: the same run, with its parked rows then written out as a dataset and its rejects."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from tokcheck import __version__
from tokcheck.core.config import Configuration
from tokcheck.core.errors import TokcheckError
from tokcheck.core.layout import REJECTS
from tokcheck.core.wording import listed
from tokcheck.pipeline.findings import storable
from tokcheck.pipeline.outcome import Outcome, Written
from tokcheck.pipeline.plan import Plan, planned
from tokcheck.pipeline.run import Observer, Run
from tokcheck.read.columns import Column
from tokcheck.write.folder import Manifest, Staging, staged
from tokcheck.write.rejects import reject_line
from tokcheck.write.spool import SpooledRow, take_spool

_SPLIT_NAMES = ("train", "test", "validation", "valid", "val", "dev", "eval")


def prepare(
    paths: Sequence[str],
    configuration: Configuration,
    observer: Observer,
    output: Path,
    fix: bool,
    overwrite: bool,
) -> Outcome:
    with planned(paths, configuration, preparing=True, on_cold=observer.resolving) as (plan, uses):
        _check_one_dataset(plan, observer)
        with staged(output, [job.source.stream.file for job in plan.files], overwrite) as staging:
            run = Run(dataclasses.replace(plan, spool=staging.scratch, fix=fix), uses, observer)
            return run.outcome(_write(run, staging, observer))


def _check_one_dataset(plan: Plan, observer: Observer) -> None:
    if len({job.setup.model for job in plan.checked}) > 1:
        raise TokcheckError(
            "The files are configured for different models: prepare them apart, or give --model."
        )
    by_method = {job.shaping.shape.method: job.source.path for job in plan.checked if job.shaping.shape}
    if len(by_method) > 1:
        uses = " and ".join(f"{path} is for {method}" for method, path in by_method.items())
        raise TokcheckError(f"No one trainer takes these rows together, since {uses}: prepare them apart.")
    named = (job.source.split or _split_in_name(job.source.path) for job in plan.checked)
    if len(splits := dict.fromkeys(filter(None, named))) > 1:
        advice = "--split picks one, and --eval holds one out"
        observer.notice(f"The splits {listed(splits)} are being written as one dataset. {advice}.")


def _split_in_name(path: str) -> str | None:
    words = re.findall("[a-z]+", " ".join(Path(path).parts[-2:]).lower())
    return next((word for word in reversed(words) if word in _SPLIT_NAMES), None)


class _Ledger:
    """Sorts parked rows into kept and rejected, and counts both."""

    def __init__(self) -> None:
        self.kept = self.rejected = 0
        self.rejected_by_rule: Counter[str] = Counter()
        self.edits_by_rule: Counter[str] = Counter()

    def sort(
        self, run: Run, rejects: Path, observer: Observer
    ) -> Iterator[tuple[str, list[int], list[SpooledRow]]]:
        """Write the rejects, and yield each chunk's path, kept row numbers and kept rows."""
        observer.begin("Writing", sum(len(total.spools) for total in run.total.files))
        with rejects.open("wb") as file:
            for index, total in enumerate(run.total.files):
                path = storable(total.job.source.path)
                for spool in total.spools:
                    numbers, kept = [], []
                    for number, row in enumerate(take_spool(spool.path), spool.rows_before + 1):
                        if reasons := row.reasons or run.dropped.get((index, number)):
                            row.line, row.reasons = row.line + spool.lines_before, reasons
                            file.write(reject_line(path, number, row))
                            self.rejected += 1
                            self.rejected_by_rule.update({reason.rule for reason in reasons})
                        else:
                            numbers.append(number)
                            kept.append(row)
                            if row.fixes:
                                self.edits_by_rule.update(row.fixes)
                    self.kept += len(kept)
                    yield path, numbers, kept
                    observer.advance(1)


def _write(run: Run, staging: Staging, observer: Observer) -> Written:
    from tokcheck.write.dataset import DatasetWriter  # `lint` does without pyarrow.

    run.forget_dropped_rows()
    setup = run.plan.files[0].setup
    columns = Column()
    for total in run.total.files[: len(run.files)]:
        columns.merge(total.columns, 0, 0)
    is_dpo = any(job.shaping.shape and job.shaping.shape.method == "DPO" for job in run.plan.checked)
    has_labels = any(each.has_labels for each in run.total.files)
    token_columns = ["input_ids", *["labels"] * has_labels] if setup.model and not is_dpo else []

    refusal = _refusal(run)
    ledger = _Ledger()
    with DatasetWriter(staging.draft, columns, token_columns) as writer:
        for chunk in ledger.sort(run, staging.draft / REJECTS, observer):
            if not refusal:
                writer.write(*chunk)
        files = writer.finish()

    counts = ledger.kept, ledger.rejected, ledger.rejected_by_rule, ledger.edits_by_rule
    if refusal or not ledger.kept:
        return Written(None, refusal or "no row is left", staging.publish_rejects_only(), *counts)
    manifest = Manifest(
        tokcheck=__version__,
        model=setup.model.name if setup.model else None,
        train_on=setup.settings.train_on,
        max_length=setup.limit,
        sources=[storable(job.source.path) for job in run.plan.checked],
        rows_read=sum(len(file.rows) for file in run.files),
        rows_kept=ledger.kept,
        rows_rejected=ledger.rejected,
        files=[*files, REJECTS],
    )
    staging.publish(manifest)
    return Written(staging.output, None, staging.output / REJECTS, *counts, writer.renamed)


def _refusal(run: Run) -> str | None:
    if any(job.source.problem and job.source.problem.is_absent for job in run.plan.files):
        return "a path cannot be read"
    if run.general_errors:
        return f"{listed(dict.fromkeys(run.general_errors))} cannot be mended by leaving rows out"
    if run.plan.settings.fail_on_skip and run.skipped():
        return "checks were skipped, and --fail-on-skip is set"
    return None
