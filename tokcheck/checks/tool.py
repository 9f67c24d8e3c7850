"""The tool/* rules check tool definitions, calls and results."""

import re
from collections.abc import Iterator
from typing import Any

from tokcheck.analysis.schemas import argument_error, schema_error
from tokcheck.batch.rows import Batch
from tokcheck.checks.support.samples import chat, rows
from tokcheck.checks.support.stages import examples
from tokcheck.core.errors import did_you_mean
from tokcheck.core.example import SYSTEM_ROLES, Conversation, unwrap_tool
from tokcheck.core.finding import excerpt_at
from tokcheck.core.paths import FieldPath
from tokcheck.core.patterns import regex
from tokcheck.core.row import Row
from tokcheck.core.rule import Sample, Violation
from tokcheck.core.wording import json_type, quoted
from tokcheck.io.embedded import parse_embedded

_SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]}
# Some formats write the call into the answer's text.
_CALL_IN_TEXT = regex(
    r'(?i)<\|?(?:tool|function|python)|\[TOOL_CALL|"name"\s*:|^Action\b|```|\w\(.*\)', re.MULTILINE
)


def _sample(name: str = "tide", arguments: Any = None, schema: Any = _SCHEMA, answers: str = "a") -> Sample:
    call = {"id": "a", "function": {"name": name, "arguments": arguments or {"port": "Brest"}}}
    result = {"role": "tool", "tool_call_id": answers, "content": "06:00"}
    turns = "user: Tide?", {"role": "assistant", "tool_calls": [call]}, result, "assistant: At six."
    return rows(chat(*turns, tools=[{"name": "tide", "parameters": schema}]))


def _calls(batch: Batch) -> Iterator[tuple[Row, Conversation, FieldPath, dict[str, Any]]]:
    """Yield each tool call, with its row, its conversation and the path of its turn."""
    for row, conversation in batch.unusual_conversations:
        for index, message in enumerate(conversation.messages):
            for call in message.get("tool_calls") or ():
                yield row, conversation, conversation.origin(index).turn, unwrap_tool(call)


def _arguments(function: dict[str, Any]) -> Any:
    """Give a call's arguments, parsed if they are a JSON string. A call with none has an empty object."""
    arguments = function.get("arguments")
    if arguments is None or arguments == "":
        return {}
    return parse_embedded(arguments, fallback=arguments) if isinstance(arguments, str) else arguments


def _declared(conversation: Conversation) -> dict[str, dict[str, Any]]:
    functions = map(unwrap_tool, conversation.tools or ())
    return {each["name"]: each for each in functions if isinstance(each.get("name"), str)}


@examples.rule(
    "tool/invalid-definition",
    "error",
    hint='Give each tool a "name", and its "parameters" as a JSON Schema.',
    failing=_sample(schema={"type": "object", "properties": {"port": {"type": "str"}}}),
    passing=_sample(),
    once="if every row",
)
def invalid_definition(batch: Batch) -> Iterator[Violation]:
    """A tool has no name, or its parameters are not a JSON Schema.

    Templates print the definition as it is, so the model learns to read schemas that no server will
    send. Python's type names, such as "str" and "dict", are the usual cause.
    """
    for row, conversation in batch.conversations:
        for index, tool in enumerate(conversation.tools or ()):
            function = unwrap_tool(tool)
            name = function.get("name")
            if tool.get("type", "function") != "function" and function is tool and name is None:
                continue  # A provider's own tool, such as {"type": "code_interpreter"}.
            if not isinstance(name, str) or not name.strip():
                yield Violation(f"Tool {index + 1} has no name", row, conversation.fields[-1].path)
                break
            if error := schema_error(function.get("parameters")):
                message = f"The parameters of {quoted(name)} are not a JSON Schema: {error}"
                yield Violation(message, row, conversation.fields[-1].path)
                break


@examples.rule(
    "tool/invalid-arguments",
    "error",
    hint="Give the call a name, and write its arguments as a JSON object, or as a string that contains one.",
    failing=_sample(arguments="{'port': 'Brest'}"),
    passing=_sample(arguments='{"port": "Brest"}'),
)
def invalid_arguments(batch: Batch) -> Iterator[Violation]:
    """A call's arguments are not a JSON object, or the call has no name.

    The model learns to write calls that no server can parse.
    """
    for row, _, path, function in _calls(batch):
        name, arguments = function.get("name"), _arguments(function)
        if not isinstance(name, str) or not name:
            yield Violation("A call has no name", row, path)
        elif isinstance(arguments, str):
            message = f"The arguments of {quoted(name)} do not parse as a JSON object"
            yield Violation(message, row, path, excerpt_at(arguments, 0, len(arguments)))
        elif not isinstance(arguments, dict):
            yield Violation(f"The arguments of {quoted(name)} are {json_type(arguments)}", row, path)


