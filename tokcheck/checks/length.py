"""The length/* rules check what truncation at the limit would cut."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tokcheck.batch.checked import CheckedBatch, PerRow
from tokcheck.batch.context import FileContext
from tokcheck.batch.rows import Batch
from tokcheck.checks.support.facts import FileFacts, ModelFacts
from tokcheck.checks.support.samples import CHAT_MODEL, GOOD_CHAT, chat, rows
from tokcheck.checks.support.stages import files, models, tokens
from tokcheck.core.finding import excerpt_at
from tokcheck.core.paths import FieldPath
from tokcheck.core.row import Row, Tokens
from tokcheck.core.rule import Violation
from tokcheck.core.wording import count, place_in_file
from tokcheck.formats.known.tags import Tagged, entities
from tokcheck.targets.pricing.estimate import token_range
from tokcheck.tasks.tagging import words_that_fit

Loss = Literal["all", "part", "none"]

_SHOWN_TOKENS = 16
_COUNT_EXACTLY = "Count the row's tokens with the service's own API, or shorten the row."
_OVERLONG = (
    "`tokcheck prepare --overlong truncate` shortens a long prompt or text, but never an answer. "
    "`tokcheck prepare --overlong split` divides a text or a multi-turn chat into several rows."
)
_SHORTEN = f"Raise --max-length, or shorten the row. {_OVERLONG}"
_LONG_ANSWER = chat("user: Count to 300.", f"assistant: {', '.join(map(str, range(1, 301)))}.")


class AnswersLost(PerRow):
    """Mark the rows that the trainer's default limit leaves with no answer."""

    dtype = np.dtype(bool)

    def collect(self, checked: CheckedBatch) -> NDArray[Any]:
        lost = np.zeros(len(checked.rows), bool)
        lost[[row.number - 1 for row, _, _ in _answers_lost_by_default(checked.batch)]] = True
        return lost


def _limited(limit: int) -> str:
    return f"{CHAT_MODEL} --max-length {limit}"


@tokens.rule(
    "length/answer-lost",
    "error",
    hint="Raise --max-length. If the prompt is long, `tokcheck prepare --overlong truncate` can shorten it.",
    failing=rows(GOOD_CHAT, flags=_limited(30)),
    passing=rows(GOOD_CHAT, flags=_limited(38)),
    needs="limit",
    assumes="cut",
)
def answer_lost(batch: Batch) -> Iterator[Violation]:
    """Truncation removes the whole answer.

    No supervised token is left within the limit. TRL silently drops such a row. With packing, or in plain
    transformers, the row is kept and gives a loss of zero or NaN.
    """
    for row, encoded, limit in _over_limit(batch, "all"):
        message = f"The answer starts at token {_answer_start(encoded) + 1:,}, past the limit of {limit:,}"
        yield _violation(message, row, encoded, batch)


@tokens.rule(
    "length/answer-cut",
    "error",
    hint=_SHORTEN,
    failing=rows(GOOD_CHAT, flags=_limited(36)),
    passing=rows(GOOD_CHAT, flags=_limited(38)),
    needs="limit",
    follows=("preference/identical",),
    assumes="cut",
)
def answer_cut(batch: Batch) -> Iterator[Violation]:
    """Truncation removes the end of an answer.

    Trainers do not put the stop token back, so the model learns answers that never end. This is reported
    even if only the stop token is lost.
    """
    for row, encoded, limit in _over_limit(batch, "part"):
        spans = [(0, len(encoded.target))] if encoded.target is not None else encoded.answers or []
        lost = sum(end - max(start, limit) for start, end in spans if end > limit)
        what = "the answer's stop token" if lost == 1 else count(lost, "answer token")
        message = f"{count(encoded.length, 'token')}: the limit of {limit:,} cuts {what}"
        yield _violation(message, row, encoded, batch)


@tokens.rule(
    "length/too-long",
    "error",
    hint=_SHORTEN,
    failing=rows({"text": "Owls hunt at night."}, flags=_limited(4)),
    passing=rows({"text": "Owls hunt at night."}, flags=_limited(8)),
    needs="limit",
    assumes="cut",
)
def too_long(batch: Batch) -> Iterator[Violation]:
    """A row is over the limit.

    This rule covers rows that lose something other than an answer: plain text, the input of an encoder, or
    whatever follows the last answer. The limit is --max-length, or else the model's context window or the
    service's limit for one example.

    It is only a warning if the token count is an estimate whose range includes the limit. A text to
    classify, tag or embed also gets a warning, unless truncation removes a tagged entity. A whole file that
    is read as one document gets an info, because `prepare` splits it.
    """
    for row, encoded, limit in _over_limit(batch, "none"):
        message = f"{count(encoded.length, 'token')}: {encoded.length - limit:,} over the limit of {limit:,}"
        violation = _violation(message, row, encoded, batch)
        if batch.context.holds_documents and batch.context.settings.overlong in (None, "split"):
            violation.severity, violation.hint = (
                "info",
                "Run `tokcheck prepare`, which splits it at paragraphs or sentences.",
            )
        yield violation if batch.context.task.writes_answers else _as_cut_input(violation, row, batch.context)
    limit = batch.context.limit or 0
    for row in batch.rows if batch.context.is_estimate else ():
        low, high = token_range(row.tokens.length if row.tokens else 0, batch.context.count_range)
        if row.tokens and row.tokens.length <= limit < high:
            message = f"By estimate: {low:,} to {high:,} tokens, so it may be over the limit of {limit:,}"
            yield Violation(message, row, severity="warning", hint=_COUNT_EXACTLY)


