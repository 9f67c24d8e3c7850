"""The labels/* rules check the columns of a row that is already tokenized."""

from collections.abc import Iterator

import numpy as np

from tokcheck.batch.rows import Batch
from tokcheck.checks.support.parts import untrained_parts
from tokcheck.checks.support.samples import CHAT_MODEL, CHATML, GENERATION_PROMPT, GOOD_CHAT, chat, rows
from tokcheck.checks.support.stages import examples, tokens
from tokcheck.core.example import Tokenized, is_weighted_out
from tokcheck.core.rule import Violation
from tokcheck.model.loss import IGNORED, stored_loss


@examples.rule(
    "labels/invalid",
    "error",
    hint=(
        "Give each id one label: the id itself, or -100 for no loss. Keep loss on some tokens, and do not "
        "shift the labels: the model does that."
    ),
    failing=rows({"input_ids": [10, 11, 12], "labels": [-100, -100, -100]}),
    passing=rows({"input_ids": [10, 11, 12], "labels": [-100, -100, 12]}),
)
def invalid(batch: Batch) -> Iterator[Violation]:
    """Stored labels or masks are invalid.

    The labels or masks do not match their ids, leave nothing to learn, or are already shifted. TRL checks
    none of this while it prepares a dataset. Labels that are shifted twice teach the model to predict the
    token after next. For an encoder-decoder model, labels may have any length.
    """
    model = batch.context.model
    # With no model named, a prepared folder's labels may be a decoder's, and so of any length.
    kind = model.config.kind if model else "encoder-decoder" if batch.context.prepared else "causal"
    for row, example in batch.tokenized:
        if found := _invalid(example, kind):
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
    hint="Run `tokcheck prepare` with --model, and train on its output, whose labels leave these tokens out.",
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
    """The trainer will ignore a stored mask, or a turn's weight.

    The model then trains on what you meant to leave out. TRL ignores "weight": 0, and uses a
    completion_mask only if the row also has "prompt" and "completion" columns. Axolotl uses the key that
    message_field_training names. LLaMA-Factory, Unsloth and mlx-lm use none of these.
    """
    target, dataset = batch.context.target, batch.context.dataset
    followed_keys = (*target.masks, dataset.weight_key) if dataset else target.masks
    for row, conversation in batch.conversations:
        # With no config, a row that has to be prepared anyway never reaches the trainer as it is.
        if conversation.plain or (row.consumed is not None and not dataset):
            continue
        for index, turn in enumerate(conversation.messages):
            key, off = ("trainable", "false") if turn.get("trainable") is False else ("weight", "0")
            key = "loss_weight" if turn.get("loss_weight") == 0 else key
            # Where only the last turn is trained on, the others need no weight.
            is_trained = batch.context.settings.train_on != "last" or index == len(conversation.roles) - 1
            if (
                conversation.roles[index] == "assistant"
                and is_weighted_out(turn)
                and is_trained
                and key not in followed_keys
            ):
                message = f'{target.label} ignores "{key}": {off}, and trains on the turn'
                yield Violation(message, row, (*conversation.origin(index).turn, key), cause=key)
                break
    for row, path in untrained_parts(batch):
        hint = (
            'Move the part to a turn of its own with "weight": 0, then run `tokcheck prepare` with '
            "--model. Only Axolotl can mask part of a turn."
        )
        yield Violation(
            f"{target.label} trains on a part of a turn that is marked to carry no loss",
            row,
            path,
            hint=hint,
            cause="part",
        )
    for row, example in batch.tokenized:
        has_text = {"prompt", "completion"} <= (row.record or {}).keys()
        followed = ("labels", *target.masks, *target.masks_beside_text * has_text)
        for name in example.loss_from:
            if name not in followed and not all(example.aligned[name]):
                message = f"{target.label} ignores {name}, and trains on every token"
                yield Violation(message, row, (name,), cause=name)


_T5 = "--model google-t5/t5-small --target transformers"


@examples.rule(
    "labels/decoder-start",
    "error",
    hint="Remove the start token from the labels: the model adds it by itself.",
    failing=rows({"input_ids": [366, 58, 1], "labels": [0, 8570, 5, 1]}, flags=_T5),
    passing=rows({"input_ids": [366, 58, 1], "labels": [8570, 5, 1]}, flags=_T5),
    needs="model",
    once="if every row",
    follows=("labels/invalid",),
)
def decoder_start(batch: Batch) -> Iterator[Violation]:
    """Seq2seq labels begin with the decoder's start token.

    An encoder-decoder model shifts its labels to the right and puts the start token first. If the labels
    have it too, the model learns to begin every answer with it. BART's start token is its EOS token, so its
    answers come out empty. This is not reported if the tokenizer itself begins every target with that
    token.
    """
    model, start = batch.model, batch.model.config.decoder_start_id
    if start is None or not batch.tokenized or model.reference.encode_targets(["a"]).flat[0] == start:
        return
    for row, example in batch.tokenized:
        if len(labels := example.aligned.get("labels", [])) > 1 and labels[0] == start:
            yield Violation(
                f"The labels begin with {model.reference.decode([start])} (id {start})", row, ("labels", 0)
            )


_OTHER_END = CHATML.replace("<|im_end|>", "<|endoftext|>") + GENERATION_PROMPT


@tokens.rule(
    "labels/stop-not-trained",
    "error",
    hint="In Axolotl, list the token under eot_tokens, and leave train_on_eot as it is.",
    failing=rows(GOOD_CHAT, flags=f"{CHAT_MODEL} --target axolotl --ignore tokenizer", template=_OTHER_END),
    passing=rows(GOOD_CHAT, flags=f"{CHAT_MODEL} --target axolotl"),
    once="always",
    assumes="ids",
)
def stop_not_trained(batch: Batch) -> Iterator[Violation]:
    """The end-of-turn token carries no loss.

    The template writes the token after the answer, but the trainer masks it, so the model never learns to
    stop. Axolotl trains only on the EOS token, unless its config names another, such as Gemma's
    <end_of_turn>. Only a row's last answer is checked.
    """
    for row, _, encoded in batch.encoded if batch.context.recipe else ():
        if encoded.is_from_recipe and encoded.answers and encoded.loss:
            end = encoded.answers[-1][1]
            if not any(start < end <= stop for start, stop in encoded.loss):
                token = batch.model.reference.decode([int(encoded.ids[end - 1])])
                yield Violation(f"{batch.context.target.label} puts no loss on {token}", row, cause=token)
