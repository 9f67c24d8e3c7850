"""Render a conversation with a Jinja template, and find its loss spans.

Most rows share a few sequences of roles, so the text around their content is worked out once, as a layout.
Without layouts, rendering the benchmark takes 1.45 s in place of 0.09 s, which makes `lint` a third slower.
"""

import datetime
from bisect import bisect_right
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any

from msgspec import Struct

from tokcheck.core.example import Conversation, Message, as_parts
from tokcheck.core.patterns import regex
from tokcheck.core.row import Span
from tokcheck.model.limits import MAX_TEXT_BYTES
from tokcheck.model.loading.spec import MessageHabits
from tokcheck.model.templates.renderer import Rendered, RenderError, SpansUnknownError, TurnMarkers
from tokcheck.model.templates.spans import Marked, closing_mark, find_spans, opening_mark
from tokcheck.model.templates.template import BLOCK_MARKS, Template, normalize
from tokcheck.model.templates.turn_markers import Render, learn_markers

_NEWEST = MessageHabits()
_SLOT = regex(r"Slot(\d+)Tols")
# transformers takes these for itself and changes the ids. One would have a row's own template run.
_CALL_OPTIONS = (
    "chat_template",
    "continue_final_message",
    "sanitize_control_tokens",
    "truncation",
    "padding",
)


class Layout(Struct):
    """A layout is what a template makes of one sequence of roles: its own text, and where content goes."""

    # literals[0], the content of message slots[0], literals[1], and so on.
    literals: list[str]
    slots: list[int]
    # Each span's two ends, as (index of a literal, offset in it).
    spans: list[tuple[tuple[int, int], tuple[int, int]]]
    has_every_turn: bool
    # Filling it in is proved to give the template's own text, whatever the content.
    is_exact: bool = False

    def fill(self, messages: list[Message], trim: bool = False) -> Rendered:
        contents = [messages[slot]["content"] for slot in self.slots]
        pieces = [""] * (2 * len(self.literals) - 1)
        pieces[0::2], pieces[1::2] = self.literals, map(str.strip, contents) if trim else contents
        starts = list(accumulate(map(len, pieces), initial=0))[::2]
        spans = [(starts[first] + start, starts[last] + end) for (first, start), (last, end) in self.spans]
        return Rendered("".join(pieces), spans, self.has_every_turn)


