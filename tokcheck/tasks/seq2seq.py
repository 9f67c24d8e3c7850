"""An encoder-decoder model reads the prompt as one sequence, and writes the completion as another."""

from collections.abc import Iterator

from tokcheck.core.example import Completion
from tokcheck.core.row import Tokens
from tokcheck.tasks.sft import CompletionSft
from tokcheck.tasks.task import EncodedRow, Encoder


class Seq2Seq(CompletionSft):
    model_kind = "encoder-decoder"

    def encode(self, examples: list[Completion], encoder: Encoder) -> Iterator[EncodedRow]:
        inputs = encoder.engine.encode([each.prompt for each in examples], special=True).rows()
        targets = encoder.model.reference.encode_targets([each.completion for each in examples]).rows()
        for ids, target in zip(inputs, targets, strict=True):
            yield EncodedRow((Tokens(ids, target=target),))
