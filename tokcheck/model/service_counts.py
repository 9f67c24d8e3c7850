"""Count tokens for a model that only its service has: with tiktoken, or else by a rule of thumb."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from tokcheck.core.errors import TokcheckError
from tokcheck.core.example import (
    REASONING_KEYS,
    Completion,
    Conversation,
    Document,
    Message,
    function_of,
    is_text_part,
)
from tokcheck.core.row import Ids, Span, Tokens
from tokcheck.core.targets import Billing, Target
from tokcheck.model.engines import Encoded, Engine
from tokcheck.model.spec import AddedToken, ConfigSpec, Hosted, ModelSpec, Reference, TokenizerSpec
from tokcheck.read.embedded import as_text

# Stands for each token that the service adds around the text. No tokenizer has this id, and it is not UTF-8.
FRAME = 2**32 - 1
_FRAME_TEXT = "<|frame|>"


def hosted_spec(target: Target) -> ModelSpec:
    assert target.service is not None
    assert target.model is not None
    frame = AddedToken(FRAME, _FRAME_TEXT, special=True)
    tokenizer = TokenizerSpec(backend=None, special_tokens={}, added_tokens=[frame], templates={})
    hosted = Hosted(target.offer.encoding, target.service.billing)
    return ModelSpec(
        Reference(target.model), tokenizer, ConfigSpec("causal", target.limits.max_tokens), hosted
    )


class _Counter:
    """What the two have in common with an exact engine."""

    def encode(self, texts: list[str], special: bool) -> Encoded:
        raise NotImplementedError

    def _bytes_of(self, id: int) -> bytes:
        raise NotImplementedError

    def encode_targets(self, texts: list[str]) -> Encoded:
        return self.encode(texts, special=False)

    def encode_with_offsets(self, texts: list[str]) -> tuple[Encoded, list[list[Span]] | None]:
        return self.encode(texts, special=False), None

    def decode(self, ids: list[int]) -> str:
        pieces = (_FRAME_TEXT.encode() if id == FRAME else self._bytes_of(id) for id in ids)
        return b"".join(pieces).decode(errors="replace")

    def vocabulary(self) -> dict[str, int]:
        return {}


class TiktokenEngine(_Counter):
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
                f"tiktoken cannot load {encoding} ({type(error).__name__}). It needs the network once, "
                "or a folder with the file in TIKTOKEN_CACHE_DIR."
            ) from None

    def encode(self, texts: list[str], special: bool) -> Encoded:
        # Content is only ever text to the service, even where it spells <|endoftext|>.
        return Encoded.of([self._encoding.encode_ordinary(text) for text in texts])

    def _bytes_of(self, id: int) -> bytes:
        return bytes(self._encoding.decode_single_token_bytes(id))


class RuleOfThumb(_Counter):
    """Four bytes of UTF-8 to a token, which in English is Google's four characters. The bytes are the id."""

    def encode(self, texts: list[str], special: bool) -> Encoded:
        padded = [data + bytes(-len(data) % 4) for data in map(str.encode, texts)]
        bounds = np.cumsum([0, *map(len, padded)], dtype=np.int64) // 4
        return Encoded(np.frombuffer(b"".join(padded), "<u4"), bounds)

    def _bytes_of(self, id: int) -> bytes:
        return id.to_bytes(4, "little").rstrip(b"\0")


def counted(
    example: Document | Completion | Conversation, engine: Engine, billing: Billing, only_last: bool
) -> Tokens:
    """The example as its service would count it. The service's own template is not known."""
    if isinstance(example, Document):
        ids = engine.encode([example.text], special=False).flat
        return Tokens(ids, [(0, len(ids))])
    if isinstance(example, Completion):
        encoded = engine.encode([example.prompt, example.completion], special=False)
        answer = [(int(encoded.bounds[1]), len(encoded.flat))]
        return Tokens(encoded.flat, answer, answer)

    def frames(number: int) -> Ids:
        return np.full(number, FRAME, np.uint32)

    def encode(texts: Sequence[str]) -> Ids:
        return engine.encode(list(texts), special=False).flat

    closing = min(1, billing.message_tokens)
    trained = set(example.answer_turns(only_last))
    parts = [encode([as_text(function_of(tool)) for tool in example.tools or ()])]
    answers, length = [], len(parts[0])
    for at, (role, message) in enumerate(zip(example.roles, example.messages, strict=True)):
        name = [str(message["name"])] if message.get("name") and role != "tool" else []
        opening = billing.message_tokens - closing + billing.name_tokens * len(name)
        head, body = (
            (frames(opening), encode([role] * closing + name)),
            (encode(_texts_of(message)), frames(closing)),
        )
        start = length + sum(map(len, head))
        length = start + sum(map(len, body))
        parts += (*head, *body)
        answers += [(start, length)] * (at in trained)
    return Tokens(np.concatenate([*parts, frames(billing.example_tokens)]), answers, answers)


def _texts_of(message: Message) -> list[str]:
    content = message.get("content") or ""
    said = [content] if isinstance(content, str) else [part["text"] for part in content if is_text_part(part)]
    calls = map(function_of, message.get("tool_calls") or ())
    called = chain.from_iterable((call.get("name"), call.get("arguments")) for call in calls)
    return [as_text(each) for each in (*map(message.get, REASONING_KEYS), *said, *called) if each is not None]
