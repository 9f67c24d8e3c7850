"""These template/* rules check that the prompt at inference is how the training row begins."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tokcheck.analysis.prompting import Mismatch, compare_prompts, has_own_markers
from tokcheck.batch.rows import Batch
from tokcheck.checks.support.samples import CHAT_MODEL, CHATML, GENERATION_PROMPT, GOOD_CHAT, rows
from tokcheck.checks.support.stages import tokens
from tokcheck.core.example import Conversation
from tokcheck.core.row import Row, Tokens
from tokcheck.core.rule import Violation
from tokcheck.core.settings.declared import TrainOn
from tokcheck.core.wording import quoted
from tokcheck.model.model import Model
from tokcheck.model.tokenizers.fast import without_spot_checks
from tokcheck.tasks.catalogue import find_task
from tokcheck.tasks.task import Encoder

_PREFILLS = CHATML + GENERATION_PROMPT.replace("\n", "\n<think></think>")
_STRUCTURE = ("chat/unknown-role", "row/mixed-shapes", "row/empty-answer", "template/unknown-spans")
# How many of the ids that end a prompt are looked for in a row that has a layout.
_ENDING = 2
_HINTS = {
    "longer": "Start each answer with the text that the generation prompt adds, or set enable_thinking in "
    "chat_template_kwargs to the value that the server will use. If only earlier answers differ, run "
    "`tokcheck prepare --unroll`.",
    "shorter": (
        "Add those tokens to the template's generation prompt, or move them into its generation block."
    ),
    "history": "Give each answer a row of its own with `tokcheck prepare --unroll`, or use a template that "
    "renders a turn the same way wherever it is in the conversation.",
    "division": (
        "Remove any whitespace at the start of the answer. The text is the same: only its tokens differ."
    ),
    "merge": "End the template's generation prompt where a token ends: move a trailing space to the answer.",
}


@tokens.rule(
    "template/no-generation-prompt",
    "warning",
    hint="End the template with {% if add_generation_prompt %}, the assistant's header, and {% endif %}.",
    failing=rows(GOOD_CHAT, flags=CHAT_MODEL, template=CHATML),
    passing=rows(GOOD_CHAT, flags=CHAT_MODEL, template=CHATML + GENERATION_PROMPT),
    needs="model",
    once="always",
    follows=_STRUCTURE,
    assumes="template",
)
def no_generation_prompt(batch: Batch) -> Iterator[Violation]:
    """The template's generation prompt has no assistant header.

    The generation prompt is the text that a template adds at inference to open the assistant's turn. In
    training, every answer follows a header. Without one, the served model has to write the header itself,
    which it was never trained to do, and it often continues as the user instead.
    """
    for row, _, found, rows_like_it in batch.shared(_mismatches):
        if found.kind == "no header":
            message = f"The prompt at inference stops before {quoted(found.trained)}"
            yield Violation(message, row, cause=found.kind, rows=rows_like_it)
    # A prompt that awaits its answer has none to compare with, so a probe stands in.
    awaiting = (
        [row for row, side in batch.conversations if side.awaits_answer and row.tokens]
        if batch.context.completion_limit
        else []
    )
    probed = _probe(batch.model, ("user", "assistant"), None, "assistant") if awaiting else None
    if isinstance(probed, Mismatch) and probed.kind == "no header":
        message = f"The prompt stops before {quoted(probed.trained)}"
        yield Violation(message, awaiting[0], cause=probed.kind, rows=len(awaiting))


@tokens.rule(
    "template/prompt-mismatch",
    "warning",
    hint="Change the rows or the template, so that training sees what the server will send.",
    failing=rows(GOOD_CHAT, flags=CHAT_MODEL, template=_PREFILLS),
    passing=rows(GOOD_CHAT, flags=CHAT_MODEL),
    needs="model",
    once="always",
    follows=(*_STRUCTURE, "template/trainer-differs", "template/mangles-content"),
    assumes="template",
)
def prompt_mismatch(batch: Batch) -> Iterator[Violation]:
    """The prompt at inference differs from the start of the training row.

    The served model then gets a prompt that it never saw in training. For each trained answer, tokcheck
    renders the earlier turns with the generation prompt, as a server does, and compares their ids with the
    row's. The finding shows the first tokens that differ.

    The generation prompt may add tokens, such as an empty think block, or lack tokens that carry no loss in
    training. Or the template may render a turn differently once other turns follow it. If whitespace or
    punctuation at the end of the prompt is only tokenized differently, the finding is an info.
    """
    for row, chat, found, rows_like_it in batch.shared(_mismatches):
        if found.kind == "no header":
            continue
        served, trained = quoted(found.served), quoted(found.trained)
        message = (
            f"From token {found.at + 1:,} the prompt at inference has {served}, and training has {trained}"
        )
        if found.kind == "shorter":
            message = f"The prompt at inference stops before {trained}, which carries no loss in training"
        path, hint = chat.origin(found.turn).turn, _HINTS[found.kind]
        violation = Violation(message, row, path, hint=hint, cause=found.kind, rows=rows_like_it)
        violation.severity = "info" if found.kind == "division" else None
        yield violation


def _mismatches(batch: Batch) -> list[tuple[Row, Conversation, Mismatch, int]]:
    """Find each row's first mismatch, with the number of rows that it stands for."""
    model, train_on = batch.model, batch.context.settings.train_on
    if model.config.kind != "causal" or not batch.conversations:
        return []
    # Most rows have a layout, so a probe with the same roles speaks for their text.
    groups: dict[tuple[tuple[str, ...], int | None, int], list[int]] = {}
    suspects = {}
    for index, (_, side, encoded) in enumerate(batch.encoded):
        if isinstance(side, Conversation) and encoded.answers and encoded.other_text is None:
            if encoded.has_every_turn and not encoded.is_from_recipe:
                groups.setdefault((side.roles, side.prompt_turns, len(encoded.answers)), []).append(index)
            else:
                suspects[index] = 1
    for (roles, prompt_turns, answers), members in groups.items():
        endings = _probe(model, roles, prompt_turns, train_on)
        if isinstance(endings, Mismatch) and endings.kind not in ("merge", "division"):
            suspects[members[0]] = len({batch.encoded[index][0].number for index in members})
        elif isinstance(endings, np.ndarray) and len(endings) == answers:
            suspects |= dict.fromkeys(
                _ending_otherwise(batch, members, endings) if has_own_markers(model) else (), 1
            )
        else:
            suspects |= dict.fromkeys(members, 1)
    found, engine = [], without_spot_checks(batch.context.engine)
    for index in sorted(suspects):
        row, side, encoded = batch.encoded[index]
        assert isinstance(side, Conversation)
        turns = _trained_turns(side, encoded, train_on)
        skips_loss = train_on != "all" and not (row.example and row.example.judges_answers)
        if mismatch := compare_prompts(side, encoded, turns, model, engine, skips_loss).mismatch:
            found.append((row, side, mismatch, suspects[index]))
    return found


