"""A row format turns each record into an example. A task may declare further kinds of its own."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from tokcheck.core.paths import FieldPath

Message = dict[str, Any]
Record = dict[str, Any]
Kind = TypeVar("Kind", bound="Example")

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
    """A field is one piece of text that reaches the model."""

    path: FieldPath
    # A chat role; "text", "prompt" or "completion"; "words" for a list of them; or "data" for tool
    # calls and schemas. No fix touches the last two.
    role: str
    text: str
    # Whitespace at a joined end separates this text from its neighbour, so it has meaning.
    joined_start: bool = False
    joined_end: bool = False


class Origin(Struct, frozen=True, gc=False):
    """An origin places a message in its source row, so that findings and fixes speak of the file."""

    turn: FieldPath
    content: FieldPath
    # The same as `turn` where the row format implies the role.
    role: FieldPath


class Image(Struct, gc=False):
    """This is an image that a row refers to. Opening it gives it a size, and a file its absolute path."""

    path: FieldPath
    # A file's path, an address, or a data URL that holds the bytes.
    source: str
    size: tuple[int, int] | None = None


class Example(Struct, gc=False):
    """An example is what one row trains on. These defaults suit any kind, which overrides what it must."""

    fields: list[Field]

    # What a service's list of `shapes` calls rows of this kind.
    form: ClassVar[str] = ""
    # A chat template renders it.
    is_chat: ClassVar[bool] = False
    # It says how good its answers are. Trainers of such rows tokenize the text themselves.
    judges_answers: ClassVar[bool] = False
    # It has no answer, since the model is to write one, as in reinforcement learning.
    awaits_answer: ClassVar[bool] = False

    @property
    def sides(self) -> tuple["Example", ...]:
        """Give an example for each sequence that the model sees."""
        return (self,)

    def map_sides(self, change: Callable[[Any], Any]) -> Self:
        """Give a copy in which `change` has replaced each side."""
        changed: Self = change(self)
        return changed

    def find(self, kind: type[Kind]) -> list[Kind]:
        """List the parts of this kind, for code that is about that kind alone: itself, or its sides."""
        return [self] if isinstance(self, kind) else [side for side in self.sides if isinstance(side, kind)]

    def content(self) -> object:
        """Give all that bears on training, as plain values. Copies of a row have equal content."""
        return [(field.role, field.text) for field in self.fields]

    def exchange(self) -> tuple[object, object] | None:
        """Divide the content before its last answer, or give None if answers to one prompt may differ."""
        return None

    def texts(self, is_joined: bool = True) -> Iterator[tuple[str, str]]:
        """Yield each text with its role. `is_joined` says that prompt and answer share a sequence."""
        return ((field.role, field.text) for field in self.fields)

    def requests(self) -> list[str]:
        """List what the user says. Outside a conversation it may be in some template's markup."""
        return ["".join(field.text for field in self.fields if field.role not in ANSWER_ROLES)]

    def last_path(self, role: str) -> FieldPath:
        """Say where the last text of this role came from."""
        return next((field.path for field in reversed(self.fields) if field.role == role), ())

    def cut_path(self, answers_cut: int, cuts_input: bool) -> FieldPath:
        """Say which field a cut at the limit reaches first."""
        return self.last_path("text")

    def notes(self) -> list[tuple[str, str]]:
        """List, with a title each, what is trained on and is not among the tokens, such as a label."""
        return []

    @property
    def stored_ids(self) -> list[int] | None:
        """Give the ids of a row that is tokenized already."""
        return None


class Document(Example):
    text: str

    form = "text"

    def content(self) -> object:
        return self.text

    def texts(self, is_joined: bool = True) -> Iterator[tuple[str, str]]:
        yield "text", self.text

    def requests(self) -> list[str]:
        return [self.text]


class Completion(Example):
    prompt: str
    completion: str

    form = "completion"

    def content(self) -> object:
        return self.prompt, self.completion

    def exchange(self) -> tuple[object, object] | None:
        return (self.prompt, self.completion) if self.prompt.strip() else None

    def texts(self, is_joined: bool = True) -> Iterator[tuple[str, str]]:
        # A space that ends the prompt is part of the completion's first token.
        prompt = self.prompt.rstrip(" ") if is_joined else self.prompt
        yield "prompt", prompt
        yield "completion", self.prompt[len(prompt) :] + self.completion

    def requests(self) -> list[str]:
        return ["".join(field.text for field in self.fields if field.role == "prompt") or self.prompt]

    def cut_path(self, answers_cut: int, cuts_input: bool) -> FieldPath:
        return self.last_path("prompt" if cuts_input else "completion")


