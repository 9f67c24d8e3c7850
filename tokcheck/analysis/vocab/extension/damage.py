"""Check an extended tokenizer, as AutoTokenizer loads it, against the one that it was made from."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tokcheck.analysis.vocab.extension.growing import NewToken
from tokcheck.core.wording import quoted
from tokcheck.model.model import Model
from tokcheck.model.tokenizers.engines import ExactEngine, ReferenceEngine
from tokcheck.model.tokenizers.probes import probe_strings


def damage_to(
    model: Model, meant: ExactEngine, loaded: Any, new: Sequence[NewToken], texts: list[str]
) -> str | None:
    """Say in a clause what is wrong, if anything. `meant` is the extension as it was before saving."""
    base, engine = model.reference, ReferenceEngine(loaded.backend_tokenizer)
    vocabulary = engine.vocabulary()
    for token, id in (base.vocabulary() | {each.token: each.id for each in new}).items():
        if vocabulary.get(token) != id:
            return f"{quoted(token)} would no longer have id {id}"
    if hasattr(loaded, "timestamp_ids"):
        return "it reads every id after its special tokens as a timestamp"
    for marker in (each.token for each in new if each.origin == "special"):
        if engine.decode([vocabulary[marker]]) != marker:
            return f"{marker} would not decode as it is written, so choose a marker in ASCII"
    templates = loaded.chat_template or {}
    if ({"default": templates} if isinstance(templates, str) else templates) != model.tokenizer.templates:
        return "the chat template would change"
    if not model.tokenizer.special_tokens.items() <= loaded.special_tokens_map.items():
        return "the special tokens would change"

    texts = [*texts, *probe_strings(token.text for token in model.tokenizer.added_tokens)]
    first_new = min(each.id for each in new)
    encodings = (each.encode(texts, special=True).rows() for each in (base, meant, engine))
    for text, before, expected, after in zip(texts, *encodings, strict=True):
        if not np.array_equal(after, expected):
            return f"once saved and loaded, it would split {quoted(text)} in another way"
        if not np.array_equal(after, before):
            if after.max(initial=0) < first_new:
                return f"{quoted(text)} would get other ids without using a new token"
            if engine.decode(after.tolist()) != base.decode(before.tolist()):
                return f"{quoted(text)} would decode to other text"
    return None
