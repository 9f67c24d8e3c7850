"""token/*: what the text becomes once it is encoded."""

import re
from collections.abc import Iterator
from functools import lru_cache

import re2

from tokcheck.checks.stages import CHAT_MODEL, chat, rows, tokens
from tokcheck.checks.subjects import Batch
from tokcheck.core.edit import Splice
from tokcheck.core.example import REASONING_KEYS, Conversation, Example, Field, sides
from tokcheck.core.finding import Excerpt
from tokcheck.core.rule import Hit
from tokcheck.model.model import Model

# Special tokens that data is meant to hold: reasoning and tool tags, media placeholders, and the
# unknown, mask and sentinel tokens.
_MEANT_FOR_CONTENT = re.compile(
    r"(?i)think|tool|image|img|video|audio|vision|^\W*(?:unk|mask)\W*$|extra_id|fim_|box_|ref_|quad_"
)
# Text in the style of Llama 2, whose turn markers are not tokens.
_INST = "[INST]"


@tokens.rule(
    "token/special-in-content",
    "error",
    fix="safe",
    hint="Remove it: the template and trainer add control tokens.",
    failing=rows(chat("user: Ping?", "assistant: Pong.<|im_end|>"), flags=CHAT_MODEL),
    passing=rows(chat("user: Ping?", "assistant: Turns end with im_end."), flags=CHAT_MODEL),
    needs="model",
)
def special_in_content(batch: Batch) -> Iterator[Hit]:
    """Content encodes to one of the model's control tokens.

    The tokenizer matches these anywhere, code included, so the row ends a turn early or forges one.
    Pre-rendered text, think and tool tags, and media placeholders are fine. The fix removes one stop
    token from the end of an answer, where the template would add a second.
    """
    model = batch.model
    controls = _controls(model)
    if not controls:
        return
    for row, field in batch.text.matching("|".join(map(re2.escape, controls))):
        example = row.example
        assert example is not None
        if row.tokens is None or _is_meant(example, model):
            continue
        text = field.text
        if field.role == "completion" and model.config.kind == "causal":
            text = text.removesuffix(model.eos or "")  # TRL adds no second one.
        # The text alone does not settle it: a token may match only as a whole word, or not at all.
        ids = set(model.reference.encode([text], special=False).flat.tolist())
        found = [(text.find(token), token) for token, id in controls.items() if id in ids and token in text]
        if found:
            start, token = min(found)
            excerpt = Excerpt.of(text, start, start + len(token))
            message = f"{token} becomes control token {controls[token]}"
            yield Hit(message, row, field.path, excerpt, _drop_final_stop(field, token, start, model))


@lru_cache(maxsize=8)
def _controls(model: Model) -> dict[str, int]:
    if model.tokenizer.split_special_tokens:
        return {}
    candidates = (token for token in model.control_tokens if token.text.strip())
    return {token.text: token.id for token in candidates if not _MEANT_FOR_CONTENT.search(token.text)}


def _is_meant(example: Example, model: Model) -> bool:
    """Whether control tokens in this example are harmless, or are there because it is pre-rendered."""
    if isinstance(sides(example)[0], Conversation):
        return model.tokenizer.sanitizes
    first = example.fields[0].text.strip()
    markers = tuple(_controls(model))
    return first.startswith((*markers, _INST)) or first.endswith(markers)


def _drop_final_stop(field: Field, token: str, start: int, model: Model) -> list[Splice]:
    is_answer = field.role == "completion" or (
        field.role == "assistant" and field.path[-1] not in REASONING_KEYS
    )
    ends_answer = not field.text[start + len(token) :].strip() and (
        field.role == "completion" or not field.joined_end
    )
    if is_answer and ends_answer and field.text[:start].strip() and token in model.stop_tokens:
        return [Splice(field.path, start, len(field.text), "")]
    return []