def _as_cut_input(violation: Violation, row: Row, context: FileContext) -> Violation:
    """Suit a finding to a task whose trainer cuts its input as a matter of course."""
    assert row.example is not None
    lost = 0
    for example in row.example.find(Tagged):
        kept = words_that_fit(example, context.encoder, context.limit or 0)
        lost = sum(end > kept for _, end in entities(example.labels))
    if lost:
        violation.message += f", and the cut takes {lost:,} {'entity' if lost == 1 else 'entities'}"
    else:
        violation.severity = "warning"
    remedy = "splits the text between words" if context.task.overlong == "split" else "keeps the beginning"
    more = " Raise --max-length to keep more." * (context.limit != context.ceiling)
    violation.hint = f"Run `tokcheck prepare`, which {remedy}.{more}"
    return violation


@models.rule(
    "length/limit-over-context",
    "error",
    hint="Lower --max-length, or choose a model with a longer context.",
    failing=rows(GOOD_CHAT, flags=_limited(16384)),
    passing=rows(GOOD_CHAT, flags=_limited(8192)),
    needs="context window",
)
def limit_over_context(facts: ModelFacts) -> Iterator[Violation]:
    """--max-length is larger than the model's context window.

    A model with learned position embeddings crashes on a row that is longer than its context window. A
    model with rotary embeddings keeps running, but at positions that it was never trained on.
    """
    context = facts.context
    if (limit := context.settings.max_length) and context.ceiling and limit > context.ceiling:
        most = f"the context window of {facts.model.name} is"
        if context.ceiling == context.target.limits.max_tokens:
            most = f"the most that {context.target.label} takes in an example is"
        violation = Violation(f"The limit is {limit:,} tokens, and {most} {context.ceiling:,}")
        if key := context.dataset and context.dataset.limit_key:
            violation.hint = f"Lower {key} in the trainer's config, or choose a model with a longer context."
        yield violation


@files.rule(
    "length/trainer-default",
    "warning",
    hint=(
        "Set max_length in the trainer's config to a value that fits the longest row, and give the same "
        "value to --max-length."
    ),
    failing=rows(_LONG_ANSWER, flags=CHAT_MODEL),
    passing=rows(_LONG_ANSWER, flags=_limited(2048)),
    needs="model",
    assumes="cut",
    collectors=(AnswersLost(),),
)
def trainer_default(file: FileFacts) -> Iterator[Violation]:
    """No limit was given, and the trainer's own default would cut rows.

    TRL truncates at 1,024 tokens by default, however long the model's context is. A row that would lose its
    whole answer is an error. The other rows that would be cut share one warning.

    `prepare` and the folders that it writes get only the warning, because `prepare` prints a max_length
    that cuts no row. Under --from-config the trainer's default is the limit, and any row that it cuts is an
    error.
    """
    context, dataset, lengths = file.context, file.context.dataset, file.rows["length"]
    if dataset:
        if dataset.has_default_limit and context.limit and (over := int((lengths > context.limit).sum())):
            yield Violation(
                f"The config has no {dataset.limit_key}, so {dataset.trainer} takes its default of "
                f"{context.limit:,} tokens: {count(over, 'row')} over it, "
                f"the longest {lengths.max():,} tokens",
                severity="error",
                hint=f"Set {dataset.limit_key} in the trainer's config. `tokcheck stats` recommends a value.",
            )
        return
    if not (default := _default_limit(context)):
        return
    # A row that is over the context window too already has a finding.
    cut = (lengths > default) & (lengths <= (context.limit or lengths.max(initial=0)))
    cut &= ~file.total(AnswersLost).array
    if cut.any():
        first = int(cut.argmax())
        place = place_in_file(first + 1, file.rows["line"][first])
        yield Violation(
            f"{context.target.label} cuts at {default:,} tokens by default, and that would cut "
            f"{count(int(cut.sum()), 'row')} (the first is {place}, "
            f"the longest {lengths[cut].max():,} tokens)"
        )


@tokens.extend(trainer_default)
def _report_answers_lost(batch: Batch) -> Iterator[Violation]:
    for row, encoded, default in _answers_lost_by_default(batch):
        start, label = _answer_start(encoded) + 1, batch.context.target.label
        message = f"The answer starts at token {start:,}, and {label} cuts at {default:,} by default"
        yield Violation(message, row, _cut_field(row, encoded, default), severity="error")


