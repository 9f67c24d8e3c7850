"""Hash what a tokenizer and its chat template do, whatever their names and however they were saved.

Prepared folders store the hashes, so a change to what is hashed needs a new manifest version.
"""

import hashlib
from functools import lru_cache
from typing import Any

import msgspec

from tokcheck.io.manifest import Fingerprints
from tokcheck.model.model import Model

# They show the normalizer and the splitting rules, which libraries write down in many ways.
_PROBES = [
    "The quick brown fox doesn't jump; it's WE'LL I'M they'Re.",
    "  Steps:\n\n1. Boil.\r\n\n2. Add  2b,   3 eggs\n\t1234567890 3.14159  ",
    "def f(x):\n    return {'a': [x ** 2]}  # ----- ===== .....",
    "café cafe\u0301 Ångström ﬁ x² İstanbul no\u00a0break 你好，世界！Привет مرحبا नमस्ते 👍",
]


class _Pieces(msgspec.Struct):
    merges: list[str | list[str]] = []


class _Backend(msgspec.Struct):
    model: _Pieces


@lru_cache(maxsize=4)
def fingerprint_model(model: Model) -> Fingerprints:
    spec, engine = model.tokenizer, model.reference
    merges = msgspec.json.decode(spec.backend, type=_Backend).model.merges if spec.backend else []
    probes = [*_PROBES, " ".join(f"a{token.text} " for token in spec.added_tokens)]
    vocabulary = engine.vocabulary()
    tokenizer = _sha256(
        sorted(vocabulary, key=vocabulary.__getitem__),
        sorted(vocabulary.values()),
        [merge if isinstance(merge, str) else " ".join(merge) for merge in merges],
        [ids.tolist() for ids in engine.encode(probes, special=True).rows()],
        [spec.special_tokens.get(role) for role in ("bos_token", "eos_token")],
    )
    # Jinja drops one newline at the end, and editors add one.
    templates = sorted((name, source.removesuffix("\n")) for name, source in model.templates.items())
    return Fingerprints(tokenizer, _sha256(templates) if templates else None)


def _sha256(*parts: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()
