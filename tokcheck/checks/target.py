"""The target/* rules check that the trainer or service can take the file."""

from collections.abc import Iterator

from tokcheck.batch.context import FileContext
from tokcheck.batch.rows import Batch
from tokcheck.checks.support.facts import FileFacts, JobFacts
from tokcheck.checks.support.samples import CHAT_MODEL, GOOD_CHAT, chat, rows
from tokcheck.checks.support.stages import examples, files, jobs, tokens
from tokcheck.collectors.traits import Traits
from tokcheck.core.finding import Severity
from tokcheck.core.row import Cause, Row
from tokcheck.core.rule import Violation
from tokcheck.core.shipped import today
from tokcheck.core.wording import count, listed, quoted
from tokcheck.targets.services.refusal import Refusal, UnsupportedError
from tokcheck.targets.services.uploads import find_refusals, upload_row
from tokcheck.targets.trainers.job import Misreading
from tokcheck.targets.trainers.loading import file_misreadings

_PARQUET_COLUMNS = ("input_ids", "attention_mask", "labels", "position_ids")
_CLOUD = "--target fireworks"
_CHATS = [chat(f"user: Ping {number}?", "assistant: Pong.") for number in range(10)]


@files.rule(
    "target/needs-prepare",
    "info",
    hint="Train on the output of `tokcheck prepare`. The counts in this report are for that output.",
    failing=rows({"instruction": "Ping?", "output": "Pong."}),
    passing=rows(GOOD_CHAT),
    once="always",
    lint_only=True,
)
def needs_prepare(file: FileFacts) -> Iterator[Violation]:
    """The trainer or service cannot use the rows as they are.

    TRL refuses Alpaca rows and columns with other names, keeps ShareGPT's "human" and "gpt" as roles, and
    ignores a "system" column. tokcheck converts such rows to plain messages before it counts their tokens.

    TRL also fails on a column whose name has a special meaning to it, such as "image" with a text model,
    and on a "chat_template_kwargs" column that only some rows have. `prepare` renames the first kind and
    fills in the second.

    For a hosted service, this rule reports spreadsheets and mapped columns. Under --from-config it is an
    error for any file or row that the config's trainer would fail on, skip or misread.
    """
    if file.context.dataset and len(file.rows):
        yield from map(_misread, file_misreadings(file.context.dataset, file.source, file.columns.keys))
    for failure in file.trips_trl:
        yield Violation(failure, severity="error" if file.context.dataset else None, cause=failure)
    # Of a document, length/too-long says it.
    if (unready := file.total(Traits).unready) and not file.context.holds_documents:
        which = "these rows" if unready == len(file.rows) else count(unready, "row")
        label = file.context.target.label
        yield Violation(f"{label} would refuse or misread {which} ({file.converter.name})")
    elif unrolled := file.total(Traits).unrolled:
        yield Violation(f"--unroll changes {count(unrolled, 'row')}, and no trainer does that by itself")


@examples.extend(needs_prepare)
def _misread_rows(batch: Batch) -> Iterator[Violation]:
    if not (misreads := batch.context.dataset and batch.context.dataset.misreads):
        return
    for row in batch.rows:
        if row.example and (misreading := misreads(row)):
            yield _misread(misreading, row)


@tokens.rule(
    "target/trainer-fails",
    "error",
    hint="Correct the row or the trainer's config, or remove the row.",
    failing=rows(chat("assistant: Pong."), flags=f"{CHAT_MODEL} --target mlx --ignore chat"),
    passing=rows(GOOD_CHAT, flags=f"{CHAT_MODEL} --target mlx"),
    once="if every row",
    blocking=True,
    follows=("target/needs-prepare",),
)
def trainer_fails(batch: Batch) -> Iterator[Violation]:
    """The trainer's own preprocessing fails on a row, or drops it.

    A failure stops the job, often after the model has loaded. A dropped row is only mentioned in the
    trainer's log. With --trainer-python, the finding quotes the trainer's own message.
    """
    return batch.errors(Cause.TRAINER_FAILS)


def _misread(misreading: Misreading, row: Row | None = None) -> Violation:
    message, hint, severity = misreading.message, misreading.hint, misreading.severity
    return Violation(message, row, misreading.path, severity=severity, hint=hint, cause=misreading.cause)


