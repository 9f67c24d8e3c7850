"""Give each row the ids and the loss that the trainer would."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokcheck.core.example import (
    Completion,
    Conversation,
    Document,
    Preference,
    Tokenized,
    is_weighted_out,
    sides,
)
from tokcheck.core.row import Cause, Ids, Row, RowError, Span, Tokens
from tokcheck.core.settings.declared import TrainOn
from tokcheck.model.model import Model
from tokcheck.model.templates.spans import SpansUnknownError
from tokcheck.model.templates.template import RenderError, RenderLimitError
from tokcheck.model.tokenizers.engines import Encoded, Engine, TransformersEngine
from tokcheck.model.tokenizers.hosted import counted
from tokcheck.model.tokenizers.offsets import encode_with_spans
from tokcheck.model.tokenizers.stretches import encode_any_length

IGNORED = -100
_OVER_LIMIT_HINT = "Look in the template for a loop or a value that runs away, or shorten the row."
# A template can make many times as much text as a chunk has, so it is tokenized this much at a time.
_BATCH_CHARACTERS = 1 << 21


def encode_rows(
    rows: Sequence[Row], model: Model, engine: Engine, train_on: TrainOn, appends_eos: bool = True
) -> None:
    """Set `tokens` on each row that can be rendered, and a fault on each that the template stops."""
    documents, completions, conversations, pairs = [], [], [], []
    for row in rows:
        example = row.example
        if row.errors and row.has(Cause.SURROGATE):
            continue  # No tokenizer takes one.
        if isinstance(example, Conversation):
            if example.messages:
                conversations.append((row, example))
        elif isinstance(example, Completion):
            completions.append((row, example))
        elif isinstance(example, Document):
            documents.append((row, example))
        elif isinstance(example, Preference):
            both = [
                Row(row.number, row.line, b"", example=side, consumed=row.consumed) for side in sides(example)
            ]
            pairs.append((row, both))
        elif isinstance(example, Tokenized):
            row.tokens = _stored_tokens(example, model)
    if pairs:
        encode_rows([side for _, both in pairs for side in both], model, engine, train_on, appends_eos)
        for row, both in pairs:
            _join_sides(row, both)
    if model.hosted:
        texts: list[tuple[Row, Document | Completion | Conversation]] = [
            *documents,
            *completions,
            *conversations,
        ]
        examples = [example for _, example in texts]
        found = counted(examples, engine, model.hosted.billing, only_last=train_on == "last")
        for (row, _), tokens in zip(texts, found, strict=True):
            row.tokens = tokens
        return
    if documents:
        _encode_documents(documents, model, engine, appends_eos)
    if completions:
        _encode_completions(completions, model, engine, appends_eos)
    if conversations:
        _encode_conversations(conversations, model, engine, train_on)


def _join_sides(row: Row, both: list[Row]) -> None:
    """The longer side is the one that is held to the limit."""
    chosen, rejected = both
    row.errors += chosen.errors or rejected.errors
    if chosen.tokens and rejected.tokens:
        side = int(rejected.tokens.length > chosen.tokens.length)
        row.tokens, shorter = (rejected.tokens, chosen.tokens) if side else (chosen.tokens, rejected.tokens)
        row.tokens.side, row.tokens.shorter = side, shorter


def _stored_tokens(example: Tokenized, model: Model) -> Tokens:
    tokens = Tokens(np.array(example.ids, np.uint32), labels=example.aligned.get("labels"))
    if model.config.kind == "encoder-decoder":
        if tokens.labels is not None:
            tokens.target = np.array([label for label in tokens.labels if label >= 0], np.uint32)
    elif model.config.kind == "causal" or tokens.labels is not None:
        edges = np.flatnonzero(np.diff(stored_loss(example), prepend=False, append=False)).tolist()
        tokens.loss = list(zip(edges[::2], edges[1::2], strict=True))
        tokens.answers = tokens.loss if tokens.loss != [(0, len(example.ids))] else None
    return tokens


def stored_loss(example: Tokenized) -> NDArray[np.bool_]:
    """Which tokens carry loss. A column of the wrong length is labels/invalid, and is not followed."""
    carries = np.ones(len(example.ids), bool)
    for name in example.loss_from:
        if len(values := example.aligned[name]) == len(carries):
            carries &= np.array(values) != (IGNORED if name == "labels" else 0)
    return carries


def _with_eos(text: str, model: Model) -> str:
    """TRL appends the EOS string, unless the text already ends with it."""
    if model.config.kind != "causal" or not model.eos or text.endswith(model.eos):
        return text
    return text + model.eos


def _encode_documents(
    pairs: list[tuple[Row, Document]], model: Model, engine: Engine, appends_eos: bool
) -> None:
    texts = [_with_eos(example.text, model) if appends_eos else example.text for _, example in pairs]
    for (row, _), ids in zip(pairs, encode_any_length(texts, engine, model.wrapping), strict=True):
        row.tokens = Tokens(ids, [(0, len(ids))] if model.config.kind == "causal" else None)


def _encode_completions(
    pairs: list[tuple[Row, Completion]], model: Model, engine: Engine, appends_eos: bool
) -> None:
    rows = [row for row, _ in pairs]
    prompts = [example.prompt for _, example in pairs]
    # A row that tokcheck has put together is tokcheck's to end.
    answers = [
        _with_eos(example.completion, model)
        if appends_eos or row.consumed is not None
        else example.completion
        for row, example in pairs
    ]
    if model.config.kind == "encoder-decoder":
        sides = engine.encode(prompts, special=True).rows(), model.reference.encode_targets(answers).rows()
        for row, ids, target in zip(rows, *sides, strict=True):
            row.tokens = Tokens(ids, target=target)
        return

    wholes = engine.encode(list(map(str.__add__, prompts, answers)), special=True).rows()
    if model.config.kind == "encoder":
        for row, ids in zip(rows, wholes, strict=True):
            row.tokens = Tokens(ids)
        return
    for row, ids, prompt in zip(rows, wholes, engine.encode(prompts, special=True).rows(), strict=True):
        # Tokens can merge across the join, so the loss starts where the two stop agreeing.
        answer = [(common_length(prompt, ids), len(ids))]
        row.tokens = Tokens(ids, answer, answer, prompt_length=len(prompt) - len(model.wrapping[1]))


def common_length(first: Ids, second: Ids) -> int:
    length = min(len(first), len(second))
    if first[:length].tobytes() == second[:length].tobytes():
        return length
    return int(np.argmax(first[:length] != second[:length]))


def _encode_conversations(
    pairs: list[tuple[Row, Conversation]], model: Model, engine: Engine, train_on: TrainOn
) -> None:
    if not model.templates:
        error = RowError(Cause.NO_TEMPLATE, f"{model.training.reference.name} has no chat template")
        for row, _ in pairs:
            row.errors += (error,)
        return

    batch: list[_Rendered] = []
    characters = 0
    for row, example in pairs:
        try:
            chat = model.chat_format(example)
            whole = chat.lay_out(example)
            text = whole[0] if whole else chat.render(example)
        except RenderError as error:
            hint = _OVER_LIMIT_HINT if isinstance(error, RenderLimitError) else None
            row.errors += (RowError(Cause.RENDER_ERROR, f"The row does not render: {error}", hint=hint),)
            continue
        if batch and characters + len(text) > _BATCH_CHARACTERS:
            _encode_rendered(batch, model, engine, train_on)
            batch, characters = [], 0
        characters += len(text)
        try:
            spans, has_every_turn = whole[1:] if whole else chat.answer_spans(example, text)
            batch.append(_Rendered(row, example, text, spans, has_every_turn))
        except SpansUnknownError as error:
            batch.append(_Rendered(row, example, text, [], False, str(error)))
    _encode_rendered(batch, model, engine, train_on)


class _Rendered(Struct, gc=False):
    row: Row
    example: Conversation
    text: str
    spans: list[Span]
    has_every_turn: bool
    why_no_spans: str | None = None


def _encode_rendered(batch: list[_Rendered], model: Model, engine: Engine, train_on: TrainOn) -> None:
    texts = [each.text for each in batch]
    token_spans: list[list[Span] | None] = [None] * len(texts)
    if model.config.kind == "causal":
        all_ids, token_spans = encode_with_spans(model, engine, texts, [each.spans for each in batch])
    else:  # It takes no labels from turns, and offsets are dear.
        all_ids = engine.encode(texts, special=False).rows()
    for each, ids, answers in zip(batch, all_ids, token_spans, strict=True):
        row, example = each.row, each.example
        if model.tokenizer.sanitizes and not np.array_equal(ids, sanitized := _sanitized_ids(model, example)):
            ids, answers = sanitized, None
        row.tokens = tokens = Tokens(ids, text=each.text, has_every_turn=each.has_every_turn)
        if model.config.kind != "causal":
            continue
        try:
            if each.why_no_spans or answers is None:
                raise SpansUnknownError(each.why_no_spans or "the tokenizer gives no offsets for this row")
            _assign_loss(tokens, example, answers, train_on)
        except SpansUnknownError as error:
            masks_some = example.prompt_turns or any(map(is_weighted_out, example.messages))
            if train_on == "all" and not masks_some:
                tokens.loss = [(0, len(ids))]
            else:
                row.errors += (RowError(Cause.NO_SPANS, f"The assistant's turns cannot be located: {error}"),)


def _sanitized_ids(model: Model, example: Conversation) -> Ids:
    engine = model.reference
    assert isinstance(engine, TransformersEngine)
    arguments = {"tools": example.tools, **(example.template_kwargs or {})}
    ids = engine.tokenizer.apply_chat_template(
        example.messages, chat_template=model.template_override, return_dict=False, **arguments
    )
    return Encoded.of([ids]).flat


def _assign_loss(tokens: Tokens, example: Conversation, spans: list[Span], train_on: TrainOn) -> None:
    turns = example.roles.count("assistant")
    wanted = [True] * turns
    if not example.plain or example.prompt_turns:
        trained = set(example.answer_turns())
        wanted = [index in trained for index, role in enumerate(example.roles) if role == "assistant"]
    if train_on == "last" and True in wanted:
        last = turns - 1 - wanted[::-1].index(True)
        wanted = [index == last for index in range(turns)]

    masked: list[Span] = []
    if False in wanted:
        if len(spans) != turns:
            raise SpansUnknownError("the template's generation blocks do not match them one to one")
        masked = [span for span, keep in zip(spans, wanted, strict=True) if not keep]
        spans = [span for span, keep in zip(spans, wanted, strict=True) if keep]
        if set(masked) & set(spans):
            raise SpansUnknownError("the template merges one that carries loss with one that does not")
    tokens.answers = spans if len(spans) == 1 else _disjoint(spans)
    if True in wanted and not spans:
        raise SpansUnknownError("the template puts none of them in a generation block")
    tokens.loss = tokens.answers
    if train_on == "all":
        # A prompt that the row sets apart never carries loss, as in TRL.
        prompt = [(0, spans[0][0] if spans else len(tokens.ids))] if example.prompt_turns else []
        tokens.loss = _without(len(tokens.ids), prompt + masked)


def _disjoint(spans: list[Span]) -> list[Span]:
    """Merged turns share a span, and one token can straddle two."""
    disjoint, done = [], 0
    for start, end in spans:
        if end > done:
            disjoint.append((max(start, done), end))
            done = end
    return disjoint


def _without(length: int, holes: list[Span]) -> list[Span]:
    ends = [0, *(end for hole in _disjoint(holes) for end in hole), length]
    return list(zip(ends[::2], ends[1::2], strict=True))