def _answers_lost_by_default(batch: Batch) -> Iterator[tuple[Row, Tokens, int]]:
    """Yield each row that the trainer's default limit leaves with no answer, its tokens and that limit."""
    context, default = batch.context, _default_limit(batch.context)
    if not default or context.has_printed_limit:
        return
    for row in batch.rows:
        if not (encoded := row.tokens) or _answer_start(encoded) < default:
            continue
        if encoded.length <= (context.limit or encoded.length):  # Or else it already has a finding.
            yield row, encoded, default


def _answer_start(encoded: Tokens) -> int:
    return encoded.answers[0][0] if encoded.answers else 0


def _default_limit(context: FileContext) -> int | None:
    """Give the limit that the trainer will choose, if nothing has named one."""
    is_causal = context.model and context.model.config.kind == "causal"
    is_named = context.settings.max_length or context.dataset
    return context.target.default_max_length if is_causal and not is_named else None


def _over_limit(batch: Batch, loss: Loss) -> Iterator[tuple[Row, Tokens, int]]:
    """Yield each row that loses this much of its answers to the limit, its tokens and that limit."""
    limit = batch.context.limit or 0
    for row in batch.overlong:
        if not row.tokens:
            continue
        lost = _answers_lost(row.tokens, limit)
        # Without the trainer, nothing says how it shares the limit between prompt and answer.
        is_shared = batch.context.dataset and batch.context.dataset.shares_limit and not row.tokens.cut
        if ("none" if is_shared else lost) == loss:
            yield row, row.tokens, limit


def _answers_lost(encoded: Tokens, limit: int) -> Loss:
    if encoded.target is not None:
        return "part" if len(encoded.target) > limit else "none"
    if cut := encoded.cut:
        return "all" if not cut.supervised else "part" if cut.supervised < encoded.supervised else "none"
    if not encoded.answers:
        return "none"
    # The first token is never predicted, so it cannot carry loss.
    if not any(max(start, 1) < min(end, limit) for start, end in encoded.loss or ()):
        return "all"
    return "part" if encoded.answers[-1][1] > limit else "none"


def _violation(message: str, row: Row, encoded: Tokens, batch: Batch) -> Violation:
    """Quote the text at the cut, and suit the words to whoever set the limit."""
    context, dataset, limit = batch.context, batch.context.dataset, batch.context.limit or 0
    ids = encoded.target if encoded.target is not None and len(encoded.target) > limit else encoded.ids
    decode = batch.model.reference.decode
    start = max(0, limit - _SHOWN_TOKENS)
    kept = decode(ids[start:limit].tolist())
    text = decode(ids[start : limit + 2 * _SHOWN_TOKENS].tolist())
    excerpt = excerpt_at(text, len(kept), len(text))
    violation = Violation(message, row, _cut_field(row, encoded, limit), excerpt, is_about_limit=True)
    if cut := encoded.cut:  # The trainer cuts in several places, which `show` displays.
        lost = count(encoded.supervised - cut.supervised, "answer token")
        shortened = f"{context.target.label} shortens it to {cut.length:,}, and cuts {lost}"
        violation.message, violation.excerpt = f"{count(encoded.length, 'token')}: {shortened}", None
    if context.is_estimate:
        violation.message = f"By estimate: {message[0].lower()}{message[1:]}"
        if token_range(encoded.length, context.count_range)[0] <= limit:
            violation.severity = "warning"
    if dataset and dataset.drops_long_rows:
        length = count(encoded.length, "token")
        violation.message = f"{length}: {dataset.trainer} drops a row of over {limit:,}"
    if row.images:  # `prepare` cuts no such row.
        raising = dataset.limit_key if dataset and dataset.limit_key else "--max-length"
        remedy = "Use" if context.ceiling == limit else f"Raise {raising}, or use"
        violation.hint = (
            f"{remedy} fewer images or less text. A cut through an image's tokens crashes the job."
        )
    elif context.ceiling == limit:
        who = context.target.label if context.target.limits.max_tokens == limit else "the model"
        violation.hint = f"Shorten the row, because {who} accepts no more tokens. {_OVERLONG}"
    elif dataset and dataset.limit_key:
        violation.hint = f"Raise {dataset.limit_key} in the trainer's config, or shorten the row."
    return violation


def _cut_field(row: Row, encoded: Tokens, limit: int) -> FieldPath:
    """Give the path of the first field that the limit reaches."""
    assert row.example is not None
    side = next(side for side, each in zip(row.example.sides, row.sequences, strict=True) if each is encoded)
    cuts_input = encoded.target is not None and len(encoded.target) <= limit
    return side.cut_path(sum(end > limit for _, end in encoded.answers or ()), cuts_input)
