"""Encode rendered text, and turn ranges of its characters into ranges of its tokens."""

import unicodedata
from bisect import bisect_left, bisect_right
from itertools import islice
from operator import itemgetter

import numpy as np

from tokcheck.core.row import Ids, Span
from tokcheck.model.model import Model
from tokcheck.model.tokenizers.engines import Engine
from tokcheck.model.tokenizers.metaspace import SPACE


def encode_with_spans(
    model: Model, engine: Engine, texts: list[str], spans: list[list[Span]]
) -> tuple[list[Ids], list[list[Span] | None]]:
    """Encode texts, and give their spans in tokens, or None for a text where that cannot be known.

    A token belongs to a span when it overlaps it, as in transformers.
    """
    if model.byte_lengths is None:
        return spans_by_offsets(model, texts, spans)
    ids, found = _spans_by_byte_lengths(model, engine, texts, spans)
    doubtful = [index for index, each in enumerate(found) if each is None]
    if doubtful:
        _, exact = spans_by_offsets(
            model, [texts[index] for index in doubtful], [spans[index] for index in doubtful]
        )
        for index, each in zip(doubtful, exact, strict=True):
            found[index] = each
    return ids, found


def _spans_by_byte_lengths(
    model: Model, engine: Engine, texts: list[str], spans: list[list[Span]]
) -> tuple[list[Ids], list[list[Span] | None]]:
    """Place each token at the sum of the byte lengths before it, since the fast engine has no offsets."""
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
    in_batch = zip(firsts, lasts, strict=True)
    found: list[list[Span] | None] = []
    for own, base, is_usable in zip(spans, encoded.bounds.tolist(), usable, strict=False):
        in_row = [(first - base, last - base) for first, last in islice(in_batch, len(own))]
        found.append(in_row if is_usable else None)
    return encoded.rows(), found


def _byte_positions(text: str, positions: list[int]) -> tuple[list[int], int]:
    """Convert positions from characters to bytes, and give the size of the whole text."""
    in_bytes = {}
    previous = size = 0
    for position in sorted({*positions, len(text)}):
        size += len(text[previous:position].encode())
        in_bytes[position] = size
        previous = position
    return [in_bytes[position] for position in positions], size


def spans_by_offsets(
    model: Model, texts: list[str], spans: list[list[Span]]
) -> tuple[list[Ids], list[list[Span] | None]]:
    encoded, offsets = model.reference.encode_with_offsets(texts)
    ids = encoded.rows()
    if offsets is None:
        return ids, [_spans_by_prefixes(model, *row) for row in zip(texts, ids, spans, strict=True)]
    start_key, end_key = itemgetter(0), itemgetter(1)
    return ids, [
        [(bisect_right(row, start, key=end_key), bisect_left(row, end, key=start_key)) for start, end in own]
        for row, own in zip(offsets, spans, strict=True)
    ]


def _spans_by_prefixes(model: Model, text: str, ids: Ids, spans: list[Span]) -> list[Span] | None:
    """Place spans without offsets: a place is known when the text before it gives a prefix of the ids."""
    prefixes = model.reference.encode([text[:end] for span in spans for end in span], special=False).rows()
    if not all(np.array_equal(prefix, ids[: len(prefix)]) for prefix in prefixes):
        return None
    return [(len(start), len(end)) for start, end in zip(prefixes[::2], prefixes[1::2], strict=True)]
