"""These rows hold a text, and its entities by their offsets, as annotation tools export them."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from tokenizers.pre_tokenizers import BertPreTokenizer

from tokcheck.core.example import Field
from tokcheck.core.paths import FieldPath
from tokcheck.core.patterns import regex
from tokcheck.core.row import Cause, RowError, Span
from tokcheck.core.wording import count, quoted
from tokcheck.formats.errors import FormatError, wrong_type
from tokcheck.formats.known.classes import LabelColumns, require_label
from tokcheck.formats.known.tags import Tagged
from tokcheck.formats.mapping import ColumnPattern
from tokcheck.formats.reading import cell, find_columns
from tokcheck.formats.row_format import View

_PLACE = (("start", "start_offset", "begin"), ("end", "end_offset"))
_LABEL = ("label", "type", "tag", "labels", "entity_group", "entity")
# Chinese and Japanese have no spaces, so each of their characters is a word.
_UNSPACED = regex("[\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]")


class _Entity(NamedTuple):
    start: int
    end: int
    label: str
    path: FieldPath


@dataclass(frozen=True)
class SpanColumns(LabelColumns):
    text: ColumnPattern
    spans: ColumnPattern

    task = "tagging"

    @property
    def name(self) -> str:
        return "text with entity spans"

    @property
    def patterns(self) -> Sequence[ColumnPattern]:
        return self.text, self.spans

    def build(self, view: View) -> Tagged:
        (text_path, text), (path, listed) = (
            self.text.locate(view, self.text.columns[0]),
            cell(view, self.spans),
        )
        if not isinstance(text, str):
            raise wrong_type(text_path, text, "text")
        if not isinstance(listed, list):
            raise wrong_type(path, listed, "a list of entities")
        every = (_entity(each, (*path, at), text) for at, each in enumerate(listed))
        entities = sorted(
            {each[:3]: each for each in every}.values()
        )  # One that is listed twice counts once.
        for earlier, later in pairwise(entities):
            if later.start < earlier.end:
                raise _bad_span(
                    later.path, f"{quoted(text[later.start : later.end])} overlaps another entity"
                )
        places = _words(text, [at for each in entities for at in each[:2]])
        starts, tags = [start for start, _ in places], ["O"] * len(places)
        for each in entities:
            first, end = bisect_left(starts, each.start), bisect_left(starts, each.end)
            tags[first:end] = [f"{'I' if at else 'B'}-{each.label}" for at in range(end - first)]
        # Both columns travel along, since the words do not give back the text.
        view.keys, view.converted = {}, True
        words = [text[start:end] for start, end in places]
        return Tagged([Field(text_path, "words", " ".join(words))], tuple(tags), path, words, True)


def span_parts(value: Any) -> tuple[int, int, Any] | None:
    """Give the start, end and label of an object or a triple that has them."""
    if isinstance(value, dict) and (keys := find_columns(value, *_PLACE, _LABEL)):
        value = [value[key] for key in keys]
    if not (isinstance(value, list) and len(value) == 3 and type(value[0]) is type(value[1]) is int):
        return None
    start, end, label = value
    return start, end, label[0] if isinstance(label, list) and len(label) == 1 else label


def _entity(value: Any, path: FieldPath, text: str) -> _Entity:
    if (parts := span_parts(value)) is None:
        raise wrong_type(path, value, "a start, an end and a label")
    start, end, label = parts
    if not 0 <= start < end <= len(text):
        raise _bad_span(
            path, f"The entity runs from {start} to {end}, in a text of {count(len(text), 'character')}"
        )
    covered, meant = text[start:end], value.get("text") if isinstance(value, dict) else None
    if not covered.strip() or (isinstance(meant, str) and meant.strip() != covered.strip()):
        raise _bad_span(
            path,
            f"The entity's offsets select {quoted(covered)}"
            + f" instead of {quoted(meant or '')}" * bool(meant),
        )
    return _Entity(start, end, require_label(path, label), path)


def _bad_span(path: FieldPath, message: str) -> FormatError:
    return FormatError(RowError(Cause.BAD_SPAN, message, path))


def _words(text: str, cuts: list[int]) -> list[Span]:
    """Divide a text at spaces and around punctuation, as BERT does, and at each of the cuts."""
    text = text.encode(errors="replace").decode()  # No tokenizer takes a lone surrogate.
    inner = sorted({*cuts, *(at for found in _UNSPACED.finditer(text) for at in found.span())})
    return [
        piece
        for _, (start, end) in BertPreTokenizer().pre_tokenize_str(text)
        for piece in pairwise([start, *inner[bisect_left(inner, start + 1) : bisect_left(inner, end)], end])
    ]
