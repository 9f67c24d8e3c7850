"""These tool/* rules check an agent's trace: that calls get results, and how the calls are written."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from tokcheck.analysis.inline_calls import BARE_CALL, OPENER, inline_calls
from tokcheck.batch.rows import Batch
from tokcheck.checks.support.samples import chat, rows
from tokcheck.checks.support.stages import examples, tokens
from tokcheck.core.edit import Splice
from tokcheck.core.errors import did_you_mean
from tokcheck.core.example import ANSWER_ROLES, Conversation, Example, Message, content_texts, unwrap_tool
from tokcheck.core.finding import excerpt_at
from tokcheck.core.paths import FieldPath, strings_in, value_at
from tokcheck.core.patterns import regex
from tokcheck.core.row import Row
from tokcheck.core.rule import Sample, Violation
from tokcheck.core.wording import quoted
from tokcheck.io.embedded import parse_embedded

_TOOLS = [{"type": "function", "function": {"name": "tide", "parameters": {"type": "object"}}}]
_RESULT = {"role": "tool", "tool_call_id": "a", "content": "06:00"}
_INLINE_SCREEN = rf"{OPENER}|\x00{BARE_CALL}"
# Some formats give a result back in a turn of the user.
_RESULT_IN_TEXT = regex(
    r"(?i)<\|?(?:tool|function)_?(?:response|result|output)|\[TOOL_RESULTS\]"
    r"|\A\s*(?:[\[{]|(?:observation|(?:tool|function)[ _](?:response|result|output))\b)"
)
_NAME_IN_SCHEMA = regex(r"""["']name["']\s*:\s*["']([\w.-]+)|<name>([\w.-]+)</name>""")
# An escaped backslash is matched too, so that the u after it is not taken for an escape.
_ESCAPES = regex(r"\\\\|(?:\\u[0-9a-fA-F]{4})+")


def _calling(*ids: str, arguments: Any = "{}") -> dict[str, Any]:
    calls = [
        {"id": id, "type": "function", "function": {"name": "tide", "arguments": arguments}} for id in ids
    ]
    return {"role": "assistant", "tool_calls": calls}


@examples.rule(
    "tool/missing-result",
    "error",
    hint="Restore the result, or end the row at the call.",
    failing=rows(chat("user: Tides?", _calling("a", "b"), _RESULT, "assistant: At six.", tools=_TOOLS)),
    passing=rows(chat("user: Tides?", _calling("a"), _RESULT, _calling("b"), tools=_TOOLS)),
    follows=("tool/orphan-result", "chat/unknown-role"),
    rare=_INLINE_SCREEN,
)
def missing_result(batch: Batch) -> Iterator[Violation]:
    """A tool call has no result, but the conversation continues.

    The model learns to continue as if it knew the result, which means making it up. Each parallel call
    needs its own result, unless a single result with no id contains a list of them. A result that comes
    later is matched by its id. A conversation that ends with a call is fine.
    """
    inline = {row.number for row, field in batch.matching(_INLINE_SCREEN) if field.role == "assistant"}
    for row, side in batch.conversations:
        if (row.number in inline or not side.plain) and (
            found := _first_unanswered(side, row.number in inline)
        ):
            yield Violation(
                f"The call of {quoted(found.name)} has no result", row, side.origin(found.turn).turn
            )


class _Call(NamedTuple):
    turn: int
    name: str
    id: str


def _first_unanswered(side: Conversation, has_inline_calls: bool) -> _Call | None:
    """Give the first call that the conversation goes on without."""
    waiting: list[_Call] = []
    # Those that it has gone past. Only a result with the same id can still answer one.
    passed: dict[str, list[_Call]] = {}
    for at, (role, turn) in enumerate(zip(side.roles, side.messages, strict=True)):
        calls = _calls(turn, has_inline_calls) if role == "assistant" else []
        text, id = "".join(content_texts(turn)), str(turn.get("tool_call_id") or "")
        if role == "tool" or (role == "user" and _RESULT_IN_TEXT.search(text)):
            if named := next((each for each in waiting if id and each.id == id), None):
                waiting.remove(named)
            elif id and passed.get(id):
                passed[id].pop()
            else:
                del waiting[: 1 if id else _count_results(text)]
        elif role in ("user", "assistant") and not (calls and side.roles[at - 1] == "assistant"):
            for call in waiting:
                passed.setdefault(call.id, []).append(call)
            waiting = []
        waiting += (_Call(at, name, id) for id, name in calls)
    return min((each for own in passed.values() for each in own), default=None)


def _calls(turn: Message, has_inline_calls: bool) -> list[tuple[str, str]]:
    """List the id and the name of each call."""
    if calls := turn.get("tool_calls"):
        return [(str(call.get("id") or ""), str(unwrap_tool(call).get("name"))) for call in calls]
    found = inline_calls("".join(content_texts(turn)), may_be_bare=False) if has_inline_calls else ()
    return [("", each.name) for each in found if each.name]


def _count_results(text: str) -> int:
    """Give the most results that one turn with no id can hold: as items, as lines or between tags."""
    if tagged := len(re.findall(r"<(?:tool|function)_?(?:response|result)\b", text)):
        return tagged
    value = parse_embedded(text)
    if isinstance(value, dict) and not all(isinstance(each, dict | list) for each in value.values()):
        return 1
    return max(
        1, len(value) if isinstance(value, list | dict) else max(text.count("\n") + 1, text.count("</"))
    )


@examples.rule(
    "tool/inline-call",
    "warning",
    hint='Correct the call. Better still, move it to "tool_calls", so that the template writes it.',
    failing=rows(chat("user: Tide?", 'assistant: <tool_call>{"name": "tide", "arguments": {}</tool_call>')),
    passing=rows(chat("user: Tide?", 'assistant: <tool_call>{"name": "tide", "arguments": {}}</tool_call>')),
    once="if every row",
    rare=_INLINE_SCREEN,
)
def inline_call(batch: Batch) -> Iterator[Violation]:
    """A tool call in an answer's text has invalid JSON or an undeclared name.

    The model learns to write calls that no server can parse, or to invent functions. Calls are recognized
    by tags such as <tool_call> and [TOOL_CALLS], outside code. In a row with tools, an answer that is only
    the JSON of a call counts too. The name is compared with the row's tools, or with the tools that its
    prompt defines.
    """
    for row, field in batch.matching(_INLINE_SCREEN):
        if field.role not in ANSWER_ROLES or row.example is None:
            continue
        declared = _declared(row.example)
        for call in inline_calls(field.text, may_be_bare=bool(declared)):
            message = call.fault and f"The call {call.fault}"
            if not message and declared and call.name and call.name not in declared:
                suggestion = did_you_mean(call.name[:80], declared)
                message = f"{quoted(call.name)} is not among the row's tools.{suggestion}"
            if message:
                excerpt = excerpt_at(field.text, call.start, call.end)
                yield Violation(message.removesuffix("."), row, field.path, excerpt)
                break


def _declared(example: Example) -> list[str]:
    """List the names of the row's tools, or else those of the schemas that its prompt spells out."""
    tools = (
        unwrap_tool(tool).get("name") for side in example.find(Conversation) for tool in side.tools or ()
    )
    if names := [name for name in tools if isinstance(name, str)]:
        return names
    prompts = (each.text for each in example.fields if each.role in ("system", "developer", "user", "prompt"))
    schemas = (text for text in prompts if "parameters" in text and "description" in text)
    return [quoted or tagged for text in schemas for quoted, tagged in _NAME_IN_SCHEMA.findall(text)]


