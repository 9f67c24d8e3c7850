"""Render a conversation, and say where its answers are."""

import datetime
import re
from bisect import bisect_right
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any

from msgspec import Struct

from tokcheck.core.example import Conversation, Message
from tokcheck.core.row import Span
from tokcheck.model.limits import MAX_TEXT_BYTES
from tokcheck.model.templates.renderer import Rendered
from tokcheck.model.templates.spans import Marked, SpansUnknownError, closing_mark, find_spans, opening_mark
from tokcheck.model.templates.template import BLOCK_MARKS, RenderError, Template, normalize
from tokcheck.model.templates.turn_markers import Render, TurnMarkers, learn_markers

_SLOT = re.compile(r"Slot(\d+)Tols")
# transformers takes these for itself and changes the ids. One would have a row's own template run.
_CALL_OPTIONS = (
    "chat_template",
    "continue_final_message",
    "sanitize_control_tokens",
    "truncation",
    "padding",
)


class _Layout(Struct):
    """How a template lays out one sequence of roles: its own text, and where content goes."""

    # literals[0], the content of message slots[0], literals[1], and so on.
    literals: list[str]
    slots: list[int]
    # Each span's two ends, as (index of a literal, offset in it).
    spans: list[tuple[tuple[int, int], tuple[int, int]]]
    prefills: bool
    has_every_turn: bool
    # Filling it in gives the template's own text, whatever the content.
    is_exact: bool = False

    def spans_at(self, starts: list[int]) -> list[Span]:
        """`starts` are those of the literals."""
        return [(starts[first] + start, starts[last] + end) for (first, start), (last, end) in self.spans]


