"""The three ways to turn text into ids. All give AutoTokenizer's ids; they differ in speed."""

import json
from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from typing import Any, Protocol

import numpy as np
import tokenizers
from msgspec import Struct
from numpy.typing import NDArray

from tokcheck.core.row import Ids, Span
from tokcheck.model.metaspace import prefix_test
from tokcheck.model.preload import fast_tokenizer
from tokcheck.model.probes import probe_strings
from tokcheck.model.spec import TokenizerSpec

# A spot check costs twenty times what the same text costs the fast engine.
_SPOT_CHECK_CHARACTERS = 1000


# The parts of a pipeline that a tokenizer class may rebuild.
STEPS = ("normalizer", "pre_tokenizer", "post_processor")


class FastEngineError(Exception):
    """The fast engine gave other ids than the reference, so nothing that it gave can be trusted."""


class Encoded(Struct):
    """The ids of many texts in one array. Text `i` has `flat[bounds[i]:bounds[i + 1]]`."""

    flat: Ids
    bounds: NDArray[np.int64]

    @staticmethod
    def of(rows: Sequence[Sequence[int]]) -> "Encoded":
        bounds = np.cumsum([0, *map(len, rows)], dtype=np.int64)
        return Encoded(np.fromiter(chain.from_iterable(rows), np.uint32, int(bounds[-1])), bounds)

    def rows(self) -> list[Ids]:
        return [self.flat[start:end] for start, end in pairwise(self.bounds.tolist())]


class Engine(Protocol):
    def encode(self, texts: list[str], special: bool) -> Encoded:
        """`special` is `add_special_tokens`."""


class ExactEngine(Engine, Protocol):
    """An engine that needs no other to vouch for it."""

    def encode_targets(self, texts: list[str]) -> Encoded:
        """The decoder's side of an encoder-decoder model."""

    def encode_with_offsets(self, texts: list[str]) -> tuple[Encoded, list[list[Span]] | None]:
        """Without special tokens. Offsets count characters, and are None where the tokenizer has none."""

    def decode(self, ids: list[int]) -> str: ...

    def vocabulary(self) -> dict[str, int]: ...


def load_backend(spec: TokenizerSpec) -> Any:
    assert spec.backend is not None
    backend = tokenizers.Tokenizer.from_str(spec.backend)
    if spec.unigram:
        # The library's JSON parser changes the last digit of some scores, which flips ties.
        model = json.loads(spec.backend)["model"]
        pieces = [(piece, score) for piece, score in model["vocab"]]
        backend.model = tokenizers.models.Unigram(pieces, model["unk_id"], model["byte_fallback"])
    backend.encode_special_tokens = spec.split_special_tokens
    return backend


class ReferenceEngine:
    """`tokenizers`, on the pipeline that AutoTokenizer built."""

    def __init__(self, backend: Any) -> None:
        self._backend = backend

    def encode(self, texts: list[str], special: bool) -> Encoded:
        encodings = self._backend.encode_batch_fast(texts, add_special_tokens=special)
        return Encoded.of([each.ids for each in encodings])

    def encode_targets(self, texts: list[str]) -> Encoded:
        return self.encode(texts, special=True)

    def encode_with_steps(self, texts: list[str], pipeline: str | None) -> Encoded:
        """With another pipeline's steps around this vocabulary, which spares loading a second one."""
        other = tokenizers.Tokenizer.from_str(pipeline) if pipeline else self._backend
        own = {name: getattr(self._backend, name) for name in STEPS}
        try:
            for name in STEPS:
                setattr(self._backend, name, getattr(other, name))
            # One by one: a batch would start threads, and workers are yet to be forked.
            return Encoded.of([self._backend.encode(text).ids for text in texts])
        finally:
            for name, step in own.items():
                setattr(self._backend, name, step)

    def encode_with_offsets(self, texts: list[str]) -> tuple[Encoded, list[list[Span]] | None]:
        encodings = self._backend.encode_batch(texts, add_special_tokens=False)
        return Encoded.of([each.ids for each in encodings]), [each.offsets for each in encodings]

    def decode(self, ids: list[int]) -> str:
        return str(self._backend.decode(ids, skip_special_tokens=False))

    def vocabulary(self) -> dict[str, int]:
        return dict(self._backend.get_vocab())


