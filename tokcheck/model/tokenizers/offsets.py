"""Encode rendered text, and turn ranges of its characters into ranges of its tokens."""

import unicodedata
from bisect import bisect_left, bisect_right

import numpy as np

from tokcheck.core.row import Ids, Span
from tokcheck.model.model import Model
from tokcheck.model.tokenizers.engines import Engine
from tokcheck.model.tokenizers.metaspace import SPACE


def encode_with_spans(
    model: Model, engine: Engine, texts: list[str], spans: list[list[Span]]
) -> tuple[list[Ids], list[list[Span] | None]]:
    """A token belongs to a span when it overlaps it, as in transformers. None where that is unknown."""
    if model.byte_lengths is None:
        return _by_offsets(model, texts, spans)
    ids, found = _by_byte_lengths(model, engine, texts, spans)
    doubtful = [index for index, each in enumerate(found) if each is None]
    if doubtful:
        _, exact = _by_offsets(
            model, [texts[index] for index in doubtful], [spans[index] for index in doubtful]
        )
        for index, each in zip(doubtful, exact, strict=True):
            found[index] = each
    return ids, found


def _by_byte_lengths(
    model: Model, engine: Engine, texts: list[str], spans: list[list[Span]]
) -> tuple[list[Ids], list[list[Span] | None]]:
    """The fast engine has no offsets, but a byte-level token's place is the sum of the lengths before it."""
    assert model.byte_lengths is not None
    encoded = engine.encode(texts, special=False)
    edges = np.zeros(len(encoded.flat) + 1, np.int32)
    np.cumsum(model.byte_lengths.take(encoded.flat), dtype=np.int32, out=edges[1:])
    row_edges = edges[encoded.bounds].tolist()

    positions: list[int] = []
    usable = []
    gets_prefix = model.gets_prefix
    for index, text in enumerate(texts):
        base = row_edges[index]
        ends = [end for span in spans[index] for end in span]
        size = len(text)
        unchanged = True
        if not text.isascii():
            ends, size = _byte_positions(text, ends)
            unchanged = not model.tokenizer.composes_accents or unicodedata.is_normalized("NFC", text)
            # A ▁ of the text's own is three bytes, and its token counts as one.
            unchanged &= not (model.tokenizer.prepend_scheme and SPACE in text)
        if gets_prefix and gets_prefix(text):
            base += 1
            unchanged &= 0 not in ends  # That space's token has the offsets of the first character.
        # The sizes differ where the tokenizer dropped a byte, or an added token swallowed a space.
        usable.append(unchanged and size == row_edges[index + 1] - base)
        positions += [base + end for end in ends]

    places = np.array(positions, np.int32)
    firsts = (np.searchsorted(edges, places[::2], "right") - 1).tolist()
    lasts = np.searchsorted(edges, places[1::2], "left").tolist()
    found: list[list[Span] | None] = []
    done = 0
    for row_spans, first_token, is_usable in zip(spans, encoded.bounds.tolist(), usable, strict=False):
        mine = range(done, done + len(row_spans))
        found.append(
            [(firsts[at] - first_token, lasts[at] - first_token) for at in mine] if is_usable else None
        )
        done = mine.stop
    return encoded.rows(), found


def _byte_positions(text: str, positions: list[int]) -> tuple[list[int], int]:
    """The same positions counted in bytes, and the size of the whole text."""
    in_bytes = {}
    previous = size = 0
    for position in sorted({*positions, len(text)}):
        size += len(text[previous:position].encode())
        in_bytes[position] = size
        previous = position
    return [in_bytes[position] for position in positions], size


def _by_offsets(
    model: Model, texts: list[str], spans: list[list[Span]]
) -> tuple[list[Ids], list[list[Span] | None]]:
    encoded, offsets = model.reference.encode_with_offsets(texts)
    ids = encoded.rows()
    if offsets is None:
        return ids, [_by_prefixes(model, *row) for row in zip(texts, ids, spans, strict=True)]
    return ids, [
        [
            (
                bisect_right(row, start, key=lambda token: token[1]),
                bisect_left(row, end, key=lambda token: token[0]),
            )
            for start, end in row_spans
        ]
        for row, row_spans in zip(offsets, spans, strict=True)
    ]


def _by_prefixes(model: Model, text: str, ids: Ids, spans: list[Span]) -> list[Span] | None:
    """For a tokenizer with no offsets: a place is known when the text before it gives a prefix of the ids."""
    prefixes = model.reference.encode([text[:end] for span in spans for end in span], special=False).rows()
    if not all(np.array_equal(prefix, ids[: len(prefix)]) for prefix in prefixes):
        return None
    return [(len(start), len(end)) for start, end in zip(prefixes[::2], prefixes[1::2], strict=True)]
