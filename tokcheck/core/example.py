"""The typed examples that every input shape becomes."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tokcheck.core.paths import FieldPath

Message = dict[str, Any]

ROLES = ("system", "developer", "user", "assistant", "tool")
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
# The keys of a message that bear on training. Others, such as ids and timestamps, only travel along.
MESSAGE_KEYS = ("role", "content", "name", "tool_calls", "function_call", "weight", *REASONING_KEYS)


class Field(Struct, gc=False):
    """One piece of text that reaches the model."""

    path: FieldPath
    # A chat role; "text", "prompt" or "completion"; or "data" for tool calls and schemas.
    role: str
    text: str
    # Whitespace at a joined end separates this text from its neighbour, so it has meaning.
    joined_start: bool = False
    joined_end: bool = False
    # The text with all but its prose masked, or "" when it has none. The first rule that needs it sets it.
    prose: str | None = None


class Document(Struct, gc=False):
    fields: list[Field]
    text: str


class Completion(Struct, gc=False):
    fields: list[Field]
    prompt: str
    completion: str


class Conversation(Struct, gc=False):
    fields: list[Field]
    # As the template receives them: text-only parts are joined, and roles keep the row's spelling.
    messages: list[Message]
    # With aliases such as "gpt" resolved, so that one misspelling is not blamed by every rule.
    roles: tuple[str, ...]
    # Every message is just a role and a string. Most rows are, and they take short cuts.
    plain: bool
    # Some role is not written as one of ROLES.
    misspells_role: bool = False
    tools: list[dict[str, Any]] | None = None
    template_kwargs: dict[str, Any] | None = None

    def media_parts(self) -> Iterator[dict[str, Any]]:
        for message in self.messages:
            if isinstance(message.get("content"), list):
                yield from (part for part in message["content"] if not is_text_part(part))


Example = Document | Completion | Conversation


def is_message_extra(path: FieldPath) -> bool:
    """Whether the path lies in a key of a message that only travels along."""
    return len(path) > 2 and path[0] == "messages" and path[2] not in MESSAGE_KEYS


def is_text_part(part: dict[str, Any]) -> bool:
    return part.get("type", "text") in ("text", "input_text", "output_text")


def calls_tool(message: Message) -> bool:
    return bool(message.get("tool_calls") or message.get("function_call"))


def is_weighted_out(message: Message) -> bool:
    return bool(message.get("weight") == 0)
