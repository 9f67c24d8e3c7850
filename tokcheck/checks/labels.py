"""The labels/* rules check the columns of a row that is already tokenized."""

from collections.abc import Iterator

import numpy as np

from tokcheck.batch.rows import Batch
from tokcheck.checks.support.samples import chat, rows
from tokcheck.checks.support.stages import examples
from tokcheck.core.example import Tokenized, is_weighted_out
from tokcheck.core.rule import Violation
from tokcheck.model.loss import IGNORED, stored_loss


@examples.rule(
    "labels/invalid",
    "error",
    hint="Give each id one label: the id itself, or -100 for no loss. The model does the shifting.",
    failing=rows({"input_ids": [10, 11, 12], "labels": [-100, -100, -100]}),
    passing=rows({"input_ids": [10, 11, 12], "labels": [-100, -100, 12]}),
)
def invalid(batch: Batch) -> Iterator[Violation]:
    """Stored labels or masks do not fit their ids, leave nothing to learn, or are already shifted.

    TRL checks none of this while it prepares a dataset. Labels that are shifted twice teach the model
    to predict the token after next. For an encoder-decoder model, labels may have any length.
    """
    model = batch.context.model
    for row, example in batch.tokenized:
        if found := _invalid(example, model.config.kind if model else "causal"):
            yield Violation(found[1], row, (found[0],))


def _invalid(example: Tokenized, kind: str) -> tuple[str, str] | None:
    """Give the column that is at fault, and what is wrong with it."""
    ids, labels = example.ids, example.aligned.get("labels", [])
    if not ids:
        return example.key, "There are no ids"
    for name, values in example.aligned.items():
        if len(values) != len(ids) and not (name == "labels" and kind == "encoder-decoder"):
            return name, f"Its length is {len(values):,}, and there are {len(ids):,} ids"
    if stray := [label for label in labels if label < 0 and label != IGNORED]:
        return "labels", f"{stray[0]} is not an id, and only {IGNORED} is ignored"
    if kind != "causal":
        return None
    carries = stored_loss(example)
    if not carries[1:].any():  # The first token is never predicted.
        return next(iter(example.loss_from), example.key), "No token carries loss"
    if labels:
        given, own = np.array(labels), np.array(ids)
        is_next = (given[:-1] == own[1:])[carries[:-1]]
        if len(is_next) > 1 and is_next.all() and (given != own)[carries].any():
            return "labels", "Each label is the next id, so the labels are already shifted"
    return None


@examples.rule(
    "labels/padding-trained",
    "warning",
    hint="Store the rows unpadded, or give the padding the label -100.",
    failing=rows({"input_ids": [10, 11, 0], "attention_mask": [1, 1, 0]}),
    passing=rows({"input_ids": [10, 11, 0], "attention_mask": [1, 1, 0], "labels": [10, 11, -100]}),
    once="if every row",
    follows=("labels/invalid",),
)
def padding_trained(batch: Batch) -> Iterator[Violation]:
    """Stored padding would carry loss.

    TRL ignores a stored attention mask and makes its own, so the model learns to write the padding.
    """
    model, target = batch.context.model, batch.context.target
    if model and model.config.kind != "causal":
        return
    for row, example in batch.tokenized:
        if target.masks_padding_by_id and "labels" not in example.aligned:
            continue
        attended = example.aligned.get("attention_mask", [])
        if len(attended) == len(example.ids) and (stored_loss(example) & (np.array(attended) == 0)).any():
            yield Violation("Tokens that the attention mask leaves out carry loss", row, ("attention_mask",))


@examples.rule(
    "labels/mask-ignored",
    "warning",
    applies="without an upload",
    hint="Train on the output of `tokcheck prepare`, whose labels follow it, as the counts here do.",
    failing=rows(
        chat(
            "user: Ping?",
            {"role": "assistant", "content": "No.", "weight": 0},
            "user: Well?",
            "assistant: Pong.",
        )
    ),
    passing=rows({"input_ids": [10, 11, 12], "assistant_masks": [0, 1, 1]}),
    once="always",
    follows=("chat/bad-weight",),
    lint_only=True,
)
def mask_ignored(batch: Batch) -> Iterator[Violation]:
    """The target will ignore a stored mask, or a turn's weight.

    It then trains on what you meant to leave out. TRL knows nothing of "weight": 0, and follows a
    completion_mask only beside "prompt" and "completion" columns.
    """
    target = batch.context.target
    for row, conversation in batch.conversations:
        # A row that has to be prepared anyway never reaches the trainer as it is.
        if conversation.plain or row.consumed is not None:
            continue
        for index, turn in enumerate(conversation.messages):
            key, off = ("trainable", "false") if turn.get("trainable") is False else ("weight", "0")
            if conversation.roles[index] == "assistant" and is_weighted_out(turn) and key not in target.masks:
                message = f'{target.label} ignores "{key}": {off}, and trains on the turn'
                yield Violation(message, row, (*conversation.origin(index).turn, key), cause=key)
                break
    for row, example in batch.tokenized:
        has_text = {"prompt", "completion"} <= (row.record or {}).keys()
        followed = ("labels", *target.masks, *target.masks_beside_text * has_text)
        for name in example.loss_from:
            if name not in followed and not all(example.aligned[name]):
                message = f"{target.label} ignores {name}, and trains on every token"
                yield Violation(message, row, (name,), cause=name)
