"""Count tokens for a model that only its service has: with tiktoken, or else with a stand-in tokenizer."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np
from msgspec.structs import replace

from tokcheck.core.errors import TokcheckError
from tokcheck.core.example import (
    REASONING_KEYS,
    Conversation,
    Message,
    content_texts,
    unwrap_tool,
)
from tokcheck.core.row import Span, Tokens
from tokcheck.core.targets import Billing, Target
from tokcheck.io.embedded import as_text
from tokcheck.model.loading.spec import AddedToken, ConfigSpec, Hosted, ModelSpec, Reference, TokenizerSpec
from tokcheck.model.tokenizers.engines import Encoded, Engine
from tokcheck.model.tokenizers.stretches import encode_any_length

# Texts, and numbers of tokens that the service adds; then whether they carry loss.
Section = tuple[Sequence[str | int], bool]

# Stands for each token that the service adds around the text. No tokenizer has this id, and it is not UTF-8.
FRAME = 2**32 - 1
_FRAME_TEXT = "<|frame|>"
# It has Llama 3's multilingual vocabulary, and no gate. docs/how-to/services.md compares it with others.
STAND_IN = "HuggingFaceTB/SmolLM3-3B"
_DIGITS_IN_THREES = r"|\\p{N}{1,3}"


def hosted_spec(target: Target, load: Callable[[Reference], ModelSpec] | None) -> ModelSpec:
    """Describe a service's model. `load` is None when the user has named a tokenizer to count with."""
    assert target.service is not None
    assert target.model is not None
    hosted = Hosted(target.offer.encoding, target.service.billing)
    frame = AddedToken(FRAME, _FRAME_TEXT, special=True)
    tokenizer = TokenizerSpec(backend=None, special_tokens={}, added_tokens=[frame], templates={})
    if load and not hosted.encoding:
        tokenizer = _stand_in(target.model, load)
    return ModelSpec(
        Reference(target.model), tokenizer, ConfigSpec("causal", target.limits.max_tokens), hosted
    )


def _stand_in(model: str, load: Callable[[Reference], ModelSpec]) -> TokenizerSpec:
    """Load the stand-in, with digits split singly as Gemini's are, or numbers could count half."""
    try:
        tokenizer = load(Reference(STAND_IN)).tokenizer
    except TokcheckError as error:
        raise TokcheckError(
            f"The tokens of {model} are estimated with the tokenizer of {STAND_IN}, which does not load. "
            f"Name another with --tokenizer. {error}"
        ) from None
    if not tokenizer.backend or _DIGITS_IN_THREES not in tokenizer.backend:
        raise TokcheckError(
            f"The tokenizer of {STAND_IN} has changed: "
            "use --tokenizer to name another one to estimate tokens with."
        )
    backend = tokenizer.backend.replace(_DIGITS_IN_THREES, _DIGITS_IN_THREES.removesuffix("{1,3}"), 1)
    return replace(tokenizer, backend=backend, special_tokens={}, templates={})


class TiktokenEngine:
    def __init__(self, encoding: str) -> None:
        try:
            import tiktoken
        except ImportError:
            raise TokcheckError(
                "This model's tokens are counted with tiktoken: run `pip install tiktoken`."
            ) from None
        try:
            self._encoding = tiktoken.get_encoding(encoding)
        except Exception as error:  # It downloads the file with requests, whose errors are its own.
            raise TokcheckError(
                f"tiktoken cannot load {encoding} ({type(error).__name__}). Run once with a network "
                "connection, or set TIKTOKEN_CACHE_DIR to a folder that has the file."
            ) from None

    def encode(self, texts: list[str], special: bool) -> Encoded:
        # Content is only ever text to the service, even where it spells <|endoftext|>.
        return Encoded.of([self._encoding.encode_ordinary(text) for text in texts])

    def encode_targets(self, texts: list[str]) -> Encoded:
        return self.encode(texts, special=False)

    def encode_pairs(self, pairs: list[tuple[str, str]]) -> tuple[Encoded, Encoded]:
        encoded = self.encode(list(map(" ".join, pairs)), special=False)
        return encoded, Encoded(np.zeros_like(encoded.flat), encoded.bounds)

    def encode_with_offsets(self, texts: list[str]) -> tuple[Encoded, list[list[Span]] | None]:
        return self.encode(texts, special=False), None

    def decode(self, ids: list[int]) -> str:
        spell = self._encoding.decode_single_token_bytes
        spelt = b"".join(_FRAME_TEXT.encode() if id == FRAME else spell(id) for id in ids)
        return spelt.decode(errors="replace")

    def vocabulary(self) -> dict[str, int]:
        return {}


def count_sections(rows: list[list[Section]], engine: Engine) -> Iterator[Tokens]:
    """Count each row as its service would, whose own template is not known."""
    texts = [piece for row in rows for pieces, _ in row for piece in pieces if isinstance(piece, str)]
    encoded = iter(encode_any_length(texts, engine))
    for row in rows:
        parts, loss, length = [np.zeros(0, np.uint32)], [], 0
        for pieces, is_trained in row:
            own = [
                next(encoded) if isinstance(each, str) else np.full(each, FRAME, np.uint32) for each in pieces
            ]
            start, length = length, length + sum(map(len, own))
            parts += own
            loss += [(start, length)] * is_trained
        yield Tokens(np.concatenate(parts), loss, loss)


def chat_sections(chat: Conversation, billing: Billing, only_last: bool) -> Iterator[Section]:
    """Divide a conversation into the texts and the fixed tokens that its service bills."""
    closing = min(1, billing.message_tokens)
    trained = set(chat.answer_turns(only_last))
    yield [as_text(unwrap_tool(tool)) for tool in chat.tools or ()], False
    for at, (role, message) in enumerate(zip(chat.roles, chat.messages, strict=True)):
        name = [str(message["name"])] if message.get("name") and role != "tool" else []
        opening = billing.message_tokens - closing + billing.name_tokens * len(name)
        yield [opening, *[role] * closing, *name], False
        yield [*_billed_texts(message), closing], at in trained
    yield [billing.example_tokens], False


def _billed_texts(message: Message) -> list[str]:
    calls = map(unwrap_tool, message.get("tool_calls") or ())
    called = chain.from_iterable((call.get("name"), call.get("arguments")) for call in calls)
    values = (*map(message.get, REASONING_KEYS), *content_texts(message), *called)
    return [as_text(each) for each in values if each is not None]
