"""Columns that a row's shape leaves out, although they look as if they were meant to be trained on."""

from functools import lru_cache

from tokcheck.core.row import Cause, Fault
from tokcheck.read.shapes.known.chats import MESSAGES
from tokcheck.read.shapes.known.feedback import VERDICT_KEYS, verdict_of
from tokcheck.read.shapes.known.plain import COMPLETION, TEXT
from tokcheck.read.shapes.shape import Shape, View, spelling

_PROMPT_PARTS = ("options", "choices", "optiona", "choicea", "opa", "input", "context")
_OTHER_ANSWERS = ("solution", "response", "output", "answer")


def competitors(view: View, keys: tuple[str, ...], used: Shape) -> list[Fault]:
    """`keys` are those that are not null."""
    if used.method == "KTO" or used.loss == "stored":
        return []
    if used.method == "SFT" and used.loss != "text" and (key := _rejecting_key(view)):
        message = f'A "KTO" row in a file of "{used.name}" rows: "{key}" is false, yet its answer is learnt'
        return [Fault(Cause.OTHER_SHAPE, message, (key,))]
    is_glued = used.native and view.keys.get("prompt") == "prompt" and not view.context.system
    is_glued = is_glued and all(isinstance(view.get(part), str) for part in ("prompt", *used.columns))
    if is_glued and view.record.get("system"):
        message = 'A "system" column is not part of a plain prompt, so it is not trained on or counted'
        hint = "To train on these rows as conversations with that system prompt, add --system system."
        return [Fault(Cause.COMPETING, message, ("system",), hint=hint)]
    if used.method == "DPO":
        return []
    label = view.record.get("label")
    if used.loss == "completion" and label in (0, 1, "0", "1") and not isinstance(label, bool):
        message = '"label" is not a boolean, so the rows are not read as KTO, and every answer is learnt'
        hint = "For KTO, write it as true or false. Otherwise rename it."
        return [Fault(Cause.COMPETING, message, ("label",), hint=hint)]
    faults = _by_name(keys, tuple(view.keys.items()), used)
    return [fault for fault in faults if view.record[str(fault.path[0])] not in ("", [])][:1]


def _rejecting_key(view: View) -> str | None:
    return next((key for key in VERDICT_KEYS if verdict_of(view.record.get(key), view) is False), None)


@lru_cache(maxsize=1024)
def _by_name(keys: tuple[str, ...], bound: tuple[tuple[str, str], ...], used: Shape) -> list[Fault]:
    taken = dict(bound)
    unused = [key for key in keys if key not in taken.values()]
    faults = []
    # TRL would take these in place of what tokcheck checks, or trip over them.
    for rival in (COMPLETION, MESSAGES, TEXT):
        names = [names[0] for names in rival.columns.values()]
        if all(name in unused for name in names):
            message = f'Both "{used.name}" and "{rival.name}" are present; tokcheck checks "{used.name}"'
            # TRL then puts the EOS token on the text, and not on the completion.
            breaks_trl = used is COMPLETION and rival is TEXT
            faults.append(Fault(Cause.COMPETING, message, (names[0],), breaks_trl=breaks_trl))
    if used.native and "prompt" in unused:
        message = f'A stray "prompt" beside "{used.name}" makes TRL look for "completion", and fail'
        faults.append(Fault(Cause.COMPETING, message, ("prompt",), breaks_trl=True))

    has_lettered_choices = {"A", "B"} <= set(unused)
    for key in unused if used is COMPLETION or used.loss == "exchange" else ():
        if spelling(key) in _PROMPT_PARTS or (has_lettered_choices and key == "A"):
            hint = f"To put it in, use --prompt '{{{taken['prompt']}}}\\n{{{key}}}'."
            faults.append(Fault(Cause.COMPETING, f'"{key}" is left out of the prompt', (key,), hint=hint))
        elif spelling(key) in _OTHER_ANSWERS and used is not COMPLETION:
            message = f'Both "{taken["answer"]}" and "{key}" look like the answer; tokcheck takes the first'
            faults.append(Fault(Cause.COMPETING, message, (key,), hint="Choose one with --answer."))
    return faults
