"""These row formats hold a request and its answer, in columns of their own."""

import shlex
from itertools import cycle
from typing import Any

from tokcheck.core.example import Completion, Conversation, Field
from tokcheck.core.keys import is_turns, spelling
from tokcheck.core.paths import FieldPath, format_path
from tokcheck.core.patterns import regex
from tokcheck.core.row import Cause, RowError
from tokcheck.core.wording import quoted
from tokcheck.formats.errors import wrong_type
from tokcheck.formats.row_format import Columns, Passage, RowFormat, View, wording
from tokcheck.formats.tools import as_calls
from tokcheck.formats.turns import CHAT_EXTRAS, Chat, system_prompt
from tokcheck.io.embedded import as_text, parse_structure

QUESTIONS = (
    "question",
    "query",
    "prompt",
    "problem",
    "user",
    "human",
    "input",
    "inputs",
    "input_text",
    "questions",
)
ANSWERS = (
    *("response", "output", "solution", "long_answer", "answer", "completion", "assistant", "reply"),
    *("target", "targets", "outputs", "output_text", "target_text", "answers", "solutions"),
    *("tool_calls", "function_calls"),
)
# What joins the request, in this order.
ADDITIONS: Columns = {
    "input": ("input", "question", "query"),
    "context": ("context", "contexts", "passage"),
}
# Under these names, a list is often stored as JSON text.
_LISTS = ("answers", "solutions", "calls", "toolcalls", "functioncalls")
# A list under such a name is the pieces of one answer, and any other holds alternatives.
_PIECES = regex(r"(?i)steps|paragraphs|sentences|lines|parts|chunks|highlights")
EXCHANGE_EXTRAS: Columns = {**ADDITIONS, "history": ("history",), **CHAT_EXTRAS}


def exchange(view: View, prompt: Passage, answer: Passage) -> Conversation | Completion:
    """Build a conversation if the model has a template, and otherwise prompt, newline and answer."""
    view.converted = True
    # A spreadsheet may well have a column of prose under one of these names.
    prose = [part for part in ("history", "tools", "functions") if _is_prose(view.get(part))]
    view.keys = {part: key for part, key in view.keys.items() if part not in prose} if prose else view.keys
    history = view.structure("history")
    if view.options.chat or is_turns(history):
        chat = Chat(view)
        if is_turns(history):
            chat.add_turns(history, view.path("history"))
        else:
            for role, passage in zip(cycle(("user", "assistant")), _pairs(view, history)):
                chat.add_text(role, passage)
        chat.add_text("user", prompt)
        chat.add_text("assistant", answer)
        return chat.finish()

    options = view.options
    system = system_prompt(view)
    text, fields = (f"{system.text}\n\n", system.fields_as("system")) if system else ("", [])
    for passage in (*_pairs(view, history), prompt):
        needs_newline = not passage.text[-1:].isspace() and not passage.text.endswith(options.special_tokens)
        text += passage.text + "\n" * (needs_newline and (options.joins or passage is not prompt))
        fields += passage.fields_as("prompt")
    answering = answer.fields_as("completion")
    # The whitespace where the two meet is part of the sequence, as in any prompt and completion.
    for field in fields[-1:]:
        field.joined_end = True
    for field in answering:
        field.joined_start = field.joined_end = True
    return Completion(fields + answering, text, answer.text)


def _is_prose(value: Any) -> bool:
    return isinstance(value, str) and value.lstrip()[:1] not in ("", "[", "{")


def _pairs(view: View, history: Any) -> list[Passage]:
    """Read Alpaca's earlier exchanges, which are [request, answer] pairs."""
    if history is None or history == "":
        return []
    path = view.path("history")
    is_pairs = isinstance(history, list) and all(
        isinstance(pair, list) and list(map(type, pair)) == [str, str] for pair in history
    )
    if not is_pairs:
        raise wrong_type(path, history, "a list of [request, answer] pairs")
    return [Passage.of((*path, at, side), pair[side]) for at, pair in enumerate(history) for side in (0, 1)]


