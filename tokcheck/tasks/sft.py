"""Supervised fine-tuning trains on the answers of a conversation, or on the completion of a prompt."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np
from msgspec.structs import replace

from tokcheck.core.example import SYSTEM_ROLES, Completion, Conversation, Example, Record, is_weighted_out
from tokcheck.core.row import Cause, Ids, RowError, Span, Tokens
from tokcheck.core.wording import count, listed
from tokcheck.model.images import ImageRefusedError, ImageTokens
from tokcheck.model.loading.processor import ImageSize
from tokcheck.model.loss import assign_loss, common_length
from tokcheck.model.model import Model
from tokcheck.model.templates.dropped_content import stripped_turns
from tokcheck.model.templates.renderer import Rendered, RenderError, RenderLimitError, SpansUnknownError
from tokcheck.model.tokenizers.engines import Encoded, TransformersEngine
from tokcheck.model.tokenizers.hosted import Section, chat_sections, count_sections
from tokcheck.model.tokenizers.offsets import encode_with_spans
from tokcheck.tasks.cuts import without_middle
from tokcheck.tasks.task import CannotFitError, EncodedRow, Encoder, Fitted, Ruler, Task

_OVER_LIMIT_HINT = "Check the template for an endless loop or a value that keeps growing, or shorten the row."
# A template can make many times as much text as a chunk has, so it is tokenized this much at a time.
_BATCH_CHARACTERS = 1 << 21
# With fewer characters than this, a prompt no longer asks anything.
_LEAST_OF_PROMPT = 32


class CompletionSft(Task[Completion]):
    examples = Completion

    def encode(self, examples: list[Completion], encoder: Encoder) -> Iterator[EncodedRow]:
        model, engine = encoder.model, encoder.engine
        if model.hosted:
            sections: list[list[Section]] = [
                [([each.prompt], False), ([each.completion], True)] for each in examples
            ]
            yield from (EncodedRow((tokens,)) for tokens in count_sections(sections, engine))
            return
        answers = (
            encoder.with_eos(each.completion) if encoder.ends_completions else each.completion
            for each in examples
        )
        prompts = [each.prompt for each in examples]
        wholes = engine.encode(list(map(str.__add__, prompts, answers)), special=True).rows()
        if model.config.kind == "encoder":
            yield from (EncodedRow((Tokens(ids),)) for ids in wholes)
            return
        for ids, prompt in zip(wholes, engine.encode(prompts, special=True).rows(), strict=True):
            # Tokens can merge across the join, so the loss starts where the two stop agreeing.
            answer = [(common_length(prompt, ids), len(ids))]
            yield EncodedRow(
                (Tokens(ids, answer, answer, prompt_length=len(prompt) - len(model.wrapping[1])),)
            )

    def output_columns(self, example: Completion) -> Record:
        return answer_columns(example)

    def truncate(self, example: Completion, ruler: Ruler) -> Fitted:
        return truncate_prompt(example, ruler)


class ChatSft(Task[Conversation]):
    examples = Conversation

    def encode(self, examples: list[Conversation], encoder: Encoder) -> Iterator[EncodedRow]:
        model, due = encoder.model, [each for each in examples if each.messages]
        encodings: Iterator[EncodedRow]
        if model.hosted:
            sections = [
                list(chat_sections(each, model.hosted.billing, encoder.train_on == "last")) for each in due
            ]
            encodings = (EncodedRow((tokens,)) for tokens in count_sections(sections, encoder.engine))
        elif model.templates:
            encodings = (each for batch in _render(due, model) for each in _encode_rendered(batch, encoder))
        else:
            error = RowError(Cause.NO_TEMPLATE, f"{model.training.reference.name} has no chat template")
            encodings = repeat(EncodedRow(errors=(error,)))
        return (next(encodings) if each.messages else EncodedRow() for each in examples)

    def output_columns(self, example: Conversation) -> Record:
        return answer_columns(example)

    def truncate(self, example: Conversation, ruler: Ruler) -> Fitted:
        return truncate_prompt(example, ruler)

    def split(self, example: Conversation, ruler: Ruler) -> Fitted:
        if example.prompt_turns or ruler.settings.train_on == "last":
            return super().split(example, ruler)
        bounds = [*_exchange_starts(example), len(example.roles)]
        parts: list[Example] = []
        left_out, at, taken = [], 0, 1
        while at < len(bounds) - 1:

            def following(exchanges: int, at: int = at) -> Conversation:
                return _excerpt(example, bounds[0], bounds[at], bounds[at + exchanges])

            taken = ruler.most(following, len(bounds) - 1 - at, taken)
            if taken and following(taken).answer_turns():
                parts.append(following(taken))
            else:
                why = (
                    "has no answer to train on, and does not fit together with an exchange that has one"
                    if taken
                    else "is over the limit by itself"
                )
                left_out.append((example.origin(bounds[at]).turn, f"The exchange that begins here {why}"))
            at += max(taken, 1)
        if not parts:
            raise CannotFitError("each of its exchanges is over the limit by itself")
        return Fitted(parts, left_out)


def answer_columns(example: Completion | Conversation, **beside: object) -> Record:
    """Give a prompt and its answer under TRL's column names."""
    if isinstance(example, Completion):
        return {"prompt": example.prompt, "completion": example.completion, **beside}
    messages, cut = example.messages, example.prompt_turns
    turns = (
        {"messages": messages} if cut is None else {"prompt": messages[:cut], "completion": messages[cut:]}
    )
    extras = {"tools": example.tools, "chat_template_kwargs": example.template_kwargs}
    return turns | beside | {key: value for key, value in extras.items() if value is not None}


