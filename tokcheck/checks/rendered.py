"""These rules check the turns of rows that are rendered or tokenized already."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from tokcheck.analysis.rendered import Turn
from tokcheck.batch.rows import Batch
from tokcheck.checks import chat, row, traces
from tokcheck.checks.support.recovered import Recovered, as_conversations, recovered
from tokcheck.checks.support.samples import CHAT_MODEL, rows
from tokcheck.checks.support.stages import examples
from tokcheck.core.example import SYSTEM_ROLES, Completion, Conversation, Tokenized
from tokcheck.core.finding import excerpt_at
from tokcheck.core.row import Row, Span
from tokcheck.core.rule import Rule, Violation

_ASKED = "<|im_start|>user\nPing?<|im_end|>\n"
_ANSWERED = "<|im_start|>assistant\nPong.<|im_end|>"
# The ids of those two, whose answer begins at 12.
_IDS = [1, 4093, 198, 64, 274, 47, 2, 198, 1, 520, 9531, 198, 64, 615, 30, 2]
_NOT_ANSWERS = ("system", "developer", "user")


@examples.rule(
    "chat/role-in-answer",
    "error",
    hint=(
        "Render the prompt and its answer together, and split the text where the prompt ends. Or store the "
        "row as messages."
    ),
    failing=rows({"prompt": _ASKED, "completion": f"<|im_start|>system\nBe brief.<|im_end|>\n{_ANSWERED}"}),
    passing=rows({"prompt": _ASKED, "completion": _ANSWERED}),
    once="if every row",
)
def role_in_answer(batch: Batch) -> Iterator[Violation]:
    """An answer contains a system or user turn.

    The whole of a completion, or of a chosen or rejected answer, carries loss, so the model learns to write
    that turn. The usual cause is a script that renders the answer on its own, which makes the template add
    its default system prompt. A system message inside a preference or KTO answer counts too. A tool result
    is fine.
    """
    for pair, side in () if batch.has_only(Conversation) else batch.conversations:
        answer = (
            range(side.prompt_turns or 0, len(side.roles))
            if pair.example and pair.example.judges_answers
            else ()
        )
        if (at := next((at for at in answer if side.roles[at] in SYSTEM_ROLES), None)) is not None:
            hint = "Move the system turn to the start of the prompt."
            yield Violation(
                "The answer contains a system turn", pair, side.origin(at).turn, hint=hint, cause="turn"
            )
    reported = 0
    for each in batch.shared(recovered):
        if isinstance(each.side, Completion) and each.row.number != reported:
            inside = (turn for turn in each.turns if turn.role in _NOT_ANSWERS and _is_trained(each, turn))
            if turn := next(inside, None):
                reported, excerpt = each.row.number, excerpt_at(each.text, turn.start, turn.body)
                yield Violation(
                    f"The answer contains a {turn.role} turn",
                    each.row,
                    each.side.last_path("completion"),
                    excerpt,
                )


def _is_trained(each: Recovered, turn: Turn) -> bool:
    """Tell whether a turn begins in the answer. A last header with nothing after it is a stop marker."""
    return turn.start >= each.trained[0][0] and bool(each.text[turn.body :].strip())


@examples.rule(
    "labels/prompt-trained",
    "warning",
    hint=(
        "Set the labels to -100 up to the end of the assistant's header. Or store only the messages, and "
        "let `tokcheck prepare` write the labels."
    ),
    failing=rows({"input_ids": _IDS, "labels": [-100] * 8 + _IDS[8:]}, flags=CHAT_MODEL),
    passing=rows({"input_ids": _IDS, "labels": [-100] * 12 + _IDS[12:]}, flags=CHAT_MODEL),
    needs="model",
    once="always",
    follows=("labels/invalid",),
)
def prompt_trained(batch: Batch) -> Iterator[Violation]:
    """Stored labels put loss on a user turn, a system turn or a turn's header.

    The labels mask part of the row, so they were meant to leave only the answers, but the mask is in the
    wrong place. A script may have masked only as far as the first answer, or measured the prompt without
    its generation prompt. The model then learns to write the user's side. tokcheck finds the turns by
    decoding the ids. A row with loss on every token is not reported.
    """
    for each in batch.shared(recovered):
        if isinstance(each.side, Tokenized) and (found := next(_trained_prompts(each), None)):
            what, span = found
            yield Violation(
                f"{what} carries loss",
                each.row,
                each.side.loss_from[:1],
                excerpt_at(each.text, *span),
                cause=what,
            )


def _trained_prompts(each: Recovered) -> Iterator[tuple[str, Span]]:
    """Yield what carries loss and should not, with the turns before the headers, since they are worse."""
    bodies = [
        (f"A {turn.role} turn", turn.body, turn.end) for turn in each.turns if turn.role in _NOT_ANSWERS
    ]
    headers = [(f"The {turn.role}'s header", turn.start, turn.body) for turn in each.turns]
    firsts = [start for start, _ in each.trained]
    for what, start, end in bodies + headers:
        for first, last in each.trained[max(0, bisect_right(firsts, start) - 1) : bisect_right(firsts, end)]:
            overlap = max(start, first), min(end, last)
            # Templates such as GLM's end an answer with the next header, which then has to carry loss.
            is_stop = first < start and not each.text[end:last].strip() and "header" in what
            if each.text[slice(*overlap)].strip() and not is_stop:
                yield what, overlap


def _on_recovered_turns(rule: Rule[Batch], batch: Batch) -> Iterator[Violation]:
    """Run a rule of conversations on the recovered ones. Its fixes would not fit the row as it is stored."""
    if not batch.shared(recovered):
        return
    by_number = {each.number: each for each in batch.rows}
    for violation in rule.check(batch.shared(as_conversations)):
        assert isinstance(violation.at, Row)
        own = by_number[violation.at.number]
        # The rule sees the text of a completion by itself.
        is_seen = rule in _OF_ANSWERS and own.example and own.example.find(Completion)
        if not is_seen:
            violation.at, violation.edits = own, ()
            yield violation


def _ending_with_a_header(batch: Batch) -> Iterator[Violation]:
    for each in batch.shared(recovered):
        if each.ends_with_header:
            excerpt = excerpt_at(each.text, each.turns[-1].start, len(each.text))
            hint = "Render training rows with add_generation_prompt=False."
            yield Violation(
                "A generation prompt follows the last answer",
                each.row,
                each.path_at(len(each.text)),
                excerpt,
                hint=hint,
            )


_OF_ORDER = (chat.role_order, chat.misplaced_system, chat.no_assistant, chat.no_user, chat.ends_on_user)
_OF_ANSWERS = (chat.unbalanced_think, row.empty_answer, traces.inline_call)
# A completion that holds other turns is out of order for that one reason.
EXTENSIONS = [
    examples.extend(chat.role_order)(_ending_with_a_header),
    *(
        replace(
            examples.extend(rule)(partial(_on_recovered_turns, rule)),
            follows=(*rule.follows, role_in_answer.id),
        )
        for rule in (*_OF_ORDER, *_OF_ANSWERS, row.empty_prompt, traces.missing_result)
    ),
]