class TransformersEngine:
    """The live AutoTokenizer, for one that the cache cannot reproduce."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer

    def encode(self, texts: list[str], special: bool) -> Encoded:
        return Encoded.of(self.tokenizer(texts, add_special_tokens=special)["input_ids"] if texts else [])

    def encode_targets(self, texts: list[str]) -> Encoded:
        return Encoded.of(self.tokenizer(text_target=texts)["input_ids"] if texts else [])

    def encode_with_offsets(self, texts: list[str]) -> tuple[Encoded, list[list[Span]] | None]:
        if not texts or not self.tokenizer.is_fast:
            return self.encode(texts, special=False), None
        batch = self.tokenizer(texts, add_special_tokens=False, return_offsets_mapping=True)
        return Encoded.of(batch["input_ids"]), batch["offset_mapping"]

    def decode(self, ids: list[int]) -> str:
        return str(self.tokenizer.decode(ids))

    def vocabulary(self) -> dict[str, int]:
        return dict(self.tokenizer.get_vocab())


class FastEngine:
    """fastokens, with the reference for the rows that it refuses and for spot checks of the rest."""

    def __init__(self, fast: Any, reference: Engine, gets_prefix: Callable[[str], bool] | None) -> None:
        self._fast = fast
        self._gets_prefix = gets_prefix
        self._reference = reference

    @staticmethod
    def load(spec: TokenizerSpec, reference: Engine) -> "FastEngine | None":
        """None where fastokens refuses this tokenizer, or disagrees with the reference on a probe."""
        fast = fast_tokenizer(spec)
        if fast is None:
            return None
        engine = FastEngine(fast, reference, prefix_test(spec))
        probes = probe_strings(token.text for token in spec.added_tokens)
        for special in (False, True):
            ours, theirs = engine._encode(probes, special), reference.encode(probes, special)
            if not (np.array_equal(ours.flat, theirs.flat) and np.array_equal(ours.bounds, theirs.bounds)):
                return None
        return engine

    def encode(self, texts: list[str], special: bool) -> Encoded:
        encoded = self._encode(texts, special)
        short = [index for index, text in enumerate(texts) if len(text) <= _SPOT_CHECK_CHARACTERS]
        if short:
            # A row from the middle, and one that is not ASCII, since engines differ most on those.
            unusual = next((index for index in short if not texts[index].isascii()), short[0])
            for index in {short[len(short) // 2], unusual}:
                self._spot_check(
                    texts[index], encoded.flat[slice(*encoded.bounds[index : index + 2])], special
                )
        elif texts:
            opening = texts[0][:_SPOT_CHECK_CHARACTERS]
            self._spot_check(opening, self._encode([opening], special).flat, special)
        return encoded

    def _spot_check(self, text: str, ids: Ids, special: bool) -> None:
        if not np.array_equal(ids, self._reference.encode([text], special).flat):
            raise FastEngineError

    def _encode(self, texts: list[str], special: bool) -> Encoded:
        test = self._gets_prefix
        given = [f" {text}" if test(text) else text for text in texts] if test else texts
        try:
            flat, bounds = self._fast.encode_batch_flat(given, add_special_tokens=special)
        except ValueError:  # Such as a byte that the vocabulary lacks. Halving finds the rows at fault.
            if len(texts) <= 1:
                return self._reference.encode(texts, special)
            half = len(texts) // 2
            left, right = self._encode(texts[:half], special), self._encode(texts[half:], special)
            joined = np.concatenate([left.bounds, right.bounds[1:] + left.bounds[-1]])
            return Encoded(np.concatenate([left.flat, right.flat]), joined)
        return Encoded(np.frombuffer(flat, "<u4"), np.frombuffer(bounds, "<i8"))