def _escaped_sample(arguments: str) -> Sample:
    return rows(chat("user: Tide?", _calling("a", arguments=arguments), tools=_TOOLS))


@examples.rule(
    "tool/escaped-text",
    "warning",
    fix="safe",
    hint="Write the characters themselves: json.dumps(arguments, ensure_ascii=False).",
    failing=_escaped_sample(json.dumps({"port": "Málaga"})),
    passing=_escaped_sample(json.dumps({"port": "Málaga"}, ensure_ascii=False)),
    once="if every row",
    rare=_INLINE_SCREEN,
)
def escaped_text(batch: Batch) -> Iterator[Violation]:
    """A call's arguments spell ordinary characters as \\uXXXX escapes.

    Python's json.dumps writes such escapes by default. The model learns to spell the text in hexadecimal,
    which takes several times as many tokens, and it gets the digits wrong. This rule checks arguments that
    are stored as a string, and calls in an answer's text. The fix writes the characters themselves, which
    leaves the meaning of the JSON unchanged.
    """
    if not _is_rendered(batch):
        for row, side in batch.conversations:
            yield from _escaped_arguments(row, side, None)
    for row, field in batch.matching(_INLINE_SCREEN):
        calls = inline_calls(field.text, may_be_bare=False) if field.role in ANSWER_ROLES else ()
        spans = dict.fromkeys((each.start, each.end) for each in calls if not each.fault)
        if changes := [each for span in spans for each in _unescapings(field.text, *span)]:
            yield _escaped(row, field.path, field.text, changes)