def _render(
    chats: list[Conversation], model: Model
) -> Iterator[list[tuple[Conversation, Rendered | RowError]]]:
    """Render conversations, in batches of a bounded size."""
    batch: list[tuple[Conversation, Rendered | RowError]] = []
    characters = 0
    for chat in chats:
        try:
            rendered = model.renderer(chat).render_with_spans(chat)
        except RenderError as error:
            hint = _OVER_LIMIT_HINT if isinstance(error, RenderLimitError) else None
            batch.append((chat, RowError(Cause.RENDER_ERROR, f"The row does not render: {error}", hint=hint)))
            continue
        if model.image_tokens:
            expanded = _with_images(chat, rendered, model.image_tokens)
            if isinstance(expanded, RowError):
                batch.append((chat, expanded))
                continue
            rendered = expanded
        if batch and characters + len(rendered.text) > _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
        characters += len(rendered.text)
        batch.append((chat, rendered))
    yield batch


def _image_sizes(chat: Conversation) -> list[ImageSize]:
    """List the sizes of a conversation's images, or none unless all of them could be opened."""
    sizes = [each.size for each in chat.images or () if each.size]
    return sizes if len(sizes) == len(chat.images or ()) else []


def _with_images(chat: Conversation, rendered: Rendered, tokens: ImageTokens) -> Rendered | RowError:
    """Put the images' tokens in their places, as far as the images are known."""
    written, sizes = rendered.text.count(tokens.token), _image_sizes(chat)
    if written != (images := len(chat.images or ())) and (images or not any(chat.media_parts())):
        message = (
            f"The rendered row has the image token {tokens.token} {count(written, 'time')}, "
            f"but the row has {count(images, 'image')}"
        )
        return RowError(Cause.IMAGE_TOKEN_COUNT, message, chat.path)
    try:
        return tokens.expand(rendered, sizes) if sizes else rendered
    except ImageRefusedError as error:
        pixels = listed(f"{width}×{height}" for width, height in sizes)
        return RowError(
            Cause.IMAGE_REFUSED, f"The processor refuses an image of {pixels} pixels: {error}", chat.path
        )


def _encode_rendered(
    batch: list[tuple[Conversation, Rendered | RowError]], encoder: Encoder
) -> Iterator[EncodedRow]:
    model, due = encoder.model, [each for _, each in batch if isinstance(each, Rendered) and not each.encoded]
    texts, is_causal = [each.text for each in due], model.config.kind == "causal"
    spans: list[list[Span] | None] = [None] * len(texts)
    if is_causal:
        all_ids, spans = encode_with_spans(model, encoder.engine, texts, [each.spans for each in due])
    else:  # It takes no labels from turns, and offsets are dear.
        all_ids = encoder.engine.encode(texts, special=False).rows()
    encoded = zip(all_ids, spans, strict=True)
    for chat, rendered in batch:
        if isinstance(rendered, RowError):
            yield EncodedRow(errors=(rendered,))
            continue
        ids, answers = rendered.encoded or next(encoded)
        if model.tokenizer.sanitizes and not np.array_equal(ids, sanitized := _sanitized_ids(model, chat)):
            ids, answers = sanitized, None
        tokens = Tokens(ids, text=rendered.text, has_every_turn=rendered.has_every_turn)
        tokens.has_images = bool(chat.images and model.image_tokens and _image_sizes(chat))
        if is_causal and not rendered.has_every_turn:
            tokens.stripped = stripped_turns(model.renderer(chat), chat, rendered.text)
            # With nothing left to learn, chat/reasoning-stripped rejects the row instead.
            tokens.masks_stripped = encoder.masks_stripped and not set(chat.answer_turns()) <= {
                *tokens.stripped
            }
        try:
            if is_causal and (rendered.why_no_spans or answers is None):
                raise SpansUnknownError(
                    rendered.why_no_spans or "the tokenizer gives no offsets for this row"
                )
            if answers is not None and not chat.awaits_answer:
                assign_loss(tokens, chat, answers, encoder.train_on)
        except SpansUnknownError as error:
            if encoder.train_on != "all" or chat.prompt_turns or any(map(is_weighted_out, chat.messages)):
                message = f"The assistant's turns cannot be located: {error}"
                yield EncodedRow((tokens,), (RowError(Cause.NO_SPANS, message),))
                continue
            tokens.loss = [(0, len(ids))]
        yield EncodedRow((tokens,))


