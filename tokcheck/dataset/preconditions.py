"""Make sure, before `prepare` reads a row, that the files and settings can make one dataset."""

import shlex

from tokcheck.core.errors import TokcheckError
from tokcheck.core.wording import listed
from tokcheck.dataset.mixing import plan_mix
from tokcheck.dataset.packing import writes_packed
from tokcheck.dataset.splits import MERGE_ADVICE, file_splits
from tokcheck.engine.plan import Plan


def check_preconditions(plan: Plan) -> None:
    _check_one_dataset(plan)
    _check_splits(plan)
    _check_one_kind(plan)
    plan.context.export.check(plan.task, plan.context.model is not None)
    _check_cuts(plan)
    _check_unrolling(plan)
    plan_mix(plan)
    writes_packed(plan)


def _check_unrolling(plan: Plan) -> None:
    context = plan.context
    if not any(job.context.settings.unroll for job in plan.checked):
        return
    if plan.task.name != "sft":
        raise TokcheckError(
            f"--unroll only applies to sft conversations, and these rows are for {plan.task.name}: "
            "leave it out."
        )
    if context.target.upload and "weights" not in context.target.upload.takes:
        raise TokcheckError(
            f"{context.target.label} cannot leave the earlier answers out of the loss: leave out --unroll."
        )


def _check_one_dataset(plan: Plan) -> None:
    known = [job for job in plan.checked if job.converter.name]
    by_method = {job.context.task.method: job.source.path for job in known}
    if len(by_method) > 1:
        uses = " and ".join(f"{path} is for {method}" for method, path in by_method.items())
        unlabelled = " If one file is a test set with no labels, leave it out." * any(
            job.converter.reading for job in known
        )
        raise TokcheckError(
            f"These files need different trainers, since {uses}: prepare them separately.{unlabelled}"
        )
    if len({(job.context.model, job.context.target.name) for job in plan.checked}) > 1:
        raise TokcheckError(
            "The files are configured for different models or targets: "
            "prepare them separately, or give --model."
        )
    if len(by_shape := {job.converter.name: job.source.path for job in known if job.converter.reading}) > 1:
        shapes = " and ".join(f"{path} is read as {shape}" for shape, path in by_shape.items())
        raise TokcheckError(
            f"These files would not have the same columns, since {shapes}: prepare them separately."
        )


def _check_one_kind(plan: Plan) -> None:
    """Refuse what a trainer cannot read. mlx-lm takes a file's form from its first row."""
    context = plan.context
    if context.export.has_provenance_file and context.is_encoder:
        raise TokcheckError(
            f"tokcheck prepares data for {context.target.label} only with a model that generates text: "
            "leave out --target."
        )
    if context.target.name != "mlx":
        return
    kinds = {
        job.converter.row_format.loss: job.source.path for job in plan.checked if job.converter.row_format
    }
    if "stored" in kinds:
        raise TokcheckError(
            f"mlx-lm cannot train on token ids, and {kinds['stored']} holds token ids: use the original text."
        )
    if "text" in kinds and len(kinds) > 1:
        raise TokcheckError(
            f"mlx-lm cannot mix plain text with conversations: prepare {kinds['text']} separately."
        )


def _check_splits(plan: Plan) -> None:
    if doubtful := [job.source.path for job in plan.checked if job.source.may_be_held_out]:
        raise TokcheckError(
            f"{listed(doubtful, 3)} may be held-out data, which must not be trained on. "
            f"Add --eval {shlex.quote(doubtful[0])} to hold it out, or {MERGE_ADVICE}."
        )
    if plan.settings.test_size and len(splits := dict.fromkeys(file_splits(plan))) > 1:
        raise TokcheckError(
            f"The data already has the splits {listed(splits)}. To apply --test-size to one split, "
            "name only its file or add --split. To apply it to all of the data, add --merge-splits."
        )


def _check_cuts(plan: Plan) -> None:
    for job in plan.checked:
        context, own = job.context, job.context.settings
        if (own.overlong in ("truncate", "split") or own.overlap) and not context.limit:
            lacking = "--max-length" if context.model else "--model"
            raise TokcheckError(f"Rows cannot be cut without a limit in tokens: add {lacking}.")
        if context.limit and 2 * own.overlap > context.limit:
            raise TokcheckError(
                f"--overlap can be at most half of the limit: use {context.limit // 2:,} or less."
            )
