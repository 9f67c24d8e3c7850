"""Rows that are already ids."""

from tokcheck.core.example import Tokenized
from tokcheck.read.shapes.errors import wrong_type
from tokcheck.read.shapes.shape import Shape, View

_ALIGNED = ("labels", "attention_mask", "assistant_masks", "completion_mask")
_INT32 = 2**31


def _integers(view: View, part: str, lowest: int) -> list[int]:
    value = view.get(part)
    if isinstance(value, str) and view.context.has_cells and "," not in value and "." not in value:
        # As NumPy prints an array.
        view.record[view.keys[part]] = f"[{','.join(value.strip('[] ').split())}]"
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
    # As in TRL: labels beat the masks, and a completion mask counts only beside the text that it came from.
    masks = [
        "assistant_masks",
        *["completion_mask"] * ("prompt" in view.record and "completion" in view.record),
    ]
    deciding = ["labels"] if "labels" in aligned else masks
    return Tokenized(
        [], _integers(view, "ids", 0), aligned, tuple(each for each in deciding if each in aligned)
    )


TOKENIZED = Shape(
    "pre-tokenized",
    {"ids": ("input_ids", "token_ids")},
    _build,
    "stored",
    {part: (part,) for part in _ALIGNED},
    native=True,
)
