"""These row formats are trained on as they are written, with no template."""

from tokcheck.core.example import Completion, Document, Example, Field
from tokcheck.core.keys import spelling
from tokcheck.formats.known.chats import has_turns_for_prompt
from tokcheck.formats.known.instructions import exchange
from tokcheck.formats.row_format import RowFormat, View


def _build_document(view: View) -> Document:
    text = view.text("text")
    return Document([Field(view.path("text"), "text", text)], text)


def _is_document(view: View) -> bool:
    """Rule out a "content" column that is one turn of a chat, or the first half of a pair."""
    return spelling(view.keys["text"]) == "text" or not {"role", "summary"} & set(map(spelling, view.record))


def glued(view: View, answer: str) -> Example:
    """Join the prompt and the part named `answer`, with nothing between."""
    if view.options.system or view.options.only_chat:
        return exchange(view, view.passage("prompt"), view.passage(answer))
    prompt, completion = view.text("prompt"), view.text(answer)
    fields = [
        Field(view.path("prompt"), "prompt", prompt, joined_end=True),
        Field(view.path(answer), "completion", completion, joined_start=True, joined_end=True),
    ]
    return Completion(fields, prompt, completion)


TEXT = RowFormat(
    "text", {"text": ("text", "content")}, _build_document, "text", accepts=_is_document, native=True
)
COMPLETION = RowFormat(
    "prompt/completion",
    # HumanEval's solutions go on from the prompt, as a completion does.
    {"prompt": ("prompt",), "answer": ("completion", "canonical_solution")},
    lambda view: glued(view, "answer"),
    "completion",
    accepts=lambda view: not has_turns_for_prompt(view),
    native=True,
)
