"""This chat/* rule checks that the reasoning in a row is trained on as it is meant to be."""

from collections.abc import Iterator

from tokcheck.batch.rows import Batch
from tokcheck.checks.support.samples import CHAT_MODEL, CHATML, GENERATION_PROMPT, chat, rows
from tokcheck.checks.support.stages import examples, tokens
from tokcheck.core.example import Conversation, content_texts, has_reasoning
from tokcheck.core.patterns import regex
from tokcheck.core.row import Row
from tokcheck.core.rule import Violation

_STRIPS = CHATML.replace("m.content", "m.content if loop.last else m.content.split('</think>')[-1]")
_FIRST = "user: Is 91 prime?", "assistant: <think>7 times 13.</think>No."
_SECOND = "user: And 97?", "assistant: <think>No factor below 10.</think>Yes."
_NO_THINK = "/no_think"
_SWITCH = regex(r"(?<!\S)/(no_)?think(?!\S)")
_UNROLL = (
    "To train on all of the reasoning, run `tokcheck prepare --unroll`, which writes a row per user turn."
)


@tokens.rule(
    "chat/reasoning-stripped",
    "warning",
    hint=f"{_UNROLL} To mask such turns instead, train on the ids that `tokcheck prepare` writes.",
    failing=rows(chat(*_FIRST, *_SECOND), flags=CHAT_MODEL, template=_STRIPS + GENERATION_PROMPT),
    passing=rows(chat(*_FIRST), flags=CHAT_MODEL, template=_STRIPS + GENERATION_PROMPT),
    needs="model",
    runs_in_part=True,
    once="always",
    assumes="template",
    rare=_NO_THINK,
)
def reasoning_stripped(batch: Batch) -> Iterator[Violation]:
    """The template strips a turn's reasoning, or the row contradicts its thinking switch.

    Templates such as Qwen3's keep only the reasoning that comes after the last user turn. An earlier answer
    is then trained on without its reasoning, which teaches the model to skip reasoning. The labels that
    `prepare` writes mask such a turn, unless --train-on is all.

    The thinking switch is enable_thinking, in the row or in the trainer's config, or /no_think in the
    prompt. A row that reasons with the switch off, or never reasons with it on, teaches the model to ignore
    the switch.
    """
    train_on = batch.context.settings.train_on
    for row, side, encoded in [each for each in batch.encoded if each[2].stripped]:
        assert isinstance(side, Conversation)
        trained = side.answer_turns(train_on == "last")
        if not (lost := [at for at in trained if at in encoded.stripped]):
            continue
        path, strips = side.origin(lost[0]).turn, "The template strips the reasoning of this turn"
        if encoded.masks_stripped:
            yield Violation(
                f"{strips}, so it gets no loss", row, path, severity="info", hint=_UNROLL, cause="masked"
            )
        elif lost == trained and batch.context.encoder.masks_stripped:
            hint = "Remove the turns after the last answer, or run `tokcheck prepare --unroll`."
            yield Violation(
                f"{strips}, and no other answer is left to learn",
                row,
                path,
                severity="error",
                hint=hint,
                cause="all",
            )
        else:
            yield Violation(f"{strips}, but the turn still carries loss", row, path, cause="trained")


@examples.extend(reasoning_stripped)
def _against_the_switch(batch: Batch) -> Iterator[Violation]:
    dataset, only_last = batch.context.dataset, batch.context.settings.train_on == "last"
    by_config = dataset.thinks if dataset else None
    has_soft_switch = {row.number for row, _ in batch.matching(_NO_THINK)}
    for row, side in batch.conversations:
        thinks = _switch(row, side) if side.template_kwargs or len(row.record or ()) > 1 else None
        if thinks is None and by_config is None and row.number not in has_soft_switch:
            continue
        answers = side.answer_turns(only_last)
        reasoned = [at for at in answers if has_reasoning(side.messages[at])]
        if reasoned and (by_config if thinks is None else thinks) is False:
            where = "in the trainer's config" if thinks is None else "for this row"
            message, at = f"enable_thinking is false {where}, and this turn reasons", reasoned[0]
        elif off := [at for at in reasoned if _is_switched_off(side, at)]:
            message, at = f"The prompt says {_NO_THINK}, and this turn reasons", off[0]
        elif thinks and answers and not reasoned and not _is_switched_off(side, answers[-1]):
            message, at = "enable_thinking is true for this row, and no answer reasons", answers[-1]
        else:
            continue
        hint = "Switch thinking on for the rows that reason, and off for the others."
        # Baselines store a hash of the cause, so these messages must keep their words.
        yield Violation(message, row, side.origin(at).turn, hint=hint, cause=message)


def _switch(row: Row, side: Conversation) -> bool | None:
    value = (side.template_kwargs or row.record or {}).get("enable_thinking")
    return value if isinstance(value, bool) else None


def _is_switched_off(side: Conversation, turn: int) -> bool:
    """Tell whether the last switch that was typed before this turn turns thinking off."""
    for at in reversed(range(turn)):
        said = " ".join(content_texts(side.messages[at])) if side.roles[at] in ("system", "user") else ""
        if switches := _SWITCH.findall(said):
            return bool(switches[-1])
    return False
