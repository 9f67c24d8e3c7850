"""mlx-lm puts loss on all of a row, or with mask_prompt on all that follows the prompt of its last turn."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from tokcheck.core.example import Conversation, Document, is_weighted_out
from tokcheck.core.row import Row, Tokens
from tokcheck.model.model import Model
from tokcheck.targets.trainers.recipes.parts import (
    TrainerFailsError,
    as_tokens,
    each_row,
    encode_text,
    from_offset,
    render,
)
from tokcheck.tasks.task import EncodedRow, Encoder, Recipe

_THINKING_MARKS = (
    ("<think>", "</think>"),
    ("<longcat_think>", "</longcat_think>"),
    ("<|think:start|>", "<|think:end|>"),
    ("<|channel>", "<channel|>"),
)


@dataclass(frozen=True)
class Mlx(Recipe):
    masks_prompt: bool
    # A row is refused if a turn that it weights out would get loss.
    keeps_weights: bool = False

    @property
    def loss_on(self) -> str:  # type: ignore[override]
        return "the last turn" if self.masks_prompt else "every token"

    def why_not(self, model: Model) -> str | None:
        if model.tokenizer.backend is not None:
            return None
        return "this tokenizer has code of its own. To check what mlx-lm does, add --trainer-python"

    def encode(self, rows: Sequence[Row], encoder: Encoder) -> Iterable[EncodedRow | None]:
        return each_row("mlx-lm", rows, partial(self._encode, encoder.model))

    def _encode(self, model: Model, row: Row) -> list[Tokens] | None:
        example = row.example
        if isinstance(example, Document) and row.tokens:
            ids, eos = encode_text(model, example.text, special=True), model.token_id(model.eos)
            ids += [eos] if eos is not None and ids[-1:] != [eos] else []
            tokens = as_tokens(ids, from_offset(len(ids), 0), model, row.tokens)
            tokens.answers = None
            return [tokens]
        if not isinstance(example, Conversation) or not example.messages or not model.templates:
            return None
        trained = example.messages[-1:] if self.masks_prompt else example.messages
        if self.keeps_weights and any(
            each["role"] == "assistant" and is_weighted_out(each) for each in trained
        ):
            raise TrainerFailsError(
                "it ignores turn weights, and would train on a turn that is marked to carry no loss"
            )
        # It takes no variables from a row, and turns thinking on for any model that has its marks.
        thinks = any(None not in map(model.token_id, marks) for marks in _THINKING_MARKS)
        rendering = partial(render, model, tools=example.tools, variables={"enable_thinking": thinks})
        ids, offset = encode_text(model, text := rendering(example.messages)), 0
        if self.masks_prompt:
            is_answer = example.messages[-1].get("role") == "assistant"
            offset = len(encode_text(model, rendering(example.messages[:-1], is_prompt=is_answer)))
        return [as_tokens(ids, from_offset(len(ids), offset), model, row.tokens, text)]
