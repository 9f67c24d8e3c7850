"""The row/* rules check that a row is an example at all."""

import re
from collections.abc import Iterator

from tokcheck.analysis.leftovers import LEFTOVER_SCREEN, leftovers
from tokcheck.batch.rows import Batch
from tokcheck.checks.support.prose_check import PROSE_ROLES
from tokcheck.checks.support.samples import GOOD_CHAT, chat, prose, rows
from tokcheck.checks.support.stages import examples
from tokcheck.checks.support.violations import in_field
from tokcheck.core.example import (
    ANSWER_ROLES,
    Completion,
    Document,
    Message,
    calls_tool,
    is_weighted_out,
)
from tokcheck.core.row import Cause
from tokcheck.core.rule import Violation
from tokcheck.formats.known.classes import WithLabels
from tokcheck.formats.transcripts import ends_with_answer_mark
from tokcheck.io.embedded import parse_structure

_PRINTED_TURNS = r"""\x00\s*\[\s*\{\s*["'](?:role|content|from|value)["']"""
_TURN_KEYS = {"role", "content", "from", "value", "tool_calls"}
_THINK_END = "</think>"
_PLACEHOLDER = r"#(?:N/A|REF!|VALUE!|DIV/0!|NAME\?|NULL!|NUM!|SPILL!|ERROR!)|TBD|TODO"
_LEFT_BEHIND = f"{_PLACEHOLDER}|{LEFTOVER_SCREEN}"


@examples.rule(
    "row/not-object",
    "error",
    hint='Write each row as an object, such as {"text": ...} or {"messages": [...]}.',
    failing=rows("Owls hunt at night."),
    passing=prose("Owls hunt at night."),
    blocking=True,
)
def not_object(batch: Batch) -> Iterator[Violation]:
    """A row is valid JSON, but not an object.

    A trainer finds the text by its column name, and only an object has columns.
    """
    return batch.errors(Cause.NOT_OBJECT)


@examples.rule(
    "row/unknown-shape",
    "error",
    hint="Say which columns to train on, with --prompt COLUMN --answer COLUMN, or with --text COLUMN.",
    failing=rows({"txt": "Owls hunt at night."}),
    passing=rows({"text": "Owls hunt at night.", "source": "field notes"}),
    once="if every row",
    blocking=True,
)
def unknown_shape(batch: Batch) -> Iterator[Violation]:
    """A row's columns match no known format.

    tokcheck cannot tell which columns to train on. The finding lists the row's keys and suggests the
    nearest known one. If no row matches, the file gets a single finding. --system, --prompt, --answer and
    --text build rows from any columns.
    """
    return batch.errors(Cause.UNKNOWN_SHAPE)


@examples.rule(
    "row/mixed-shapes",
    "error",
    hint="Convert the row to the file's format, or move it to a file of its own.",
    failing=rows({"text": "Owls hunt."}, {"text": "Bats hunt."}, GOOD_CHAT),
    passing=rows({"text": "Owls hunt."}, {"text": "Bats hunt.", "source": "field notes"}),
)
def mixed_shapes(batch: Batch) -> Iterator[Violation]:
    """A row has a different format from the rest of its file.

    A trainer picks one format for the whole file, and crashes on rows in any other. tokcheck takes the most
    common format among the first 1,000 readable rows as the file's.
    """
    return batch.errors(Cause.OTHER_SHAPE)


@examples.rule(
    "row/competing-columns",
    "warning",
    hint="Merge the two columns, or rename the one that you do not mean to train on.",
    failing=rows({"text": "Q: Ping? A: Pong.", "prompt": "Q: Ping? A:", "completion": " Pong."}),
    passing=rows({"text": None, "prompt": "Q: Ping? A:", "completion": " Pong."}),
    once="if every row",
)
def competing_columns(batch: Batch) -> Iterator[Violation]:
    """A row has a column that training would silently leave out.

    If a row fits two formats, TRL uses `prompt` first, then `messages`, then `text`, and silently drops the
    other columns. If a row has both `text` and a completion, the stop token is appended to the column that
    is not trained on.

    This rule also reports choices or a context that would be left out of the prompt, and a second answer or
    prompt column whose text differs from the first.
    """
    return batch.errors(Cause.COMPETING)


@examples.rule(
    "row/wrong-type",
    "error",
    hint=(
        "Correct the value, or remove the row. To train on a column of numbers or nested values as text, "
        "use --prompt COLUMN --answer COLUMN."
    ),
    failing=rows({"prompt": "Two plus two?", "completion": 4}),
    passing=rows({"prompt": "Two plus two?", "completion": " 4"}),
    blocking=True,
)
def wrong_type(batch: Batch) -> Iterator[Violation]:
    """A value is missing or has the wrong type.

    Templates crash on such a value, or print it as "None". One number among text answers also
    makes `datasets` decode every other answer as JSON. Null content beside a tool call is fine.
    """
    for violation in batch.errors(Cause.WRONG_TYPE):
        if not batch.context.task.writes_answers:
            violation.hint = violation.hint or "Correct the value, or remove the row."
        yield violation


