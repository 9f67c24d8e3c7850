"""These row formats judge answers: preference pairs, and KTO's single answers with a verdict."""

from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile
from typing import Any

from tokcheck.core.example import (
    SYSTEM_ROLES,
    Completion,
    Conversation,
    Example,
    Field,
    Judged,
    Message,
    Origin,
    Preference,
)
from tokcheck.core.keys import is_turns, spelling
from tokcheck.formats.errors import wrong_type
from tokcheck.formats.known.chats import add_side
from tokcheck.formats.known.instructions import EXCHANGE_EXTRAS, QUESTIONS, exchange, request
from tokcheck.formats.known.plain import glued
from tokcheck.formats.row_format import RowFormat, View
from tokcheck.formats.transcripts import prompt_length, transcript_turns, trl_prompt_length
from tokcheck.formats.turns import CHAT_EXTRAS, Chat, is_list_of_objects

_SIDES = ("chosen", "rejected")
VERDICT_KEYS = ("label", "kto_tag")
_VERDICTS = {"true": True, "false": False}


def _pair(build_side: Callable[[Any], Any], sides: Any = _SIDES, implicit: bool = False) -> Preference:
    chosen, rejected = map(build_side, sides)
    for side in (*chosen.find(Conversation), *rejected.find(Conversation)):
        if side.prompt_turns is None:
            side.prompt_turns = _last_answer(side)
    shared = {field.path for field in chosen.fields}
    fields = chosen.fields + [field for field in rejected.fields if field.path not in shared]
    return Preference(fields, chosen, rejected, implicit)


def _last_answer(conversation: Conversation) -> int:
    """Find where the turns after the user's last one begin."""
    roles = conversation.roles
    return next((at + 1 for at in reversed(range(len(roles))) if roles[at] not in ("assistant", "tool")), 0)


def _build_pair(view: View) -> Preference:
    chosen, rejected = (view.structure(side, is_turns) for side in _SIDES)
    prompt = view.structure("prompt", lambda value: is_turns(value) or _is_request(value))
    if isinstance(chosen, list) and is_turns(chosen) and (prompt is None or _begins_with_prompt(view)):
        return _implicit_turns(view)
    if isinstance(prompt, list | dict) or is_turns(chosen) or is_turns(rejected):
        return _pair(lambda side: _conversation(view, side))
    if "prompt" not in view.keys:
        return _implicit_text(view)
    if spelling(view.keys["prompt"]) == "prompt" and not view.keys.keys() & {"input", "context", "history"}:
        return _pair(lambda side: glued(view, side))
    return _pair(lambda side: exchange(view, request(view), view.passage(side)))


def _is_request(value: Any) -> bool:
    """Recognize OpenAI's form of a prompt, which holds the messages and tools."""
    return isinstance(value, dict) and "messages" in value


def _begins_with_prompt(view: View) -> bool:
    chat = Chat(View(view.record, {}, replace(view.options, system=None), []))
    chat.add_turns(view.get("chosen")[:3], view.path("chosen"))
    # With no request after it, a system turn is a stray part of the answer.
    return next((role for role in chat.roles if role not in SYSTEM_ROLES), None) == "user"


def _conversation(view: View, side: str) -> Conversation:
    chat, prompt = Chat(view), view.get("prompt")
    if _is_request(prompt):
        view.converted = True
        chat.add_turns(prompt["messages"], (*view.path("prompt"), "messages"))
    elif isinstance(prompt, str):
        chat.add_text("user", request(view))
    elif prompt is not None:
        chat.add_turns(prompt, view.path("prompt"))
    chat.end_prompt()
    add_side(chat, view, side, "assistant")
    conversation = chat.finish()
    if _is_request(prompt):
        chat.add_tools(conversation, prompt.get("tools"), (*view.path("prompt"), "tools"))
    return conversation


def _implicit_turns(view: View) -> Preference:
    def build(side: str) -> Conversation:
        chat = Chat(view)
        add_side(chat, view, side, "assistant")
        return chat.finish()

    view.converted |= "prompt" in view.keys  # TRL would put it before the turns that repeat it.
    return _with_shared_prompt(_pair(build, implicit=True))


def _with_shared_prompt(pair: Preference) -> Preference:
    chosen, rejected = pair.find(Conversation)
    turns = zip(chosen.messages, rejected.messages, strict=False)
    same = sum(1 for _ in takewhile(lambda both: both[0] == both[1], turns))
    shared = min(same, chosen.prompt_turns or 0, rejected.prompt_turns or 0)
    chosen.prompt_turns = rejected.prompt_turns = shared
    return pair