class Conversation(Example):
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
    # For a model that reads them: one for each image part, in order.
    images: list[Image] | None = None

    form = "messages"
    is_chat = True

    @property
    def path(self) -> FieldPath:
        """Name the column that holds the last turn."""
        return self.origins[-1].turn[:1] if self.origins else ("messages",)

    def origin(self, index: int) -> Origin:
        if self.origins:
            return self.origins[index]
        return Origin(("messages", index), ("messages", index, "content"), ("messages", index, "role"))

    def answer_turns(self, only_last: bool = False) -> list[int]:
        """List the assistant's turns that may carry loss."""
        turns = [
            index
            for index in range(self.prompt_turns or 0, len(self.roles))
            if self.roles[index] == "assistant" and not is_weighted_out(self.messages[index])
        ]
        return turns[-1:] if only_last else turns

    def opening(self, turns: int) -> Self:
        """Give a copy that has only the first turns, with their images and without any field."""
        images = self.images and self.images[: sum(map(_count_images, self.messages[:turns]))]
        return replace(
            self,
            fields=[],
            messages=self.messages[:turns],
            roles=self.roles[:turns],
            origins=self.origins and self.origins[:turns],
            images=images,
        )

    def prompt_for(self, turn: int) -> "ChatPrompt":
        """Give what a server is sent when the model is to write this turn."""
        return ChatPrompt(**asdict(self.opening(turn)))

    def turn_of_each_field(self) -> list[int | None]:
        """Give each field the index of its turn, or None if it lies outside the turns, as tools do."""
        turns = {self.origin(at).turn: at for at in range(len(self.roles))}
        turns |= {self.origin(at).content: at for at in range(len(self.roles))}
        stems = ([field.path[:depth] for depth in range(len(field.path), 0, -1)] for field in self.fields)
        return [next((turns[stem] for stem in own if stem in turns), None) for own in stems]

    def untrained_fields(self) -> list[Field]:
        """List the assistant's fields that carry no loss: those of the prompt, and those of weight 0."""
        trained = set(self.answer_turns())
        pairs = zip(self.fields, self.turn_of_each_field(), strict=True)
        return [
            field for field, at in pairs if field.role == "assistant" and at is not None and at not in trained
        ]

    def media_parts(self) -> Iterator[dict[str, Any]]:
        for message in self.messages:
            if isinstance(message.get("content"), list):
                yield from (part for part in message["content"] if not is_text_part(part))

    def content(self) -> tuple[object, object]:
        """Give all but the last turn, and that turn. Call ids and the order of keys do not count."""
        if self.plain:
            turns: list[object] = [message["content"] for message in self.messages]
        else:
            pairs = ((message.get("content") or "", _beside_content(message)) for message in self.messages)
            turns = [(content, rest) if rest else content for content, rest in pairs]
        return (self.roles, turns[:-1], self.tools, self.template_kwargs), turns[-1:]

    def exchange(self) -> tuple[object, object] | None:
        return self.content() if len(self.roles) > 1 else None

    def texts(self, is_joined: bool = True) -> Iterator[tuple[str, str]]:
        for role, message in zip(self.roles, self.messages, strict=True):
            texts = (*map(message.get, REASONING_KEYS), *content_texts(message))
            yield from ((role, text) for text in texts if text)

    def requests(self) -> list[str]:
        turns = zip(self.roles, self.messages, strict=True)
        return [str(message.get("content")) for role, message in turns if role == "user"]

    def cut_path(self, answers_cut: int, cuts_input: bool) -> FieldPath:
        answers = self.answer_turns()
        return self.origin(answers[-answers_cut]).content if 0 < answers_cut <= len(answers) else self.path


class TextPrompt(Completion):
    """This is a prompt whose completion is empty."""

    awaits_answer = True


class ChatPrompt(Conversation):
    """These turns are all prompt, and are rendered with the generation prompt after them."""

    awaits_answer = True


