"""The rl/* rules check the prompts and references of reinforcement learning."""

from collections.abc import Iterator

from tokcheck.batch.rows import Batch
from tokcheck.checks.support.comparing import conflicts
from tokcheck.checks.support.facts import DatasetFacts
from tokcheck.checks.support.samples import CHAT_MODEL, chat, rows
from tokcheck.checks.support.stages import all_files, examples, tokens
from tokcheck.collectors.hashes import RowHashes
from tokcheck.core.example import Conversation
from tokcheck.core.rule import Violation
from tokcheck.core.screen import utf8
from tokcheck.core.wording import count
from tokcheck.formats.known.prompts import Prompted
from tokcheck.model.tokenizers.stretches import encode_any_length

_WORKED = "Six times ten is 60, and six times two is 12. Together that is 72."


def _prompt(question: str, **columns: str) -> dict[str, object]:
    return {"prompt": [{"role": "user", "content": question}], **columns}


@examples.rule(
    "rl/missing-reference",
    "error",
    hint="Fill in the reference, or remove the row.",
    failing=rows(_prompt("6 * 12?", answer="72"), _prompt("9 * 7?", answer="")),
    passing=rows(_prompt("6 * 12?", answer="72"), _prompt("9 * 0?", answer="0")),
    tasks=("rl",),
)
def missing_reference(batch: Batch) -> Iterator[Violation]:
    """The reference is blank, where other rows have one.

    Every completion then gets the same reward, so the row teaches nothing and its generations are wasted. A
    reward function that searches the completion for the reference would even reward every answer.
    """
    for row, example in batch.examples(Prompted):
        if example.lacks_reference:
            yield Violation("The reference is blank", row, example.reference_path)


@examples.rule(
    "rl/answer-in-prompt",
    "warning",
    hint="Remove that turn, or make it the reference.",
    failing=rows({"prompt": chat("user: 6 * 12?", "assistant: 72")["messages"]}, flags="--task rl"),
    passing=rows(_prompt("6 * 12?")),
    once="if every row",
    tasks=("rl",),
)
def answer_in_prompt(batch: Batch) -> Iterator[Violation]:
    """The prompt ends with an assistant turn.

    GRPOTrainer opens a new assistant turn after the prompt, so the model sees an answer before it writes
    the one that is rewarded.
    """
    for row, example in batch.examples(Prompted):
        if isinstance(turns := example.prompt, Conversation) and turns.roles[-1:] == ("assistant",):
            yield Violation("The last turn is the assistant's", row, turns.origin(len(turns.roles) - 1).turn)


@all_files.rule(
    "rl/conflicting-references",
    "warning",
    hint="Decide which is right, and remove the other row.",
    failing=rows(_prompt("6 * 12?", answer="72"), _prompt("6 * 12?", answer="62")),
    passing=rows(_prompt("6 * 12?", answer="72"), _prompt("12 * 6?", answer="72")),
    tasks=("rl",),
    collectors=(RowHashes(),),
)
def conflicting_references(facts: DatasetFacts) -> Iterator[Violation]:
    """The same prompt has two different references.

    The same completion is rewarded in one step and penalized in another. If a worked solution marks its
    final answer with #### or \\boxed, only that answer is compared.
    """
    return conflicts(facts, "The same prompt as {}, with another reference")


@tokens.rule(
    "rl/completion-limit",
    "warning",
    hint="Raise --max-completion-length, and the trainer's own setting with it.",
    failing=rows(_prompt("6 * 12?", solution=_WORKED), flags=f"{CHAT_MODEL} --max-completion-length 16"),
    passing=rows(_prompt("6 * 12?", solution=_WORKED), flags=f"{CHAT_MODEL} --max-completion-length 64"),
    needs="limit",
    once="if every row",
    tasks=("rl",),
)
def completion_limit(batch: Batch) -> Iterator[Violation]:
    """The completion limit is too small for a solution, or too large for the prompt.

    A completion that is as long as the reference solution would be cut before its answer, and would never
    earn a reward. The solution is the `solution` column, or else the reference, plus one stop token.
    Without --max-completion-length, the limit is TRL's default of 512.

    It is an error when the prompt and the completion limit together exceed the context window, or exceed
    --max-length if both limits are given.
    """
    context, limit = batch.context, batch.context.completion_limit
    is_given = context.settings.max_completion_length
    if batch.model.hosted and not is_given:
        return  # TRL's default says nothing of a service.
    named = (
        f"the completion limit of {limit:,}" if is_given else f"TRL's default completion limit of {limit:,}"
    )
    encoded = [(row, each) for row, each in batch.examples(Prompted) if row.tokens]
    # No token is shorter than a byte.
    long = [(row, each) for row, each in encoded if len(utf8(each.solution)) + 1 >= limit]
    solutions = encode_any_length([each.solution for _, each in long], context.engine)
    lengths = {row.number: len(ids) + 1 for (row, _), ids in zip(long, solutions, strict=True)}
    for row, example in encoded:
        length = row.tokens.length if row.tokens else 0
        if (whole := context.whole_limit) and length + limit > whole:
            if length <= (context.limit or length):  # Or else length/too-long says so.
                message = f"A prompt of {count(length, 'token')} plus {named} is over the limit of {whole:,}"
                hint = "Lower --max-completion-length, or shorten the prompt."
                yield Violation(message, row, is_about_limit=True, severity="error", hint=hint)
        elif lengths.get(row.number, 0) > limit:
            message = f"The solution takes {count(lengths[row.number], 'token')}, over {named}"
            yield Violation(message, row, example.solution_path)