def _implicit_text(view: View) -> Preference:
    texts = {side: view.text(side) for side in _SIDES}
    prompt = texts["chosen"][: prompt_length(*texts.values())]
    if (
        view.options.only_chat
        and (turns := [transcript_turns(text) for text in texts.values()])
        and all(turns)
    ):
        return _from_transcripts(view, turns)
    if len(prompt) != trl_prompt_length(*texts.values()):
        view.converted, view.keys = True, {side: view.keys[side] for side in _SIDES}

    def build(side: str) -> Completion:
        field = Field(view.path(side), "completion", texts[side], joined_start=True, joined_end=True)
        return Completion([field], prompt, texts[side][len(prompt) :])

    return _pair(build, implicit=True)


def _from_transcripts(view: View, turns: list[list[Message]]) -> Preference:
    """Make conversations of two texts in the style of HH-RLHF. Each stays one field, which no fix touches."""
    view.converted, view.keys = True, {side: view.keys[side] for side in _SIDES}

    def build(at: int) -> Conversation:
        path, roles = view.path(_SIDES[at]), tuple(each["role"] for each in turns[at])
        chat = Conversation([Field(path, "data", view.text(_SIDES[at]))], turns[at], roles, plain=True)
        chat.origins = [Origin(path, path, path)] * len(roles)
        return chat

    return _with_shared_prompt(_pair(build, (0, 1), implicit=True))


def _build_scored(view: View) -> Preference:
    scored, path = view.structure("completions"), view.path("completions")
    is_pair = is_list_of_objects(scored) and len(scored) == 2
    if not is_pair or sorted(str(each.get("score")).removesuffix(".0") for each in scored) != ["0", "1"]:
        raise wrong_type(path, scored, "a completion with score 1 and one with score 0")

    def build(at: int) -> Conversation:
        chat = Chat(view)
        chat.add_turns(view.structure("turns"), view.path("turns"))
        chat.end_prompt()
        chat.add_turns(scored[at].get("completion"), (*path, at, "completion"))
        return chat.finish()

    return _pair(build, (0, 1) if float(scored[0]["score"]) else (1, 0))


def _build_compared(view: View) -> Preference:
    comparison, path, label = view.structure("comparison"), view.path("comparison"), view.get("label")
    if not isinstance(comparison, dict):
        raise wrong_type(path, comparison, "an object")
    if label not in ("A", "B"):
        raise wrong_type(view.path("label"), label, '"A" or "B" (a tie prefers neither)')

    def build(letter: str) -> Conversation:
        chat = Chat(view)
        chat.add_turns(comparison.get("prompt_conversation"), (*path, "prompt_conversation"))
        chat.end_prompt()
        chat.add_turns(comparison.get(f"completion_{letter}"), (*path, f"completion_{letter}"))
        return chat.finish()

    return _pair(build, "AB" if label == "A" else "BA")


def parse_verdict(value: object, view: View) -> bool | None:
    if isinstance(value, str) and view.options.has_cells:
        return _VERDICTS.get(value.strip().lower())
    return value if isinstance(value, bool) else None


def with_verdict(row_format: RowFormat) -> RowFormat:
    """Derive the KTO format that adds a boolean to a row format. A label of another type is just a column."""

    def build(view: View) -> Example:
        answer: Any = row_format.build(view)
        verdict = parse_verdict(view.get("label"), view)
        view.converted |= isinstance(view.get("label"), str)
        if verdict is None:
            raise wrong_type(view.path("label"), view.get("label"), "true or false")
        for chat in answer.find(Conversation):
            if chat.prompt_turns is None:
                chat.prompt_turns, view.converted = _last_answer(chat), True
        return Judged(answer.fields, answer, verdict)

    def accepts(view: View) -> bool:
        has_verdict = parse_verdict(view.get("label"), view) is not None
        return has_verdict and (row_format.accepts is None or row_format.accepts(view))

    columns = row_format.columns | {"label": VERDICT_KEYS}
    return replace(
        row_format,
        name="KTO",
        columns=columns,
        build=build,
        loss="completion",
        task="kto",
        accepts=accepts,
        variants={},
    )


PREFERENCE = RowFormat(
    "preference",
    {
        "chosen": (
            "chosen",
            "chosen_response",
            "chosen_messages",
            "preferred_output",
            "preferred_completion",
        ),
        "rejected": (
            "rejected",
            "rejected_response",
            "rejected_messages",
            "non_preferred_output",
            "non_preferred_completion",
        ),
    },
    _build_pair,
    "answers",
    {"prompt": ("prompt", "conversations", "instruction", *QUESTIONS, "messages"), **EXCHANGE_EXTRAS},
    # A column of flags may have these names too.
    accepts=lambda view: not isinstance(view.get("chosen"), int | float),
    native=True,
    task="preference",
)
GEMINI_PREFERENCE = RowFormat(
    "preference",
    {"turns": ("contents",), "completions": ("completions",)},
    _build_scored,
    "answers",
    CHAT_EXTRAS,
    task="preference",
)
TINKER_PREFERENCE = RowFormat(
    "preference",
    {"comparison": ("comparison",), "label": ("label",)},
    _build_compared,
    "answers",
    accepts=lambda view: isinstance(view.peek("comparison", lambda value: isinstance(value, dict)), dict),
    task="preference",
)