def request(view: View) -> Passage:
    """Join the prompt with its input and its context."""
    if view.options.has_cells:  # An `input` that looks like a list may be the very thing to work on.
        view.structure("context", lambda value: isinstance(value, list) and set(map(type, value)) == {str})
    passages = [view.passage("prompt")]
    for part in ADDITIONS:
        if part in view.keys:
            addition = texts(view.get(part), view.path(part))
            if not (addition.text and any(_is_copy(addition.text, each.text) for each in passages)):
                passages.append(addition)
    return Passage.joined(passages)


def _is_copy(one: str, other: str) -> bool:
    """Tell whether two texts are one prompt, which datasets keep under two names to suit two trainers."""
    # The lengths spare nearly every row the slower test.
    return abs(len(one) - len(other)) <= 4 + len(one) / 5 and wording(one) == wording(other)


def texts(value: Any, path: FieldPath) -> Passage:
    """Read a text, or a list of texts with a blank line between."""
    if isinstance(value, str):
        return Passage.of(path, value)
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return Passage.joined([Passage.of((*path, at), item) for at, item in enumerate(value)])
    raise wrong_type(path, value, "text")


def listed_answer(view: View, path: FieldPath, value: Any) -> Passage | None:
    """Read an answer that is a list of calls, of its pieces, or of alternatives, where the first is taken."""
    name = next(step for step in reversed(path) if isinstance(step, str))
    is_text = isinstance(value, str) and len(path) == 1
    if is_text and spelling(name) in _LISTS and (parsed := parse_structure(value)):
        value = parsed[0]
    if calls := as_calls(value, path):
        return Passage(text := as_text(value), [Field(path, "data", text)], calls)
    if not (isinstance(value, list) and value and all(isinstance(each, str) for each in value)):
        return None
    if is_text:  # It is parsed in place, so that fixes can reach inside.
        view.record = view.record | {name: value}
    if _PIECES.search(name):
        return texts(value, path)
    # The column stays in the output, since the others are not trained on. In SQuAD, several are normal.
    view.keys = {part: key for part, key in view.keys.items() if part != "answer"}
    if len(set(value)) > 1 and spelling(name) != "answers":
        message = f"{quoted(name)} holds {len(value):,} answers; tokcheck uses the first"
        first = shlex.quote(f"{format_path(path)}[0]")
        hint = f"To choose one, add --answer {first}. To train on all, give each a row."
        view.errors.append(RowError(Cause.COMPETING, message, path, hint=hint))
    return Passage.of((*path, 0), value[0])


def read_answer(view: View) -> Passage:
    """Read the answer. Under "answers" there are alternatives, as in SQuAD, and the first is taken."""
    if passage := listed_answer(view, view.path("answer"), view.get("answer")):
        return passage
    if view.keys["answer"].strip().lower() != "answers":
        return view.passage("answer")
    path, value = view.path("answer"), view.structure("answer")
    while isinstance(value, list | dict) and value:
        step = 0 if isinstance(value, list) else "text"
        if isinstance(value, dict) and step not in value:
            break
        path, value = (*path, step), value[step]  # type: ignore[index]
    if not isinstance(value, str) and value not in ([], None):
        raise wrong_type(path, value, "text")
    return Passage.of(path, value or "")


def _build(view: View) -> Conversation | Completion:
    return exchange(view, request(view), read_answer(view))


ALPACA = RowFormat(
    "Alpaca",
    {"prompt": ("instruction",), "answer": ("output", *ANSWERS)},
    _build,
    "exchange",
    EXCHANGE_EXTRAS,
)
QUESTION_ANSWER = RowFormat(
    "question/answer",
    {"prompt": QUESTIONS, "answer": ("answer", *ANSWERS)},
    _build,
    "exchange",
    EXCHANGE_EXTRAS,
)