@examples.rule(
    "target/unsupported",
    "error",
    hint="Change or remove the row, or choose another --target.",
    failing=rows({"text": "Owls hunt at night."}, flags="--target vertex"),
    passing=rows(*_CHATS[:3], flags=_CLOUD),
    once="always",
    blocking=True,
    applies="with an upload",
)
def unsupported(batch: Batch) -> Iterator[Violation]:
    """The hosted service refuses this format, role or key.

    Services check a file only after it is uploaded, and some only once the job has begun. `prepare`
    converts the rows that the service's format can express, and rejects the rest. If the service's docs are
    unclear on the point, the finding is a warning.
    """
    if not batch.context.export.writes_ids:
        yield from filter(None, (_find_refusal(row, batch.context) for row in batch.rows))


def _find_refusal(row: Row, context: FileContext) -> Violation | None:
    target, record, example = context.target, row.record, row.example
    if not example or record is None:
        return None
    if example.stored_ids is not None and _takes_parquet(context) and context.export.judges_source:
        extra = listed(quoted(key) for key in record if key not in _PARQUET_COLUMNS)
        beside = Refusal(f"refuses other columns beside token ids, such as {extra}")
        return _refused(row, beside, context, "Remove those columns.") if extra else None
    try:
        written = upload_row(row, target, context.settings.train_on)
    except UnsupportedError as error:
        return _refused(row, error.refusal, context)
    lasting = list(find_refusals(written, example, target, written))
    own = list(find_refusals(record, example, target, written)) if context.export.judges_source else lasting
    if sure := next((each for each in lasting if each.is_sure), None):
        # Its path is in the written row, and holds for the source only if that has the same form.
        return _refused(row, sure if own is not lasting and sure in own else sure._replace(path=()), context)
    if (refusal := max(own, key=lambda each: each.is_sure, default=None)) is None:
        return None
    hint = (
        "Try a small job first to see whether the service accepts such rows, or change or remove them."
        if refusal in lasting
        else _prepare_hint(context)
    )
    return _refused(row, refusal, context, hint)


def _takes_parquet(context: FileContext) -> bool:
    return context.target.upload is not None and "parquet" in context.target.upload.takes


def _refused(row: Row, refusal: Refusal, context: FileContext, hint: str | None = None) -> Violation:
    message = f"{context.target.label} {refusal.message}"
    severity: Severity | None = None if refusal.is_sure else "warning"
    # Baselines store a hash of the cause, so a refusal's message must keep its words.
    return Violation(message, row, refusal.path, severity=severity, hint=hint, cause=message)


def _prepare_hint(context: FileContext) -> str:
    return f"Upload the file that `tokcheck prepare --target {context.target.name} -o DIR` writes."


@files.extend(unsupported)
def _unsupported_file(file: FileFacts) -> Iterator[Violation]:
    context, source, row_format = file.context, file.source, file.converter.row_format
    label, upload = context.target.label, context.target.upload
    assert upload is not None
    if context.export.judges_source and not source.problem and not source.is_in_memory:
        is_parquet = row_format and row_format.loss == "stored" and _takes_parquet(context)
        wanted, kind = ("parquet", "Parquet") if is_parquet else ("jsonl", "plain JSON Lines")
        if source.reader.format != wanted or source.stream.compression:
            packed = f"compressed with {source.stream.compression}"
            found = packed if source.reader.format == wanted else source.reader.describe()
            message = f"{label} takes these rows as {kind}, and this file is {found}"
            yield Violation(message, hint=_prepare_hint(context), cause="format")
        elif upload.needs_ending and not source.path.endswith(f".{wanted}"):
            message = f"{label} takes these rows only in a file whose name ends in .{wanted}"
            yield Violation(message, hint=f"Rename the file to end in .{wanted}.", cause="ending")
        if (codec := source.stream.encoding.codec) != "utf-8":
            message = f"{label} takes only UTF-8, and this file is {codec.upper()}"
            yield Violation(message, hint=_prepare_hint(context), cause="encoding")
    if "row weight" in upload.takes and (weights := file.columns.keys.get("weight")):
        weighted, every = weights.count, file.columns.types["object"].count
        if 0 < weighted < every:
            message = f'{label} wants a "weight" on every row or none, and {weighted:,} of {every:,} have one'
            yield Violation(message, hint='Give the other rows "weight": 1.', cause="weight")


