"""The typed examples that every input shape becomes."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tokcheck.core.paths import FieldPath

Message = dict[str, Any]

ROLES = ("system", "developer", "user", "assistant", "tool")
# The roles of a Field that instruct the model, and those that it learns to write.
SYSTEM_ROLES = ("system", "developer")
ANSWER_ROLES = ("assistant", "completion")
# Where the providers keep a call's arguments.
ARGUMENT_KEYS = ("arguments", "args", "input", "parameters")
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
# The keys of a message that bear on training. Others, such as ids and timestamps, only travel along.
MESSAGE_KEYS = (
    "role",
    "content",
    "name",
    "tool_calls",
    "function_call",
    "weight",
    "trainable",
    *REASONING_KEYS,
)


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
    # Whether its exchange is about its own typography. The first rule that needs it sets it.
    is_lesson: bool | None = None


class Origin(Struct, frozen=True, gc=False):
    """Where a message is in its source row, so that findings and fixes speak of the file as it is."""

    turn: FieldPath
    content: FieldPath
    # The same as `turn` where the shape implies the role.
    role: FieldPath


class Document(Struct, gc=False):
    fields: list[Field]
    text: str


class Completion(Struct, gc=False):
    fields: list[Field]
    prompt: str
    completion: str
    # KTO's verdict on the answer.
    desirable: bool | None = None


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
    # None when the messages are the row's "messages", one for one.
    origins: list[Origin] | None = None
    # Where the row sets a prompt apart from its answer: the turns of the prompt, which carry no loss.
    prompt_turns: int | None = None
    desirable: bool | None = None

    @property
    def path(self) -> FieldPath:
        """The column that holds the last turn."""
        return self.origins[-1].turn[:1] if self.origins else ("messages",)

    def origin(self, index: int) -> Origin:
        if self.origins:
            return self.origins[index]
        return Origin(("messages", index), ("messages", index, "content"), ("messages", index, "role"))

    def answer_turns(self, only_last: bool = False) -> list[int]:
        """The assistant's turns that may carry loss."""
        turns = [
            index
            for index in range(self.prompt_turns or 0, len(self.roles))
            if self.roles[index] == "assistant" and not is_weighted_out(self.messages[index])
        ]
        return turns[-1:] if only_last else turns

    def media_parts(self) -> Iterator[dict[str, Any]]:
        for message in self.messages:
            if isinstance(message.get("content"), list):
                yield from (part for part in message["content"] if not is_text_part(part))


class Preference(Struct, gc=False):
    """The prompt with each of two answers."""

    # Those of a shared prompt stand here once.
    fields: list[Field]
    chosen: Completion | Conversation
    rejected: Completion | Conversation
    # The prompt is whatever the two answers begin with, so a change to one of them could move it.
    implicit: bool = False


class Tokenized(Struct, gc=False):
    fields: list[Field]
    ids: list[int]
    # The stored columns that run beside the ids, by their usual names.
    aligned: dict[str, list[int]]
    # Those of them that decide the loss. With none, every token carries loss.
    loss_from: tuple[str, ...] = ()
    # What the row's other columns say that the ids were made from.
    originals: tuple[Document | Completion | Conversation, ...] = ()
    # The row's own name for the column of ids.
    key: str = "input_ids"


Side = Document | Completion | Conversation | Tokenized
Example = Side | Preference


def sides(example: Example) -> tuple[Side, ...]:
    """The sequences that the model sees of an example."""
    return (example.chosen, example.rejected) if isinstance(example, Preference) else (example,)


def path_of(example: Document | Completion, role: str) -> FieldPath:
    """Where the last text of this role came from."""
    return next((field.path for field in reversed(example.fields) if field.role == role), ())


def is_message_extra(path: FieldPath) -> bool:
    """Whether the path lies in a key of a message that only travels along."""
    return len(path) > 2 and path[0] == "messages" and path[2] not in MESSAGE_KEYS


def is_text_part(part: dict[str, Any]) -> bool:
    return (part.get("type") or "text") in ("text", "input_text", "output_text")


def unwrap_tool(call: dict[str, Any]) -> dict[str, Any]:
    """A tool call or definition, with or without its {"type": "function"} wrapper."""
    inner = call.get("function")
    return inner if isinstance(inner, dict) else call


def calls_tool(message: Message) -> bool:
    return bool(message.get("tool_calls") or message.get("function_call"))


def is_weighted_out(message: Message) -> bool:
    """By OpenAI's key, or by Tinker's."""
    return bool(message.get("weight") == 0) or message.get("trainable") is False
