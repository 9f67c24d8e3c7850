"""The `messages` shape: turns, tools and template arguments."""

import ast
import json
import warnings
from functools import lru_cache
from typing import Any

import msgspec

from tokcheck.core.edit import Replace
from tokcheck.core.example import (
    REASONING_KEYS,
    ROLES,
    Conversation,
    Field,
    Message,
    calls_tool,
    is_text_part,
)
from tokcheck.core.finding import Excerpt
from tokcheck.core.paths import FieldPath
from tokcheck.core.row import Cause, Fault
from tokcheck.read.shape_errors import require_text, wrong_type
from tokcheck.read.strict_json import parse_strictly

_ALIASES = {
    "human": "user",
    "prompter": "user",
    "gpt": "assistant",
    "chatgpt": "assistant",
    "ai": "assistant",
    "bot": "assistant",
    "chatbot": "assistant",
    "model": "assistant",
    "function": "tool",
    "function_response": "tool",
    "observation": "tool",
    "ipython": "tool",
}
# Python's parser needs about a hundred times the memory of what it reads.
_MAX_LITERAL = 1 << 20


def build_conversation(record: dict[str, Any], faults: list[Fault]) -> Conversation:
    messages = record["messages"]
    if isinstance(messages, str):
        messages = record["messages"] = _unstringify(messages, faults)
    if not isinstance(messages, list):
        raise wrong_type(("messages",), messages, "a list of messages")

    fields: list[Field] = []
    roles = []
    shaped = messages
    misspelt = False
    for index, message in enumerate(messages):
        if type(message) is not dict:
            raise wrong_type(("messages", index), message, "a message object")
        role, content = message.get("role"), message.get("content")
        if role not in ROLES:
            role = _canonical_role(require_text(message, "role", ("messages", index)))
            misspelt = True
        roles.append(role)
        if type(content) is str and len(message) == 2:
            fields.append(Field(("messages", index, "content"), role, content))
        else:
            if shaped is messages:
                shaped = list(messages)
            shaped[index] = _shape_message(message, role, ("messages", index), fields)

    conversation = Conversation(fields, shaped, tuple(roles), shaped is messages, misspelt)
    if len(record) > 1:
        _add_template_arguments(conversation, record)
    if not messages:
        faults.append(Fault(Cause.NO_ANSWER, "The conversation has no turns", ("messages",)))
    return conversation


@lru_cache(maxsize=256)
def _canonical_role(role: str) -> str:
    name = role.strip().lower()
    return name if name in ROLES else _ALIASES.get(name, role)


def _shape_message(message: Message, role: str, path: FieldPath, fields: list[Field]) -> Message:
    for key in REASONING_KEYS:
        if message.get(key) is not None:
            fields.append(Field((*path, key), role, require_text(message, key, path)))

    content = message.get("content")
    if isinstance(content, list):
        if not content:
            fields.append(Field((*path, "content"), "data", ""))
        message = {**message, "content": _join_parts(content, role, (*path, "content"), fields)}
    elif content is not None or not calls_tool(message):
        fields.append(Field((*path, "content"), role, require_text(message, "content", path)))

    calls = message.get("tool_calls")
    _require_objects(calls, (*path, "tool_calls"))
    for key in ("tool_calls", "function_call"):
        if message.get(key):
            fields.append(Field((*path, key), "data", _as_json(message[key])))
    return message


def _join_parts(parts: list[Any], role: str, path: FieldPath, fields: list[Field]) -> str | list[Any]:
    """Text-only parts as one string. Parts that include media stay as they are."""
    texts = []
    for index, part in enumerate(parts):
        if not isinstance(part, dict) or not ("type" in part or "text" in part):
            raise wrong_type(path, parts, "text or a list of typed parts")
        if is_text_part(part):
            texts.append(require_text(part, "text", (*path, index)))
            fields.append(Field((*path, index, "text"), role, texts[-1], index > 0, index < len(parts) - 1))
    return "".join(texts) if len(texts) == len(parts) else parts


def _add_template_arguments(conversation: Conversation, record: dict[str, Any]) -> None:
    tools = record.get("tools")
    if isinstance(tools, str):
        # TRL takes tools as a JSON string too, which spares them Arrow's typing.
        tools = parse_embedded(tools, fallback=tools) if tools else None
    _require_objects(tools, ("tools",))
    if tools:
        conversation.tools = tools
        conversation.fields.append(Field(("tools",), "data", _as_json(tools)))

    kwargs = record.get("chat_template_kwargs")
    if kwargs is not None and not isinstance(kwargs, dict):
        raise wrong_type(("chat_template_kwargs",), kwargs, "an object")
    conversation.template_kwargs = kwargs or None


def _unstringify(text: str, faults: list[Fault]) -> Any:
    language, value = "JSON", parse_embedded(text)
    if value is None:
        language, value = "Python", _parse_python(text)
    if not value or not _is_list_of_objects(value):
        return text
    message = f"The messages are stored as a {language} string"
    edits = (Replace(("messages",), value),)
    faults.append(Fault(Cause.STRINGIFIED, message, ("messages",), Excerpt.of(text, 0, 1), edits))
    return value


def parse_embedded(text: str, fallback: Any = None) -> Any:
    """JSON held in a string, under the same limits as a row."""
    record, faults = parse_strictly(f'{{"value":{text}}}'.encode("utf-8", "surrogatepass"))
    return record["value"] if record and len(record) == 1 and not faults else fallback


def _parse_python(text: str) -> Any:
    if len(text) > _MAX_LITERAL:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return parse_embedded(json.dumps(ast.literal_eval(text.strip())))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _require_objects(value: Any, path: FieldPath) -> None:
    """A list of objects, or null."""
    if value is not None and not isinstance(value, list):
        raise wrong_type(path, value, "a list")
    for index, item in enumerate(value or ()):
        if not isinstance(item, dict):
            raise wrong_type((*path, index), item, "an object")


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _as_json(value: Any) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:  # A lone surrogate, which the parser has already noted.
        return json.dumps(value)
