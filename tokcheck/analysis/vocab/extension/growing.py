"""Add tokens to a BPE, WordPiece or Unigram vocabulary, keeping every old id."""

import json
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct
from tokenizers import Tokenizer, decoders, models

from tokcheck.model.loading.spec import TokenizerSpec
from tokcheck.model.tokenizers.engines import load_backend
from tokcheck.model.tokenizers.metaspace import SPACE

KINDS = ("BPE", "WordPiece", "Unigram")
TokenOrigin = Literal["data", "glossary", "special"]
# A decoder writes this for bytes that are only a part of a character.
PARTIAL = "\ufffd"
_BYTES = decoders.ByteLevel()


class NewToken(Struct, frozen=True):
    id: int
    # As the vocabulary spells it.
    token: str
    # The old ids that it stands for.
    piece_ids: list[int]
    origin: TokenOrigin


class GrowingVocabulary:
    def __init__(self, spec: TokenizerSpec) -> None:
        self._backend = load_backend(spec)
        pipeline = json.loads(self._backend.to_str())
        self._model: dict[str, Any] = pipeline["model"]
        self.kind: str = self._model["type"]
        self.is_byte_level = '"ByteLevel"' in json.dumps([pipeline["pre_tokenizer"], pipeline["decoder"]])
        self.prefix: str = self._model.get("continuing_subword_prefix") or ""
        self.added_ids = {each.id for each in spec.added_tokens}
        # The added tokens too. The library numbers those that follow the model's afresh, so they would move.
        self.ids: dict[str, int] = self._backend.get_vocab(with_added_tokens=True)
        self.tokens: dict[int, str] = {id: token for token, id in self.ids.items()}
        self.size: int = max(self.tokens) + 1
        self.new: dict[int, NewToken] = {}
        # The token that each new merge makes.
        self.merged: dict[tuple[int, int], int] = {}
        # The new tokens that were added only because BPE needs them on the way to a longer one.
        self.steps: set[int] = set()
        self._built = 0

    def text_of(self, token: str) -> str:
        """Give the text that a token stands for, with its leading space."""
        bare = token.removeprefix(self.prefix).removesuffix(self._model.get("end_of_word_suffix") or "")
        return str(_BYTES.decode([bare])) if self.is_byte_level else bare.replace(SPACE, " ")

    def joined(self, parts: Sequence[int]) -> str:
        first, *rest = (self.tokens[id] for id in parts)
        return first + "".join(token.removeprefix(self.prefix) for token in rest)

    def join(self, parts: Sequence[int], origin: TokenOrigin) -> int | None:
        """Add a token and give its id, or None if it exists: another way to it would change old ids."""
        if (token := self.joined(parts)) in self.ids:
            return None
        id = self._add(token, parts, origin)
        if self.kind == "BPE":
            left, right = parts
            self.merged[left, right] = id
        return id

    def spelt_in_bytes(self, character: str) -> list[int] | None:
        """Give the ids of a character that the model has no token for, if it falls back on bytes."""
        if not self._model.get("byte_fallback") or character.isascii() or character in self.ids:
            return None
        if character.isdigit() or self._normalized(character) != character:
            return None
        ids = [self.ids[token] for byte in character.encode() if (token := f"<0x{byte:02X}>") in self.ids]
        return ids if len(ids) == len(character.encode()) else None

    def add_character(self, character: str, origin: TokenOrigin) -> None:
        if parts := self.spelt_in_bytes(character):
            self._add(character, parts, origin)

    def _normalized(self, text: str) -> str:
        normalizer = self._backend.normalizer
        return str(normalizer.normalize_str(text)).lstrip(SPACE) if normalizer else text

    def _add(self, token: str, parts: Sequence[int], origin: TokenOrigin) -> int:
        id, self.size = self.size, self.size + 1
        self.ids[token], self.tokens[id] = id, token
        old = [each for part in parts for each in (self.new[part].piece_ids if part in self.new else [part])]
        self.new[id] = NewToken(id, token, old, origin)
        return id

    def backend(self) -> Any:
        """Give the whole tokenizer, with the tokens so far."""
        if self._built != len(self.new):
            self._backend.model = self._unigram() if self.kind == "Unigram" else self._listed()
            self._built = len(self.new)
        return self._backend

    def _listed(self) -> Any:
        model: dict[str, Any] = self._model | {"vocab": self.ids}
        if self.kind == "BPE":
            # After all the old ones, so a text is split as before and only then joined further.
            model["merges"] = model["merges"] + [[self.tokens[id] for id in pair] for pair in self.merged]
        return Tokenizer.from_str(json.dumps({"version": "1.0", "model": model})).model

    def _unigram(self) -> Any:
        pieces = list(map(tuple, self._model["vocab"]))
        scores = [score for _, score in pieces]
        for id in range(len(pieces), self.size):
            parts = self.new[id].piece_ids if id in self.new else []
            # Just enough to beat its own pieces, in any grouping.
            score = sum(scores[part] for part in parts) + len(parts) - 1 if parts else min(scores)
            pieces.append((self.tokens.get(id, f"<unused {id}>"), score))
        return models.Unigram(pieces, self._model["unk_id"], self._model["byte_fallback"])
