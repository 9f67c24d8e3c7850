"""Split a word as it stands in a sentence, which is after a space. Without one, even common words split."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tokcheck.model.tokenizers.engines import Encoded, Engine, ExactEngine


def ids_after_a_space(words: Sequence[str], engine: Engine) -> Encoded:
    return engine.encode([f" {word}" for word in words], special=False)


def piece_counts(encoded: Encoded, engine: ExactEngine) -> NDArray[np.int64]:
    """Count the pieces in `ids_after_a_space`. A token that is only the leading space is not one."""
    counts = np.diff(encoded.bounds)
    firsts = np.append(encoded.flat, 0)[encoded.bounds[:-1]]
    for id in _space_ids(engine):
        counts -= (firsts == id) & (counts > 1)
    return counts


def _space_ids(engine: ExactEngine) -> set[int]:
    # No vocabulary joins a space to all of these.
    firsts = {int(ids[0]) for ids in ids_after_a_space("7ʭꙮ", engine).rows() if len(ids) > 1}
    return {id for id in firsts if not engine.decode([id]).strip()}


def fewest_pieces(forms: Sequence[str], engine: ExactEngine) -> list[str]:
    """Give the text of each piece, for the form that has the fewest."""
    ids = min(ids_after_a_space(forms, engine).rows(), key=len).tolist()
    has_space = len(ids) > 1 and not engine.decode(ids[:1]).strip()
    pieces: list[str] = []
    pending: list[int] = []
    for id in ids[has_space:]:
        pending.append(id)
        text = engine.decode(pending)
        # A token can be part of a character, which only the last of its tokens can show.
        is_partial = text.endswith("\ufffd")
        pieces.append("" if is_partial else text.strip().removeprefix("##"))
        pending = pending if is_partial else []
    return pieces