def _sanitized_ids(model: Model, example: Conversation) -> Ids:
    engine = model.reference
    assert isinstance(engine, TransformersEngine)
    arguments = {"tools": example.tools, **(example.template_kwargs or {})}
    ids = engine.tokenizer.apply_chat_template(
        example.messages, chat_template=model.template_override, return_dict=False, **arguments
    )
    return Encoded.of([ids]).flat


def truncate_prompt(example: Example, ruler: Ruler) -> Fitted:
    """Drop the oldest exchanges of every side, and then the middle of the prompt. The answer stays whole."""
    first = example.sides[0]
    if isinstance(first, Conversation):
        starts = _exchange_starts(first)
        # The exchange of the last answer stays, and so does all of an answer that the row sets apart.
        last = first.prompt_turns - 1 if first.prompt_turns else max(first.answer_turns(), default=0)
        end = None if first.prompt_turns else next((each for each in starts if each > last), None)
        starts = [each for each in starts if each <= last] or starts[:1]

        def newest(exchanges: int, whole: Example = example) -> Example:
            return whole.map_sides(lambda side: _excerpt(side, starts[0], starts[-exchanges], end))

        if kept := ruler.most(newest, len(starts), len(starts)):
            return Fitted([newest(kept)])
        example = newest(1)

    # A short question beside a long document stays whole, unless cutting the document is not enough.
    lengths = _prompt_lengths(example.sides[0])
    longest = max(lengths, key=lengths.__getitem__, default=0)
    for turns in ([longest], list(lengths)) if lengths else ():

        def cut(spare: int, turns: list[int] = turns) -> Example:
            return example.map_sides(lambda side: _with_cut_prompt(side, turns, _LEAST_OF_PROMPT + spare - 1))

        if spare := ruler.most(cut, lengths[longest], 2 * ruler.limit):
            return Fitted([cut(spare)])
    has_tools = isinstance(first, Conversation) and first.tools
    taking = "the tools' definitions and the answer leave" if has_tools else "the answer leaves"
    raise CannotFitError(f"{taking} no room for a prompt")


def _exchange_starts(conversation: Conversation) -> list[int]:
    """List the turn after the system prompt, then each request that parts no call from its result."""
    roles = conversation.roles
    first = next((at for at, role in enumerate(roles) if role not in SYSTEM_ROLES), len(roles))
    starts, result_follows = [], False
    for at in range(len(roles) - 1, first, -1):
        result_follows = roles[at] == "tool" or (result_follows and roles[at] != "assistant")
        if roles[at] == "user" and roles[at - 1] == "assistant" and not result_follows:
            starts.append(at)
    return [first, *reversed(starts)]


def _excerpt(whole: Conversation, preamble: int, start: int, end: int | None = None) -> Conversation:
    """Keep the system prompt, and the turns from `start` to `end`."""
    return replace(
        whole,
        fields=[],
        origins=None,
        messages=whole.messages[:preamble] + whole.messages[start:end],
        roles=whole.roles[:preamble] + whole.roles[start:end],
        prompt_turns=whole.prompt_turns and whole.prompt_turns - (start - preamble),
    )


def _prompt_lengths(side: Example) -> dict[int, int]:
    """Measure the turns that may be cut. A tool's result is data, which a cut would break."""
    if isinstance(side, Completion):
        return {0: len(side.prompt)}
    assert isinstance(side, Conversation)
    turns = enumerate(zip(side.roles[: side.prompt_turns], side.messages, strict=False))
    return {at: len(turn["content"]) for at, (role, turn) in turns if role in (*SYSTEM_ROLES, "user")}


def _with_cut_prompt(side: Completion | Conversation, turns: list[int], kept: int) -> Example:
    if isinstance(side, Completion):
        return replace(side, fields=[], prompt=without_middle(side.prompt, kept))
    messages = [
        {**turn, "content": without_middle(turn["content"], kept)} if at in turns else turn
        for at, turn in enumerate(side.messages)
    ]
    return replace(side, messages=messages)