class JinjaRenderer:
    """This renderer runs one Jinja template. Creating it raises InvalidTemplateError for a broken one."""

    def __init__(
        self,
        source: str,
        special_tokens: Mapping[str, str],
        now: datetime.datetime,
        takes_parts: bool = False,
        habits: MessageHabits = _NEWEST,
    ) -> None:
        """Compile a template. One that `takes_parts` is a processor's, which gets every turn as parts."""
        self._habits = habits
        self._template = Template(source, special_tokens, now)
        self._template.takes_parts = takes_parts and _reads_parts(self._template)
        self.has_generation_blocks = self._template.has_generation_blocks
        self._layout = lru_cache(maxsize=1024)(self._build_layout)

    @cached_property
    def markers(self) -> TurnMarkers | None:
        return learn_markers(self._renderer({}))

    def render(self, conversation: Conversation) -> str:
        text = self._template.render(_messages(conversation, self._habits), _variables(conversation))
        if not text:
            raise RenderError("the template writes nothing")
        return text

    def render_with_spans(self, conversation: Conversation) -> Rendered:
        layout = self.find_layout(conversation)
        if layout and layout.is_exact:
            filled = layout.fill(conversation.messages)
            if len(filled.text) <= MAX_TEXT_BYTES // 4:  # Or it may be over the limit, which Jinja enforces.
                return filled
        text = self.render(conversation)
        for trim in (False, True):
            if layout and (filled := layout.fill(conversation.messages, trim)).text == text:
                return filled
        try:
            return Rendered(text, self.search(conversation, text), False)
        except SpansUnknownError as error:
            return Rendered(text, [], False, str(error))

    def find_layout(self, conversation: Conversation) -> Layout | None:
        """Give the layout for a conversation's roles, unless more than its roles may decide its spans."""
        if not conversation.plain or conversation.tools or conversation.template_kwargs:
            return None
        layout = None if conversation.misspells_role else self._layout(conversation.roles, type(conversation))
        # An answer may begin with what the generation prompt pre-fills.
        may_prefill = layout and self.markers and self.markers.prefills
        if may_prefill and any(each["content"].lstrip().startswith("<") for each in conversation.messages):
            return None
        return layout

    def search(self, conversation: Conversation, text: str) -> list[Span]:
        """Find the answers in a conversation's text without a layout. Raises SpansUnknownError."""
        if conversation.awaits_answer:
            return []
        messages, variables = _messages(conversation, self._habits), _variables(conversation)
        if self.has_generation_blocks:
            blocks = self._generation_blocks(messages, variables, text)
            return blocks if len(blocks) == conversation.roles.count("assistant") else _joined(blocks)
        if self.markers is None:
            raise SpansUnknownError("the template drops or refuses parts of an ordinary conversation")
        is_answer = [role == "assistant" for role in conversation.roles]
        return find_spans(self._renderer(variables), self.markers, messages, is_answer, text)

    def _renderer(self, variables: Mapping[str, Any]) -> Render:
        prompting = {**variables, "add_generation_prompt": True}
        return lambda messages, prompt: self._template.render(messages, prompting if prompt else variables)

    def _generation_blocks(self, messages: list[Message], variables: dict[str, Any], text: str) -> list[Span]:
        marks = opening_mark(0), closing_mark(0)
        try:
            marked = Marked(self._template.render(messages, {**variables, BLOCK_MARKS: marks}))
        except RenderError as error:
            raise SpansUnknownError(
                f"the template fails when tokcheck marks its generation blocks ({error})"
            ) from None
        found = tuple(match[0] for match in marked.matches)
        if marked.plain() != text or found != marks * (len(found) // 2):
            raise SpansUnknownError("the template nests or rewrites its generation blocks")
        ends = [marked.plain_position(start) for start in marked.starts]
        return [(start, end) for start, end in zip(ends[::2], ends[1::2], strict=True) if start < end]

    def _build_layout(self, roles: tuple[str, ...], kind: type[Conversation]) -> Layout | None:
        messages = [{"role": role, "content": f"Slot{index}Tols"} for index, role in enumerate(roles)]
        probe = kind([], messages, roles, plain=True)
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

        layout = Layout(
            literals=_SLOT.split(text)[::2],
            slots=[int(slot[1]) for slot in slots],
            spans=[(locate(start), locate(end)) for start, end in spans],
            has_every_turn=len({slot[1] for slot in slots}) == len(roles),
        )
        # A layout that wrote the turns over and over would get round the limit on a template's text.
        if self._template.only_copies_content and len(slots) <= 2 * len(roles):
            # The proof leaves one way open: a whole message that is printed, with its content escaped.
            awkward = [{"role": role, "content": f" {index}'\"\\\né "} for index, role in enumerate(roles)]
            with suppress(RenderError):
                layout.is_exact = (
                    self._template.render(awkward, _variables(probe)) == layout.fill(awkward).text
                )
        return layout


def _reads_parts(template: Template) -> bool:
    """Tell whether a template reads a list of parts, and neither raises on it nor prints it whole."""
    try:
        text = template.render(as_parts([{"role": "user", "content": "Slot0Tols"}]), {})
    except RenderError:
        return False
    return "Slot0Tols" in text and "'Slot0Tols'" not in text


def _joined(blocks: list[Span]) -> list[Span]:
    """Join the blocks that touch, since some templates write one turn as several."""
    joined: list[Span] = []
    for start, end in blocks:
        joined.append((joined.pop()[0] if joined and joined[-1][1] == start else start, end))
    return joined


def _messages(conversation: Conversation, habits: MessageHabits) -> list[Message]:
    return conversation.messages if conversation.plain else normalize(conversation.messages, habits)


def _variables(conversation: Conversation) -> dict[str, Any]:
    kwargs = conversation.template_kwargs
    if kwargs and (option := next(filter(kwargs.get, _CALL_OPTIONS), None)):
        raise RenderError(f'chat_template_kwargs sets "{option}", which tokcheck does not support')
    return {
        "tools": conversation.tools,
        "add_generation_prompt": conversation.awaits_answer,
        **(kwargs or {}),
    }