@examples.rule(
    "row/stringified",
    "error",
    fix="safe",
    hint="Store the messages as a list, and not as a string.",
    failing=rows({"messages": str(GOOD_CHAT["messages"])}),
    passing=rows(GOOD_CHAT),
    rare=_PRINTED_TURNS,
)
def stringified(batch: Batch) -> Iterator[Violation]:
    """The messages are stored as a JSON or Python string.

    A trainer does not parse the string, so it does not see a conversation. This usually happens when the
    data has passed through CSV. The fix stores the parsed list. In a CSV file or a sheet, the string is
    fine. A `text` column that contains only such a list has no fix: a script printed the turns instead of
    rendering them with the chat template.
    """
    yield from batch.errors(Cause.STRINGIFIED)
    for row, field in batch.matching(_PRINTED_TURNS):
        turns = (
            parse_structure(field.text)
            if field.role == "text" and batch.context.task.writes_answers
            else None
        )
        if turns and all(isinstance(each, dict) and len(each.keys() & _TURN_KEYS) > 1 for each in turns[0]):
            violation = in_field(f"The text is a list of turns, printed as {turns[1]}", row, field, 0, 1)
            violation.hint = 'Store the list itself under "messages", so that the chat template renders it.'
            yield violation


@examples.rule(
    "row/empty-answer",
    "error",
    hint="Write the missing text, or remove the row.",
    failing=rows(chat("user: Ping?", "assistant:  ")),
    passing=rows(chat("user: Any side effects?", "assistant: None")),
    rare=_THINK_END,
)
def empty_answer(batch: Batch) -> Iterator[Violation]:
    """The text to be learned is empty or blank.

    Trainers keep such a row, and it teaches the model to stop at once. A turn that calls a tool,
    or has weight 0, may be empty. A last turn that ends with its reasoning counts as empty.
    """
    blank = Batch(batch.rows_with_blank_text, batch.context)
    for row, document in blank.examples(Document):
        if not document.text.strip():
            yield Violation("The text is blank", row, document.last_path("text"))
    for row, labelled in blank.examples(WithLabels):
        if field := next((each for each in labelled.fields if not each.text.strip()), None):
            yield Violation("The text is blank", row, field.path)
    for row, side in blank.examples(Completion):
        if not side.completion.strip() and not side.awaits_answer:
            yield Violation("The answer is blank", row, side.last_path("completion"))
    yield from _blank_turns(blank, "assistant", "The answer is blank")
    for row, pair in batch.pairs:
        for side in pair.find(Completion) if pair.implicit else ():
            # Its one field holds the prompt too, so the field itself is not blank.
            if side.fields[0].text.strip() and _is_unanswered(side):
                yield Violation("The answer is blank", row, side.last_path("completion"))
    thinking = {row.number: row for row, _ in batch.matching(_THINK_END)}
    for row, turns in Batch(list(thinking.values()), batch.context).conversations:
        if turns.roles[-1:] == ("assistant",) and _only_thinks(turns.messages[-1]):
            last = turns.origin(len(turns.roles) - 1)
            yield Violation("No answer follows the reasoning", row, last.content)


def _is_unanswered(side: Completion) -> bool:
    return not side.completion.strip() or ends_with_answer_mark(side.prompt + side.completion)


def _only_thinks(message: Message) -> bool:
    return _needs_text(message) and message["content"].rstrip().endswith(_THINK_END)


def _needs_text(message: Message) -> bool:
    """Tell whether a turn's content is a string that may not be blank."""
    is_excused = calls_tool(message) or is_weighted_out(message)
    return isinstance(message.get("content"), str) and not is_excused


def _blank_turns(batch: Batch, speaker: str, problem: str) -> Iterator[Violation]:
    for row, turns in batch.conversations:
        for index, (role, message) in enumerate(zip(turns.roles, turns.messages, strict=True)):
            if role == speaker and _needs_text(message) and not message["content"].strip():
                yield Violation(problem, row, turns.origin(index).content)


@examples.rule(
    "row/empty-prompt",
    "warning",
    hint="Write the prompt, or remove the row.",
    failing=rows(chat("user: ", "assistant: Pong.")),
    passing=rows(chat("system: ", "user: Ping?", "assistant: Pong.")),
)
def empty_prompt(batch: Batch) -> Iterator[Violation]:
    """The prompt or a user turn is empty or blank.

    The model learns to give this answer without being asked anything. The usual cause is a failed join or a
    missing column.
    """
    blank = Batch(batch.rows_with_blank_text, batch.context)
    for row, side in blank.examples(Completion):
        if not side.prompt.strip():
            yield Violation("The prompt is blank", row, side.last_path("prompt"))
    yield from _blank_turns(blank, "user", "The prompt is blank")


@examples.rule(
    "row/placeholder",
    "warning",
    hint="Write the answer, or remove the row.",
    failing=rows(chat("user: What does it cost?", "assistant: #N/A")),
    passing=rows(chat("user: What does it cost?", "assistant: The sheet shows #N/A.")),
    rare=_LEFT_BEHIND,
)
def placeholder(batch: Batch) -> Iterator[Violation]:
    """An answer, or a section of a prompt, is only a placeholder.

    A failed spreadsheet lookup leaves #N/A or #REF! in its cell. A script that formats a missing value
    leaves None, nan or null under a heading. A Python f-string without its f leaves a name in braces. The
    model would learn to read and write these. Code, rows that discuss templates or formats, and the answer
    "None" are not reported.
    """
    for row, field in batch.matching(_LEFT_BEHIND):
        text = field.text.strip()
        if field.role in ANSWER_ROLES and re.fullmatch(_PLACEHOLDER, text):
            yield Violation(f'The answer is "{text}"', row, field.path)
        elif (
            field.role in PROSE_ROLES and row.example and (found := next(leftovers(field, row.example), None))
        ):
            violation = in_field(found.what, row, field, found.start, found.end)
            violation.hint = (
                "Fix the script that formats the rows: fill in the value, or leave out its section."
            )
            yield violation
