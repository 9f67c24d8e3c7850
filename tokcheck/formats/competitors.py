"""Find columns that a row's format leaves out, although they look as if they were meant for training."""

import shlex
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from tokcheck.core.keys import is_turns, spelling
from tokcheck.core.row import Cause, RowError
from tokcheck.core.settings.declared import MAPPING
from tokcheck.core.wording import joining
from tokcheck.formats.known.chats import GEMINI, MESSAGES, SHAREGPT
from tokcheck.formats.known.feedback import VERDICT_KEYS, parse_verdict
from tokcheck.formats.known.instructions import ADDITIONS, ANSWERS, QUESTIONS
from tokcheck.formats.known.plain import COMPLETION, TEXT
from tokcheck.formats.row_format import RowFormat, View, wording
from tokcheck.io.embedded import parse_structure

_CHOICES = ("options", "choices", "optiona", "choicea", "opa")
_ADDED = ("input", *ADDITIONS["context"])
# The names that a part has in any row format.
_NAMES = {
    "answer": (*ANSWERS, *COMPLETION.columns["answer"]),
    "prompt": ("instruction", *QUESTIONS),
    "turns": (*MESSAGES.columns["turns"], *SHAREGPT.columns["turns"], *GEMINI.columns["turns"]),
}
# The parts that hold what is trained on, and what a finding calls each.
_CALLED = {
    "answer": "the answer",
    "chosen": "the chosen answer",
    "rejected": "the rejected answer",
    "prompt": "the prompt",
    "input": "the input",
    "context": "the context",
    "system": "the system prompt",
    "turns": "the conversation",
    "text": "the text",
}
_LISTS = ("answers", "contexts", *_NAMES["turns"])
_ASKING = ("prompt", "system", *ADDITIONS)


def competitors(view: View, keys: tuple[str, ...], used: RowFormat) -> list[RowError]:
    """Report the columns that compete with those in use. `keys` are the ones that are not null."""
    return _left_out(view, keys, used) or second_columns(view, keys, used)


def second_columns(view: View, keys: tuple[str, ...], used: RowFormat) -> list[RowError]:
    """Report a column that has another name for one of the format's parts, and another value."""
    for part, key in _aliases(keys, tuple(view.keys.items()), used):
        if _differs(view, part, key):
            taken = view.keys[part]
            message = f'Both "{taken}" and "{key}" look like {_CALLED[part]}; tokcheck uses the first'
            has_flag = used.task == "sft" and part in MAPPING
            hint = f"Their values differ, so choose one with --{part}." if has_flag else None
            if hint and {spelling(key), spelling(view.keys[part])} == {"answer", "solution"}:
                hint += " If they are references for a reward, add --task rl."
            return [RowError(Cause.COMPETING, message, (key,), hint=hint)]
    return []


@lru_cache(maxsize=1024)
def _aliases(
    keys: tuple[str, ...], bound: tuple[tuple[str, str], ...], used: RowFormat
) -> list[tuple[str, str]]:
    taken, own = dict(bound), used.columns | used.optional
    names = {
        part: set(map(spelling, (*own[part], *_NAMES.get(part, ())))) for part in _CALLED if part in taken
    }
    unused = [key for key in keys if key not in taken.values()]
    return [(part, key) for part in names for key in unused if spelling(key) in names[part]]


def _differs(view: View, part: str, key: str) -> bool:
    used, other = _value(view, view.keys[part]), _value(view, key)
    if other == used:
        return False
    if part == "turns":
        return is_turns(other) and _wordings(other) != _wordings(used)
    if part in _ASKING:
        # Under such a name there may as well be an id, or the whole conversation.
        return isinstance(other, str | list) and not is_turns(other) and not _is_asked(view, other)
    # Turns end with their answer. Any other list may hold alternatives, as SQuAD's answers do.
    answers, others = (_wordings(each)[-1 if is_turns(each) else 0 :] for each in (used, other))
    return bool(others) and set(others).isdisjoint(answers)


def _value(view: View, key: str) -> Any:
    value = view.record[key]
    may_be_list = view.options.has_cells and isinstance(value, str) and spelling(key) in _LISTS
    return parsed[0] if may_be_list and (parsed := parse_structure(value)) else value