class Preference(Example):
    """A prompt has two answers, of which one is the better. `fields` has those of a shared prompt once."""

    chosen: Completion | Conversation
    rejected: Completion | Conversation
    # The prompt is whatever the two answers begin with, so a change to one of them could move it.
    implicit: bool = False

    form = "preference"
    judges_answers = True

    @property
    def sides(self) -> tuple[Example, ...]:
        return self.chosen, self.rejected

    def map_sides(self, change: Callable[[Any], Any]) -> Self:
        return replace(self, chosen=change(self.chosen), rejected=change(self.rejected))

    def content(self) -> object:
        return self.chosen.content(), self.rejected.content()


class Judged(Example):
    """A prompt has one answer, with KTO's verdict on it."""

    answer: Completion | Conversation
    is_desirable: bool

    form = "KTO"
    judges_answers = True

    @property
    def sides(self) -> tuple[Example, ...]:
        return (self.answer,)

    def map_sides(self, change: Callable[[Any], Any]) -> Self:
        return replace(self, answer=change(self.answer))

    def content(self) -> object:
        return self.answer.content(), self.is_desirable

    def notes(self) -> list[tuple[str, str]]:
        return [("Label", "desirable" if self.is_desirable else "undesirable")]


class Tokenized(Example):
    ids: list[int]
    # The stored columns that run beside the ids, by their usual names.
    aligned: dict[str, list[int]]
    # Those of them that decide the loss. With none, every token carries loss.
    loss_from: tuple[str, ...] = ()
    # What the row's other columns say that the ids were made from.
    originals: tuple[Example, ...] = ()
    # The row's own name for the column of ids.
    key: str = "input_ids"

    form = "ids"

    def content(self) -> object:
        return self.ids, [self.aligned[name] for name in self.loss_from]

    @property
    def stored_ids(self) -> list[int]:
        return self.ids


def _beside_content(message: Message) -> Message:
    rest = {key: message[key] for key in MESSAGE_KEYS[2:] if message.get(key) not in (None, [])}
    if rest.get("weight") == 1:
        del rest["weight"]
    if "tool_calls" in rest:
        rest["tool_calls"] = list(map(unwrap_tool, rest["tool_calls"]))
    return rest


def _count_images(message: Message) -> int:
    content = message.get("content")
    return sum(part.get("type") == "image" for part in content) if isinstance(content, list) else 0


def has_reasoning(message: Message) -> bool:
    """Tell whether a turn has reasoning that is not blank, under a key of its own or in think tags."""
    thoughts = (text.rpartition("</think>")[0].replace("<think>", "") for text in content_texts(message))
    return any(
        isinstance(each, str) and each.strip() for each in (*map(message.get, REASONING_KEYS), *thoughts)
    )


def content_texts(message: Message) -> list[str]:
    """List the texts of a message's content, which is a string or a list of parts."""
    content = message.get("content") or ""
    return [content] if isinstance(content, str) else [part["text"] for part in content if is_text_part(part)]


def as_parts(messages: list[Message]) -> list[Message]:
    """Give each turn's content as a list of parts, as a processor's template takes it."""
    return [
        {**each, "content": [{"type": "text", "text": text}]}
        if isinstance(text := each.get("content"), str)
        else each
        for each in messages
    ]


def is_message_extra(path: FieldPath) -> bool:
    """Tell whether the path lies in a key of a message that only travels along."""
    return len(path) > 2 and path[0] == "messages" and path[2] not in MESSAGE_KEYS


def is_text_part(part: dict[str, Any]) -> bool:
    return (part.get("type") or "text") in ("text", "input_text", "output_text")


def unwrap_tool(call: dict[str, Any]) -> dict[str, Any]:
    """Give a tool call or definition without its {"type": "function"} wrapper, if it has one."""
    inner = call.get("function")
    return inner if isinstance(inner, dict) else call


def calls_tool(message: Message) -> bool:
    return bool(message.get("tool_calls") or message.get("function_call"))


def is_weighted_out(message: Message) -> bool:
    """Tell whether a message is marked to carry no loss, by OpenAI's key or by Tinker's."""
    return bool(message.get("weight") == 0) or message.get("trainable") is False
