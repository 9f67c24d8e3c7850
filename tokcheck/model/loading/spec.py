"""Everything tokcheck knows about a model, as plain data that can be cached and sent to a worker."""

from typing import Literal

from msgspec import Struct

from tokcheck.core.settings.declared import FileSettings
from tokcheck.core.targets import Billing

Kind = Literal["causal", "encoder", "encoder-decoder"]


class Reference(Struct, frozen=True):
    """A model as the user named it."""

    name: str
    revision: str | None = None
    trust_remote_code: bool = False


def references(settings: FileSettings) -> tuple[Reference, Reference] | None:
    """The base model and the tokenizer that training will use, which are usually the same."""
    name = settings.model or settings.tokenizer
    if not name:
        return None
    base = Reference(name, settings.revision, settings.trust_remote_code)
    if settings.tokenizer and settings.tokenizer != name:
        return base, Reference(settings.tokenizer, None, settings.trust_remote_code)
    return base, base


class AddedToken(Struct, frozen=True):
    id: int
    text: str
    special: bool


class TokenizerSpec(Struct, frozen=True, kw_only=True):
    # AutoTokenizer's own pipeline, which is not always the repository's tokenizer.json.
    # None when it cannot be reproduced exactly, so every run must load transformers.
    backend: str | None
    unigram: bool = False
    split_special_tokens: bool = False
    # The tokenizer keeps control tokens in chat content as plain text.
    sanitizes: bool = False
    # By role: bos_token, eos_token and the like. Templates see these as variables.
    special_tokens: dict[str, str]
    added_tokens: list[AddedToken]
    # By name: "default", "tool_use" and others.
    templates: dict[str, str]
    # Each id's length in bytes as uint16, where a text's tokens spell its bytes. It stands in for offsets.
    byte_lengths: bytes | None = None
    # Of a Llama-style tokenizer: see metaspace.py.
    prepend_scheme: str | None = None
    # Of a BERT- or T5-style tokenizer: see wordwise.py.
    is_wordwise: bool = False
    composes_accents: bool = False
    # The bytes that a byte-level vocabulary has no token for.
    missing_bytes: bytes = b""
    # tokenizer.json without its vocabulary, when its other steps give other ids than AutoTokenizer's.
    file_steps: str | None = None

    @property
    def is_byte_level(self) -> bool:
        return self.byte_lengths is not None and not self.prepend_scheme


class Size(Struct, frozen=True):
    parameters: int
    # Those in the experts that a token does not pass through.
    idle: int
    # Layers times the width of their attention.
    attention_width: int | None
    source: str
    is_quantized: bool = False


class Hosted(Struct, frozen=True):
    """Of a model that only its service has."""

    # Of tiktoken. With none, counts are estimates.
    encoding: str | None
    billing: Billing


class ConfigSpec(Struct, frozen=True):
    kind: Kind
    context_window: int | None = None
    embedding_rows: int | None = None
    stop_ids: tuple[int, ...] = ()
    size: Size | None = None


class ModelSpec(Struct, frozen=True):
    reference: Reference
    tokenizer: TokenizerSpec
    config: ConfigSpec
    hosted: Hosted | None = None
    # Of the Hub repository that its files came from.
    commit: str | None = None