class JinjaRenderer:
    """One template. Jinja is spared only where it is proved that a layout gives the same text."""

    def __init__(self, source: str, special_tokens: Mapping[str, str], now: datetime.datetime) -> None:
        self._template = Template(source, special_tokens, now)
        self._layout = lru_cache(maxsize=1024)(self._build_layout)

    @cached_property
    def markers(self) -> TurnMarkers | None:
        return learn_markers(self._renderer({}))

    def render(self, conversation: Conversation) -> str:
        """Raises RenderError."""
        text = self._template.render(_messages(conversation), _variables(conversation))
        if not text:
            raise RenderError("the template writes nothing")
        return text

    def render_with_spans(self, conversation: Conversation) -> Rendered:
        """Raises RenderError."""
        if laid_out := self.lay_out(conversation):
            return laid_out
        text = self.render(conversation)
        try:
            return Rendered(text, *self.answer_spans(conversation, text))
        except SpansUnknownError as error:
            return Rendered(text, [], False, str(error))

    def lay_out(self, conversation: Conversation) -> Rendered | None:
        """The text, and what `spans_from_layout` gives, without rendering. None where that is not safe."""
        layout = self._layout_for(conversation)
        if layout is None or not layout.is_exact:
            return None
        pieces = [""] * (2 * len(layout.literals) - 1)
        pieces[0::2] = layout.literals
        pieces[1::2] = [conversation.messages[slot]["content"] for slot in layout.slots]
        ends = list(accumulate(map(len, pieces), initial=0))
        if ends[-1] > MAX_TEXT_BYTES // 4:  # It may be over the limit, which rendering enforces.
            return None
        return Rendered("".join(pieces), layout.spans_at(ends[::2]), layout.has_every_turn)

    def _layout_for(self, conversation: Conversation) -> _Layout | None:
        if not conversation.plain or conversation.tools or conversation.template_kwargs:
            return None
        layout = None if conversation.misspells_role else self._layout(conversation.roles)
        # An answer may begin with what the generation prompt pre-fills.
        if (
            layout
            and layout.prefills
            and any(each["content"].lstrip().startswith("<") for each in conversation.messages)
        ):
            return None
        return layout

    def answer_spans(self, conversation: Conversation, text: str) -> tuple[list[Span], bool]:
        """Ranges of `text`, normally one for each assistant turn, and whether it surely holds every turn.

        Raises SpansUnknownError.
        """
        return self.spans_from_layout(conversation, text) or (self.search(conversation, text), False)

    def search(self, conversation: Conversation, text: str) -> list[Span]:
        """`answer_spans` with no short cut."""
        messages, variables = _messages(conversation), _variables(conversation)
        if self._template.has_generation_blocks:
            blocks = self._generation_blocks(messages, variables, text)
            return blocks if len(blocks) == conversation.roles.count("assistant") else _joined(blocks)
        if self.markers is None:
            raise SpansUnknownError("the template loses or refuses an ordinary conversation")
        is_answer = [role == "assistant" for role in conversation.roles]
        return find_spans(self._renderer(variables), self.markers, messages, is_answer, text)

    def _renderer(self, variables: Mapping[str, Any]) -> Render:
        def render(messages: list[Message], prompt: bool) -> str:
            return self._template.render(
                messages, {**variables, "add_generation_prompt": True} if prompt else variables
            )

        return render

    def _generation_blocks(self, messages: list[Message], variables: dict[str, Any], text: str) -> list[Span]:
        marks = opening_mark(0), closing_mark(0)
        try:
            marked = Marked(self._template.render(messages, {**variables, BLOCK_MARKS: marks}))
        except RenderError as error:
            raise SpansUnknownError(
                f"the template refuses marks in its generation blocks ({error})"
            ) from None
        if marked.plain() != text or tuple(match[0] for match in marked.matches) != marks * (
            len(marked.matches) // 2
        ):
            raise SpansUnknownError("the template nests or rewrites its generation blocks")
        ends = [marked.plain_position(start) for start in marked.starts]
        return [(start, end) for start, end in zip(ends[::2], ends[1::2], strict=True) if start < end]

    def spans_from_layout(self, conversation: Conversation, text: str) -> tuple[list[Span], bool] | None:
        """The spans, and whether every turn is there. None unless the text is a layout, filled in."""
        layout = self._layout_for(conversation)
        if layout is None:
            return None
        contents = [conversation.messages[slot]["content"] for slot in layout.slots]
        starts = _literal_starts(layout.literals, contents, text)
        if starts is None:  # The template may trim.
            starts = _literal_starts(layout.literals, [content.strip() for content in contents], text)
        if starts is None:
            return None
        return layout.spans_at(starts), layout.has_every_turn

    def _build_layout(self, roles: tuple[str, ...]) -> _Layout | None:
        messages = [{"role": role, "content": f"Slot{index}Tols"} for index, role in enumerate(roles)]
        probe = Conversation([], messages, roles, plain=True)
        try:
            text = self.render(probe)
            spans = self.search(probe, text)
        except (RenderError, SpansUnknownError):
            return None
        slots = list(_SLOT.finditer(text))
        starts = [0, *(slot.end() for slot in slots)]

        def locate(position: int) -> tuple[int, int]:
            literal = bisect_right(starts, position) - 1
            return literal, position - starts[literal]

        layout = _Layout(
            literals=_SLOT.split(text)[::2],
            slots=[int(slot[1]) for slot in slots],
            spans=[(locate(start), locate(end)) for start, end in spans],
            prefills=bool(self.markers and self.markers.prefills),
            has_every_turn=len({slot[1] for slot in slots}) == len(roles),
        )
        # A layout that wrote the turns over and over would get round the limit on a template's text.
        if self._template.only_copies_content and len(slots) <= 2 * len(roles):
            # The proof leaves one way open: a whole message that is printed, with its content escaped.
            awkward = [{"role": role, "content": f" {index}'\"\\\né "} for index, role in enumerate(roles)]
            contents = [awkward[slot]["content"] for slot in layout.slots]
            with suppress(RenderError):
                text = self._template.render(awkward, {})
                layout.is_exact = _literal_starts(layout.literals, contents, text) is not None
        return layout


def _joined(blocks: list[Span]) -> list[Span]:
    """Some templates write one turn as several blocks that touch."""
    joined: list[Span] = []
    for start, end in blocks:
        joined.append((joined.pop()[0] if joined and joined[-1][1] == start else start, end))
    return joined


def _literal_starts(literals: list[str], contents: list[str], text: str) -> list[int] | None:
    starts, pieces = [0], [literals[0]]
    position = len(literals[0])
    for index, content in enumerate(contents, 1):
        position += len(content)
        starts.append(position)
        position += len(literals[index])
        pieces += (content, literals[index])
    return starts if "".join(pieces) == text else None


def _messages(conversation: Conversation) -> list[Message]:
    return conversation.messages if conversation.plain else normalize(conversation.messages)


def _variables(conversation: Conversation) -> dict[str, Any]:
    kwargs = conversation.template_kwargs
    if kwargs and (option := next(filter(kwargs.get, _CALL_OPTIONS), None)):
        raise RenderError(f'chat_template_kwargs sets "{option}", which tokcheck does not follow')
    return {"tools": conversation.tools, **(kwargs or {})}