@examples.rule(
    "tool/undeclared",
    "error",
    hint="Add the tool to the row's \"tools\", or correct the call's name.",
    failing=_sample(name="tides"),
    passing=_sample(),
    once="if every row",
    follows=("tool/invalid-definition",),
)
def undeclared(batch: Batch) -> Iterator[Violation]:
    """A row calls a tool that it does not declare.

    The model learns to invent functions. A row that declares no tools at all is not reported, because its
    system prompt may describe them. The exception is a row that defines its tools in a column that no
    trainer reads.
    """
    for row, conversation, path, function in _calls(batch):
        name, declared = function.get("name"), _declared(conversation)
        if declared and isinstance(name, str) and name and name not in declared:
            message = f"{quoted(name)} is not among the row's tools.{did_you_mean(name[:80], declared)}"
            yield Violation(message.removesuffix("."), row, path)
        elif not declared and (column := _defining_column(row, conversation, name)):
            message = f"{quoted(str(name))} is defined in {quoted(column)}, which never reaches the prompt"
            yield Violation(message, row, path, hint='Rename that column to "tools".')


def _defining_column(row: Row, conversation: Conversation, name: object) -> str | None:
    """Find an unused column that has this tool's schema, unless the prompt names the tool itself."""
    if any(str(name) in each.text for each in conversation.fields if each.role in (*SYSTEM_ROLES, "user")):
        return None
    for key, value in (row.record or {}).items():
        value = parse_embedded(value) if isinstance(value, str) and value.startswith("[") else value
        tools = (
            [unwrap_tool(each) for each in value if isinstance(each, dict)] if isinstance(value, list) else []
        )
        if any(
            each.get("name") == name and ("description" in each or "input_schema" in each) for each in tools
        ):
            return key
    return None


@examples.rule(
    "tool/schema-violation",
    "error",
    hint="Correct the arguments, or the schema.",
    failing=_sample(arguments={"port": 29200}),
    passing=_sample(arguments={"port": "29200"}),
)
def schema_violation(batch: Batch) -> Iterator[Violation]:
    """A call's arguments do not match the tool's schema.

    The model learns that required arguments, types and lists of allowed values can be disregarded.
    """
    for row, conversation, path, function in _calls(batch):
        name, arguments = function.get("name"), _arguments(function)
        tool = _declared(conversation).get(name) if isinstance(name, str) else None
        if tool and (error := argument_error(tool.get("parameters"), arguments)):
            yield Violation(f"In the call of {quoted(str(name))}, {error}", row, path)


@examples.rule(
    "tool/orphan-result",
    "error",
    hint="Restore the call before this result, or correct the result's tool_call_id.",
    failing=_sample(answers="b"),
    passing=_sample(),
)
def orphan_result(batch: Batch) -> Iterator[Violation]:
    """A tool result has no matching call.

    The model learns that results arrive without being asked for, and some templates raise an error. A call
    that is written in the text of the previous answer counts as a call.
    """
    for roles, pairs in batch.by_roles.items():
        for row, conversation in pairs if "tool" in roles else ():
            if orphan := _first_orphan(conversation):
                yield Violation(orphan[1], row, conversation.origin(orphan[0]).turn)


def _first_orphan(conversation: Conversation) -> tuple[int, str] | None:
    """Give the turn of the first result that answers no call, and what is wrong with it."""
    waiting: list[Any] = []
    called_in_text = False
    for index, (role, message) in enumerate(zip(conversation.roles, conversation.messages, strict=True)):
        if role == "assistant":
            calls = message.get("tool_calls") or ()
            waiting += (call.get("id") for call in calls)
            called_in_text = not calls and bool(_CALL_IN_TEXT.search(str(message.get("content"))[-4000:]))
        elif role == "tool" and not called_in_text:
            if not waiting:
                return index, "No unanswered call comes before this result"
            answered = message.get("tool_call_id")
            if answered and all(waiting) and answered not in waiting:
                return index, f"No unanswered call has the id {quoted(str(answered))}"
            waiting.remove(answered if answered in waiting else waiting[0])
        elif role == "user":
            called_in_text = False
            waiting = list(filter(None, waiting))  # By its id, a result may come late.
    return None
