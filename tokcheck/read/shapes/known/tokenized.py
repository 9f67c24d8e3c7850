"""Rows that are already ids."""

from collections.abc import Iterator
from contextlib import suppress

from tokcheck.core.example import Completion, Conversation, Document, Tokenized
from tokcheck.read.shapes.errors import ShapeError, wrong_type
from tokcheck.read.shapes.known.chats import MESSAGES, SPLIT_CHAT
from tokcheck.read.shapes.known.plain import COMPLETION, TEXT
from tokcheck.read.shapes.shape import Shape, View

_ALIGNED = ("labels", "attention_mask", "assistant_masks", "completion_mask")
_INT32 = 2**31


def _integers(view: View, part: str, lowest: int) -> list[int]:
    values = view.structure(part)
    if not isinstance(values, list):
        raise wrong_type(view.path(part), values, "a list of integers")
    if values and not (
        set(map(type, values)) <= {int, bool} and lowest <= min(values) <= max(values) < _INT32
    ):
        at = next(
            at for at, each in enumerate(values) if type(each) is not int or not lowest <= each < _INT32
        )
        raise wrong_type((*view.path(part), at), values[at], "a token id" if not lowest else "an integer")
    return values


def _is_list(value: object) -> bool:
    return isinstance(value, list) or (isinstance(value, str) and value.startswith("["))


def _build(view: View) -> Tokenized:
    # One number under "labels" is a class, for a classifier.
    aligned = {part: _integers(view, part, -_INT32) for part in _ALIGNED if _is_list(view.get(part))}
    masks = [name for name in ("assistant_masks", "completion_mask") if name in aligned]
    deciding = ("labels",) if "labels" in aligned else tuple(masks)
    return Tokenized(
        [], _integers(view, "ids", 0), aligned, deciding, tuple(_originals(view)), view.keys["ids"]
    )


def _originals(view: View) -> Iterator[Document | Completion | Conversation]:
    filled = [key for key, value in view.record.items() if value is not None]
    for shape in (TEXT, COMPLETION, SPLIT_CHAT, MESSAGES) if len(filled) > len(view.keys) else ():
        keys = shape.bind(filled[:100])
        other = View(dict(view.record), keys or {}, view.context, [])
        if keys and shape.has_usual_names(keys) and (shape.accepts is None or shape.accepts(other)):
            # These columns are not trained on, so a fault in them is nothing to report.
            with suppress(ShapeError):
                example = shape.build(other)
                assert isinstance(example, Document | Completion | Conversation)
                yield example


TOKENIZED = Shape(
    "pre-tokenized",
    {"ids": ("input_ids", "token_ids")},
    _build,
    "stored",
    {part: (part,) for part in _ALIGNED},
    native=True,
)
