"""template/*: what the chat template does with a conversation."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from tokcheck.checks.stages import CHAT_MODEL, GOOD_CHAT, chat, rows, tokens
from tokcheck.checks.subjects import Batch
from tokcheck.core.edit import Replace
from tokcheck.core.example import Conversation, Message, calls_tool, sides
from tokcheck.core.paths import strings_in
from tokcheck.core.row import Cause, Row
from tokcheck.core.rule import Hit
from tokcheck.model.model import Model
from tokcheck.model.template import RenderError
from tokcheck.read.embedded import parse_embedded

_CALL = {"type": "function", "function": {"name": "tide", "arguments": {"port": "Brest"}}}
_EARLIER_CAUSES = ("chat/unknown-role", "chat/no-assistant", "row/mixed-shapes")


@tokens.rule(
    "template/missing",
    "error",
    hint="Name the instruct version of the model, or give a template with --chat-template.",
    failing=rows(GOOD_CHAT, flags="--model HuggingFaceTB/SmolLM2-135M"),
    passing=rows(GOOD_CHAT, flags=CHAT_MODEL),
    needs="model",
    once="always",
    follows=("row/mixed-shapes",),
    blocking=True,
)
def missing(batch: Batch) -> Iterator[Hit]:
    """The rows are conversations, and the model has no chat template.

    There is then no way to turn the turns into text, and the trainer raises. Base models usually
    have no template.
    """
    return batch.faults(Cause.NO_TEMPLATE)


@tokens.rule(
    "template/render-error",
    "error",
    fix="safe",
    hint="Change the row to suit the template, or use a template that takes it.",
    failing=rows(chat("user: Tide?", {"role": "assistant", "tool_calls": [_CALL]}), flags=CHAT_MODEL),
    passing=rows(GOOD_CHAT, flags=CHAT_MODEL),
    needs="model",
    once="if every row",
    follows=_EARLIER_CAUSES,
    blocking=True,
)
def render_error(batch: Batch) -> Iterator[Hit]:
    """The chat template raises on this row.

    The trainer would stop here too. Templates disagree on whether tool arguments are an object or a
    string, and on whether content may be null beside a call. The fix applies when another of these
    encodings renders, with every turn and call intact.
    """
    for hit in batch.faults(Cause.RENDER_ERROR):
        assert isinstance(hit.at, Row)
        assert hit.at.example is not None
        conversation = sides(hit.at.example)[0]
        assert isinstance(conversation, Conversation)
        # The fix writes the messages back, so they must be the row's own.
        is_own = hit.at.consumed is None and conversation.path == ("messages",)
        if is_own and (messages := _renderable_form(conversation, batch.model)):
            hit.edits = [Replace(("messages",), messages)]
        elif any(map(calls_tool, conversation.messages)):
            hit.hint = "The row calls a tool. Check that the template supports tool calls."
        elif any(conversation.media_parts()):
            hit.hint = "The row holds media. Check that the template is a multimodal model's."
        yield hit


@tokens.rule(
    "template/unknown-spans",
    "error",
    hint="Mark the answers in the template with {% generation %}, or use --train-on all.",
    failing=rows(GOOD_CHAT, flags=CHAT_MODEL, template="{{ messages[-1].content }}"),
    passing=rows(GOOD_CHAT, flags=CHAT_MODEL),
    needs="model",
    once="if every row",
    follows=_EARLIER_CAUSES,
    blocking=True,
)
def unknown_spans(batch: Batch) -> Iterator[Hit]:
    """The assistant's turns cannot be located in the rendered text.

    tokcheck never guesses a loss mask, so the row gets no labels. The usual cause is a template that
    drops the turn next to an answer. The row's tokens are still counted.
    """
    return batch.faults(Cause.NO_SPANS)


def _renderable_form(conversation: Conversation, model: Model) -> list[Message] | None:
    if not any(map(calls_tool, conversation.messages)):
        return None
    arguments = (_with_object_arguments, _with_string_arguments)
    # The smallest change first.
    attempts = [[_with_empty_content], *([each] for each in arguments)]
    attempts += ([_with_empty_content, each] for each in arguments)
    for steps in attempts:
        messages = conversation.messages
        for step in steps:
            messages = [step(message) for message in messages]
        candidate = msgspec.structs.replace(conversation, messages=messages)
        try:
            text = model.chat_format(candidate).render(candidate)
        except RenderError:
            continue
        if all(_is_intact(message, text) for message in messages):
            return messages
    return None


def _with_empty_content(message: Message) -> Message:
    return {**message, "content": ""} if message.get("content") is None else message


def _with_object_arguments(message: Message) -> Message:
    return _recode_arguments(message, _as_object)


def _with_string_arguments(message: Message) -> Message:
    def as_string(arguments: Any) -> Any:
        return json.dumps(arguments, ensure_ascii=False) if isinstance(arguments, dict) else arguments

    return _recode_arguments(message, as_string)


def _as_object(arguments: Any) -> Any:
    parsed = parse_embedded(arguments) if isinstance(arguments, str) else None
    return parsed if isinstance(parsed, dict) else arguments


def _recode_arguments(message: Message, recode: Callable[[Any], Any]) -> Message:
    def recoded(call: dict[str, Any]) -> dict[str, Any]:
        if isinstance(call.get("function"), dict):
            return {**call, "function": recoded(call["function"])}
        return {**call, "arguments": recode(call["arguments"])} if "arguments" in call else call

    calls = message.get("tool_calls")
    return {**message, "tool_calls": [recoded(call) for call in calls]} if calls else message


def _is_intact(message: Message, text: str) -> bool:
    """Whether the content and calls are in the text, and no arguments were encoded twice."""
    expected = [message["content"]] if isinstance(message.get("content"), str) else []
    for call in message.get("tool_calls") or ():
        function = call["function"] if isinstance(call.get("function"), dict) else call
        arguments = function.get("arguments")
        if isinstance(arguments, str) and '"' in arguments and arguments not in text:
            return False
        expected += (string for _, string in strings_in([function.get("name"), _as_object(arguments)]))
    return all(
        any(
            form in text
            for form in (string, json.dumps(string)[1:-1], json.dumps(string, ensure_ascii=False)[1:-1])
        )
        for string in map(str.strip, expected)
    )