@tokens.extend(escaped_text)
def _escaped_in_text(batch: Batch) -> Iterator[Violation]:
    for row, side, encoded in batch.encoded if _is_rendered(batch) else ():
        if isinstance(side, Conversation) and not side.plain and "\\u" in encoded.text:
            yield from _escaped_arguments(row, side, encoded.text)


def _is_rendered(batch: Batch) -> bool:
    """Tell whether a template shows what becomes of the arguments. Some parse them first."""
    model = batch.context.model
    return bool(model and model.templates and not model.hosted)


def _escaped_arguments(row: Row, side: Conversation, rendered: str | None) -> Iterator[Violation]:
    for at in () if side.plain else side.answer_turns():
        for call in side.messages[at].get("tool_calls") or ():
            arguments = unwrap_tool(call).get("arguments")
            if (
                not isinstance(arguments, str)
                or "\\u" not in arguments
                or arguments not in (rendered or arguments)
            ):
                continue
            if parse_embedded(arguments) is not None and (
                changes := _unescapings(arguments, 0, len(arguments))
            ):
                stored = _stored_at(row, side.origin(at).turn, arguments)
                violation = _escaped(row, stored or side.origin(at).turn, arguments, changes)
                violation.edits = violation.edits if stored else ()
                yield violation


def _stored_at(row: Row, turn: FieldPath, arguments: str) -> FieldPath | None:
    """Find the string in the row itself. A format that wraps it in more JSON text has no such place."""
    with suppress(LookupError, TypeError):
        return next(
            ((*turn, *path) for path, text in strings_in(value_at(row.record, turn)) if text == arguments),
            None,
        )
    return None


def _unescapings(text: str, start: int, end: int) -> list[tuple[int, int, str]]:
    """List the runs of escapes that stand for printable characters which JSON needs no escape for."""
    runs = (each for each in _ESCAPES.finditer(text, start, end) if len(each[0]) > 2)
    meant = ((*each.span(), json.loads(f'"{each[0]}"')) for each in runs)
    # Go and Java escape <, > and & as well. Written out, those could form a control token.
    return [each for each in meant if each[2].isprintable() and not re.search(r"[\0-\x7f｜]", each[2])]


def _escaped(row: Row, path: FieldPath, text: str, changes: list[tuple[int, int, str]]) -> Violation:
    start, end, meant = changes[0]
    edits = [Splice(path, *change) for change in changes]
    return Violation(f"{quoted(meant)} is written as escapes", row, path, excerpt_at(text, start, end), edits)