def _is_asked(view: View, value: Any) -> bool:
    """Tell whether the prompt that is trained on holds all the text of a value."""
    asked = "".join(text for part in _ASKING for text in _wordings(view.get(part)))
    return all(text in asked for text in _wordings(value))


def _wordings(value: Any) -> list[str]:
    return [each for text in _texts(value) if (each := wording(text))]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict):
        for key in ("content", "value", "parts", "text"):
            yield from _texts(value.get(key))
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _left_out(view: View, keys: tuple[str, ...], used: RowFormat) -> list[RowError]:
    if used.task == "kto" or used.loss == "stored":
        return []
    if used.task == "sft" and used.loss != "text" and (key := _rejecting_key(view)):
        message = (
            f'This looks like a KTO row in a file of "{used.name}" rows: '
            f'"{key}" is false, but the answer would still be trained on'
        )
        return [RowError(Cause.OTHER_SHAPE, message, (key,))]
    is_glued = used.native and view.keys.get("prompt") == "prompt" and not view.options.system
    is_glued = is_glued and all(isinstance(view.get(part), str) for part in ("prompt", *used.columns))
    if is_glued and view.record.get("system"):
        message = 'A "system" column is not part of a plain prompt, so it is not trained on or counted'
        hint = "To train on these rows as conversations with that system prompt, add --system system."
        return [RowError(Cause.COMPETING, message, ("system",), hint=hint)]
    if used.task == "preference":
        return []
    label = view.record.get("label")
    if used.loss == "completion" and label in (0, 1, "0", "1") and not isinstance(label, bool):
        message = '"label" is not a boolean, so the rows are not read as KTO, and every answer is trained on'
        hint = "For KTO, write the label as true or false. Otherwise rename the column."
        return [RowError(Cause.COMPETING, message, ("label",), hint=hint)]
    errors = _by_name(keys, tuple(view.keys.items()), used)
    return errors and [error for error in errors if _adds_something(view, str(error.path[0]))][:1]


def _adds_something(view: View, key: str) -> bool:
    value = view.record[key]
    is_repeated = spelling(key) in _ADDED and isinstance(value, str) and _is_asked(view, value)
    return value not in ("", []) and not is_repeated


def _rejecting_key(view: View) -> str | None:
    return next((key for key in VERDICT_KEYS if parse_verdict(view.record.get(key), view) is False), None)


@lru_cache(maxsize=1024)
def _by_name(keys: tuple[str, ...], bound: tuple[tuple[str, str], ...], used: RowFormat) -> list[RowError]:
    taken = dict(bound)
    unused = [key for key in keys if key not in taken.values()]
    errors = []
    # TRL would take these in place of what tokcheck checks, or trip over them.
    for rival in (COMPLETION, MESSAGES, TEXT):
        names = [names[0] for names in rival.columns.values()]
        if all(name in unused for name in names):
            message = f'Both "{used.name}" and "{rival.name}" are present; tokcheck checks "{used.name}"'
            # TRL then puts the EOS token on the text, and not on the completion.
            breaks_trl = used is COMPLETION and rival is TEXT
            errors.append(RowError(Cause.COMPETING, message, (names[0],), breaks_trl=breaks_trl))
    if used.native and "prompt" in unused:
        message = f'An extra "prompt" column beside "{used.name}" makes TRL look for "completion", and fail'
        errors.append(RowError(Cause.COMPETING, message, ("prompt",), breaks_trl=True))

    has_lettered_choices = {"A", "B"} <= set(unused)
    for key in unused if used is COMPLETION or used.loss == "exchange" else ():
        if spelling(key) in (*_CHOICES, *_ADDED) or (has_lettered_choices and key == "A"):
            added = [each for each in "ABCDE" if each in unused] if key == "A" else [key]
            asking = (taken[part] for part in ("prompt", *ADDITIONS) if part in taken)
            flags = f"{joining('--prompt', [*asking, *added])} --answer {shlex.quote(taken['answer'])}"
            hint = f"To include it, use {flags}."
            errors.append(RowError(Cause.COMPETING, f'"{key}" is left out of the prompt', (key,), hint=hint))
    return errors
