"""A row that is tokenized already is trained on as it is stored."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tokcheck.core.example import Document, Record, Tokenized
from tokcheck.core.row import Row, Tokens
from tokcheck.model.loss import stored_loss
from tokcheck.tasks.language_modelling import LanguageModelling
from tokcheck.tasks.task import CannotFitError, EncodedRow, Encoder, Fitted, Ruler, Task

_MAX_IDS = 4 << 20


class Pretokenized(Task[Tokenized]):
    examples = Tokenized

    def encode(self, examples: list[Tokenized], encoder: Encoder) -> Iterator[EncodedRow]:
        kind = encoder.model.config.kind
        for example in examples:
            tokens = Tokens(np.array(example.ids, np.uint32), labels=example.aligned.get("labels"))
            if kind == "encoder-decoder":
                if tokens.labels is not None:
                    tokens.target = np.array([label for label in tokens.labels if label >= 0], np.uint32)
            elif kind == "causal" or tokens.labels is not None:
                edges = np.flatnonzero(np.diff(stored_loss(example), prepend=False, append=False)).tolist()
                tokens.loss = list(zip(edges[::2], edges[1::2], strict=True))
                tokens.answers = tokens.loss if tokens.loss != [(0, len(example.ids))] else None
            yield EncodedRow((tokens,))

    def output_columns(self, example: Tokenized) -> Record:
        return {"input_ids": example.ids, **example.aligned}

    def output_row(self, example: Tokenized, row: Row) -> Record:
        # With a model these are written as the token columns.
        own = ("input_ids", *example.aligned.keys() & {"labels", "attention_mask"}) if row.tokens else ()
        kept = {key: value for key, value in (row.record or {}).items() if key not in (row.consumed or ())}
        return {key: value for key, value in (kept | self.output_columns(example)).items() if key not in own}

    def truncate(self, example: Tokenized, ruler: Ruler) -> Fitted:
        raise CannotFitError("tokcheck does not cut rows that are already tokenized")

    split = truncate

    def excess(self, example: Tokenized) -> str | None:
        if len(example.ids) > _MAX_IDS:
            return f"The row has {len(example.ids):,} ids, but tokcheck checks at most {_MAX_IDS:,}"
        # Its texts are encoded too, to compare them with the ids.
        tasks: dict[type, Task[Any]] = {Document: LanguageModelling()}
        return next(
            filter(None, (tasks.get(type(each), Task()).excess(each) for each in example.originals)), None
        )