def _trained_turns(chat: Conversation, encoded: Tokens, train_on: TrainOn) -> list[int]:
    masked = encoded.stripped * encoded.masks_stripped
    return [at for at in chat.answer_turns(train_on == "last") if at not in masked]


@lru_cache(maxsize=1024)
def _probe(
    model: Model, roles: tuple[str, ...], prompt_turns: int | None, train_on: TrainOn
) -> NDArray[np.int64] | Mismatch | None:
    """Give, for each answer, where its prompt ends counted from its first token, and the ids that end it."""
    messages = [{"role": role, "content": f"Words of turn {at}."} for at, role in enumerate(roles)]
    chat = Conversation([], messages, roles, plain=True, prompt_turns=prompt_turns)
    (encoding,) = Encoder(model, model.reference, find_task, train_on, True, True).encode([chat])
    if encoding.errors:
        return None
    (encoded,), turns = encoding.sequences, chat.answer_turns(train_on == "last")
    prompts, mismatch = compare_prompts(chat, encoded, turns, model, model.reference, train_on != "all")
    if mismatch or len(prompts) != len(encoded.answers or ()) or min(map(len, prompts), default=0) < _ENDING:
        return mismatch
    pairs = zip(prompts, encoded.answers or (), strict=True)
    return np.array([[len(ids) - start, *ids[-_ENDING:]] for ids, (start, _) in pairs], np.int64)


def _ending_otherwise(batch: Batch, members: list[int], endings: NDArray[np.int64]) -> list[int]:
    """List the sequences in which the ids before some answer are not those that end its prompt."""
    starts = np.array([start for index in members for start, _ in batch.encoded[index][2].answers or ()])
    ends = starts.reshape(len(members), -1) + endings[:, 0] + batch.ids.starts[members, None]
    found = batch.ids.flat.take(ends[..., None] + np.arange(-_ENDING, 0), mode="clip")
    return list(np.compress((found != endings[:, 1:]).any(axis=(1, 2)), members).tolist())