@jobs.rule(
    "target/limit",
    "error",
    hint=(
        "Add or remove rows. If your account has other limits, set them in tokcheck.toml under "
        '[targets.NAME.service.limits], or under [targets.NAME.service.models."MODEL".limits] if the model '
        "has its own."
    ),
    failing=rows(*_CHATS[:2], flags=_CLOUD),
    passing=rows(*_CHATS[:3], flags=_CLOUD),
    applies="with a service",
)
def limit(job: JobFacts) -> Iterator[Violation]:
    """There are too few or too many rows for the service, or a file is too large.

    The service would refuse the job. The rows of all files are counted together, and a dataset's evaluation
    splits count as validation rows. `prepare` counts the rows that it writes. If the service's docs give
    two different limits, a count between them is a warning.
    """
    label, limits = job.context.target.label, job.context.target.limits
    path = job.sizes[0][0] if len(job.sizes) == 1 and not job.context.is_rewritten else None
    # With no row at all, other findings say why.
    if limits.min_rows and 0 < job.rows < limits.min_rows:
        message = f"{label} needs at least {count(limits.min_rows, 'row')}, and there are {job.rows:,}"
        yield Violation(message, file=path, cause="few rows")
    if (most := limits.max_validation_rows) and job.validation_rows > most:
        message = f"{label} takes at most {most:,} validation rows, and there are {job.validation_rows:,}"
        yield Violation(message, cause="validation rows")
    elif (share := limits.max_validation_share) and job.validation_rows > (
        most := max(int(round(share * job.rows, 6)), limits.free_validation_rows or 0)
    ):
        beside = f"beside {count(job.rows, 'training row')}"
        message = (
            f"{label} takes at most {most:,} validation rows {beside}, and there are {job.validation_rows:,}"
        )
        yield Violation(message, cause="validation rows")
    total = job.rows + job.validation_rows * limits.counts_validation
    seen = job.rows * (job.context.settings.run.epochs or 1)
    if limits.max_rows and total > limits.max_rows:
        message = f"{label} takes at most {limits.max_rows:,} rows, and there are {total:,}"
        yield Violation(message, file=path, cause="many rows")
    elif (most := limits.disputed_max_rows) and total > most:
        message = f"Some of {label}'s docs allow only {most:,} rows, and there are {total:,}"
        yield Violation(message, file=path, severity="warning", cause="many rows")
    elif limits.max_row_epochs and seen > limits.max_row_epochs:
        message = f"{label} allows {limits.max_row_epochs:,} rows times epochs, and this job has {seen:,.0f}"
        yield Violation(message, file=path, hint="Lower --epochs, or remove rows.", cause="epochs")
    for name, size in job.sizes:
        if limits.max_file_bytes and size > limits.max_file_bytes:
            message = f"{label} takes files of up to {limits.max_file_bytes:,} bytes, and {name} has {size:,}"
            yield Violation(message, file=path, cause="size")


@jobs.rule(
    "target/retired",
    "warning",
    hint=(
        "Choose another model or service. If the date has moved, set end = { on = YYYY-MM-DD } in "
        'tokcheck.toml, under [targets.NAME.service] or [targets.NAME.service.models."MODEL"].'
    ),
    failing=rows(*_CHATS, flags="--target openai --model gpt-4.1-nano"),
    passing=rows(*_CHATS, flags="--target azure --model gpt-4.1-nano"),
    applies="with a service",
)
def retired(job: JobFacts) -> Iterator[Violation]:
    """The service or its model has passed its end date.

    The job cannot be started, or the tuned model cannot be served. The summary names the next date
    that is still to come.
    """
    for what, end in job.context.target.ends:
        if end.on <= today():
            source = ", according to a second-hand report" if end.second_hand else ""
            yield Violation(f"Fine-tuning ended for {what} on {end.on}{source}", cause=what)
