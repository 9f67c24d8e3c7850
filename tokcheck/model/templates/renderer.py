"""A renderer turns a conversation into text and loss spans. Jinja is the one that tokcheck ships."""

from typing import Protocol

from msgspec import Struct

from tokcheck.core.example import Conversation
from tokcheck.core.row import Span
from tokcheck.model.templates.turn_markers import TurnMarkers


class Rendered(Struct, gc=False):
    """This is a conversation as text, with the places of its answers."""

    text: str
    # Ranges of the text, normally one for each assistant turn.
    spans: list[Span]
    # It is certain that the text holds every turn.
    has_every_turn: bool
    why_no_spans: str | None = None


class Renderer(Protocol):
    """A renderer writes out conversations, and raises RenderError for one that it does not take."""

    @property
    def markers(self) -> TurnMarkers | None:
        """Say how an assistant turn opens and closes, if that is known."""

    def render(self, conversation: Conversation) -> str: ...

    def render_with_spans(self, conversation: Conversation) -> Rendered: ...
