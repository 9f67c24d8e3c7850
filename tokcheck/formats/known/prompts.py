"""These rows hold a prompt for reinforcement learning, and whatever its reward function reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from msgspec import structs

from tokcheck.core.example import ChatPrompt, Conversation, Example, TextPrompt, content_texts
from tokcheck.core.paths import FieldPath
from tokcheck.core.patterns import regex
from tokcheck.core.row import Cause, RowError
from tokcheck.formats.errors import FormatError
from tokcheck.formats.known.instructions import request
from tokcheck.formats.mapping import ColumnPattern
from tokcheck.formats.reading import Reading, cell, is_about_the_row, is_blank
from tokcheck.formats.row_format import Passage, View
from tokcheck.formats.turns import Chat, system_prompt
from tokcheck.io.embedded import as_text

FINAL_ANSWER = regex(r"#### *(\S.*)|\\boxed\{(.*)\}")
# Where `prepare` puts the answer that it takes off the end of a conversation.
TAKEN_ANSWER = "solution"
_WRITE_ONE = "Write the prompt, or remove the row."


class Prompted(Example):
    """A prompt has no answer. The model writes some, and a reward function judges them."""

    prompt: ChatPrompt | TextPrompt
    # Empty in a file that has no references.
    reference_path: FieldPath = ()
    reference: Any = None
    # The reference at full length, which a completion should have room for.
    solution_path: FieldPath = ()
    solution: str = ""
    # With no reference, all that the reward function may tell this row from another by.
    others: Any = None
    # The reference was the last turn of the conversation.
    is_taken: bool = False

    form = "prompts"
    awaits_answer = True

    @property
    def sides(self) -> tuple[Example, ...]:
        return (self.prompt,)

    def map_sides(self, change: Callable[[Any], Any]) -> Self:
        return structs.replace(self, prompt=change(self.prompt))

    @property
    def lacks_reference(self) -> bool:
        return bool(self.reference_path) and (is_blank(self.reference) or self.reference in ([], {}))

    def content(self) -> object:
        return self.prompt.content(), self.reference, self.others

    def exchange(self) -> tuple[object, object] | None:
        if not self.reference_path or self.lacks_reference:
            return None
        # Two solutions may take different ways to one answer.
        text = as_text(self.reference)
        finals = FINAL_ANSWER.findall(text[-2000:])
        return self.prompt.content(), "".join(finals[-1] if finals else text).strip()

    def notes(self) -> list[tuple[str, str]]:
        return [("Reference", as_text(self.reference))] if self.reference_path else []


@dataclass(frozen=True)
class PromptColumns(Reading):
    prompt: ColumnPattern
    has_turns: bool
    # The prompt becomes a conversation, if it is not one.
    is_chat: bool
    # The key of each other part of the prompt, such as "system".
    parts: tuple[tuple[str, str], ...] = ()
    reference: ColumnPattern | None = None
    solution: ColumnPattern | None = None
    # The conversations end with an answer, which is the reference unless a column has one.
    takes_answer: bool = False
    # Where a row of the output has its reference.
    reference_path: FieldPath = ()

    task = "rl"

    @property
    def name(self) -> str:
        return "conversational prompts" if self.is_chat else "string prompts"

    @property
    def patterns(self) -> Sequence[ColumnPattern]:
        beside = (ColumnPattern.of(key) for _, key in self.parts)
        return self.prompt, *beside, *filter(None, [self.reference])

    def build(self, view: View) -> Prompted:
        view.keys = {part: key for part, key in self.parts if view.record.get(key) is not None}
        view.converted = self.prompt.columns != ("prompt",) or not self.prompt.is_bare
        turns = self.prompt.turns(view)
        if (found := cell(view, self.prompt))[1] == []:
            raise FormatError(
                RowError(Cause.WRONG_TYPE, "The prompt has no turns", found[0], hint=_WRITE_ONE)
            )
        if bool(turns) != self.has_turns and not is_blank(found[1]):
            own, others = ("a conversation", "strings") if turns else ("a string", "conversations")
            view.errors.append(
                RowError(Cause.OTHER_SHAPE, f"The prompt is {own}, but the other prompts are {others}")
            )
        example = self._from_turns(view, *turns) if turns else self._from_text(view)
        # A reward function may read any column, so only those that the prompt replaces are left out.
        is_replaced = self.prompt.is_bare and (turns or self.prompt.columns == ("prompt",))
        own_key = self.prompt.roots(view.record) if is_replaced and len(self.prompt.steps) == 1 else []
        view.keys = {key: key for key in (*own_key, view.keys.get("system")) if key}
        if self.reference:
            example.reference_path, example.reference = cell(view, self.reference)
            if example.is_taken:  # The conversation travels along, since nothing else keeps its answer.
                example.is_taken = False
                view.keys = {key: key for key in view.keys if key not in own_key}
        if column := self.solution or self.reference:
            path, solution = cell(view, column)
            example.solution_path, example.solution = path, solution if isinstance(solution, str) else ""
        if not example.reference_path:
            beside = view.record.keys() - self.prompt.roots(view.record)
            example.others = {key: view.record[key] for key in beside if not is_about_the_row(key)}
        return example

    def _from_turns(self, view: View, turns: Any, path: FieldPath) -> Prompted:
        view.keys["turns"] = str(path[0])
        chat = Chat(view)
        has_answer = self.takes_answer and isinstance(turns, list) and len(turns) > 1
        chat.add_turns(turns, path)
        whole = chat.finish()
        if not (has_answer and whole.roles[-1] == "assistant"):
            example = _prompted(whole)
            example.reference_path = path if self.takes_answer else ()
            return example
        answer, place = "".join(content_texts(whole.messages[-1])), whole.origin(len(whole.roles) - 1)
        whole.fields = [each for each in whole.fields if each.path[: len(place.turn)] != place.turn]
        whole.messages, whole.roles = whole.messages[:-1], whole.roles[:-1]
        whole.origins, view.converted = whole.origins and whole.origins[:-1], True
        prompt = _prompted(whole).prompt
        return Prompted(prompt.fields, prompt, place.content, answer, place.content, answer, is_taken=True)

    def _from_text(self, view: View) -> Prompted:
        if view.keys.keys() - {"system"}:
            path, _ = self.prompt.locate(view, self.prompt.columns[0])
            view.keys["prompt"], view.converted = str(path[0]), True
            passage = request(view)
        else:
            passage = self.prompt.passage(view)
        if self.is_chat:
            chat = Chat(view)
            chat.add_text("user", passage)
            return _prompted(chat.finish())
        if system := system_prompt(view):
            passage, view.converted = Passage.joined([system, passage]), True
        fields = passage.fields_as("prompt")
        for field in fields[-1:]:
            field.joined_end = True  # The completion goes on from the very last character.
        return Prompted(fields, TextPrompt(fields, passage.text, ""))


def _prompted(turns: Conversation) -> Prompted:
    prompt = ChatPrompt(*structs.astuple(turns))
    prompt.prompt_turns = len(prompt.messages)
    return Prompted(prompt.fields, prompt)
