"""Resolve a model through transformers. Only a cold run, or an unusual tokenizer, comes here."""

import json
import warnings
from functools import cache
from typing import Any

import numpy as np
from msgspec.structs import replace

from tokcheck.core.errors import TokcheckError
from tokcheck.model.loading.adapter import find_adapter, unusable
from tokcheck.model.loading.config import read_config, read_embedder
from tokcheck.model.loading.failures import explain_failure
from tokcheck.model.loading.hub import fetch_file, find_file, read_json
from tokcheck.model.loading.mistral import describe_mistral, is_mistral
from tokcheck.model.loading.older import only_checks_arguments
from tokcheck.model.loading.processor import describe_processor
from tokcheck.model.loading.spec import (
    Adapter,
    AddedToken,
    ConfigSpec,
    Embedder,
    Kind,
    MessageHabits,
    ModelSpec,
    Reference,
    TokenizerSpec,
)
from tokcheck.model.tokenizers import metaspace
from tokcheck.model.tokenizers.engines import STEPS, ReferenceEngine, load_backend
from tokcheck.model.tokenizers.probes import probe_strings
from tokcheck.model.tokenizers.wordwise import is_wordwise

# A class that overrides one of these does something that its backend alone does not.
_BEHAVIOUR = (
    "__call__",
    "_encode_plus",
    "_batch_encode_plus",
    "apply_chat_template",
    "_switch_to_input_mode",
)


def resolve(reference: Reference) -> ModelSpec:
    offline = not can_reach(reference)
    try:
        adapter = find_adapter(reference, offline)
        if adapter:
            return _resolve_adapter(reference, adapter, offline)
        tokenizer = load_tokenizer(reference, offline)
        facts = load_config(reference, tokenizer, offline)
        return ModelSpec(reference, _describe_files(reference, tokenizer, facts, offline), facts)
    except TokcheckError:
        raise
    except Exception as error:
        raise explain_failure(reference, error) from None


def _resolve_adapter(reference: Reference, adapter: Adapter, offline: bool) -> ModelSpec:
    base, lacks_base = adapter.base, not can_reach(adapter.base)
    _require_base(reference, base, lacks_base)
    source = (reference, offline) if adapter.has_tokenizer else (base, lacks_base)
    tokenizer = load_tokenizer(*source)
    facts = load_config(base, tokenizer, lacks_base, reference if adapter.has_processor else None)
    facts = replace(facts, embedder=_embedder(reference, tokenizer, offline) or facts.embedder)
    described = _describe_files(source[0], tokenizer, facts, source[1])
    if adapter.has_tokenizer and len(tokenizer) > (facts.embedding_rows or len(tokenizer)):
        adapter, facts = replace(adapter, adds_tokens=True), replace(facts, embedding_rows=len(tokenizer))
    if adapter.has_lone_template and (file := find_file(reference, "chat_template.jinja", offline)):
        if described.mistral:
            raise unusable(
                reference,
                "its base model uses a mistral-common tokenizer, "
                "which cannot use the adapter's chat template",
            )
        described = replace(described, templates={"default": file.read_text(encoding="utf-8")})
    return ModelSpec(reference, described, facts, adapter=adapter)


def _require_base(reference: Reference, base: Reference, offline: bool) -> None:
    if base.name.startswith((".", "/", "~")) and not base.is_local:
        raise unusable(reference, f"there is no folder {base.name}, which it names as its base model")
    if base.is_local and not find_file(base, "config.json", offline):
        raise unusable(reference, f"its base model {base.name} has no config.json")
    try:
        json.loads(fetch_file(base, "config.json", offline).read_bytes())
    except Exception as error:
        raise unusable(reference, f"its base model {explain_failure(base, error)}") from None


def _describe_files(reference: Reference, tokenizer: Any, facts: ConfigSpec, offline: bool) -> TokenizerSpec:
    """Describe a tokenizer, with what only its files tell."""
    described = describe_tokenizer(tokenizer)
    if described.mistral:
        return described
    steps = _file_steps(described, read_json(reference, "tokenizer.json", offline))
    # A vision model is rendered by its processor, which may keep a template of its own.
    legacy = (
        read_json(reference, "chat_template.json", offline).get("chat_template") if facts.vision else None
    )
    templates = {"default": legacy} if isinstance(legacy, str) else described.templates
    return replace(described, file_steps=steps, templates=templates)


def load_config(
    reference: Reference, tokenizer: Any, offline: bool, processor: Reference | None = None
) -> ConfigSpec:
    """Read a model's config. `processor` names an adapter that has a processor of its own."""
    config = read_json(reference, "config.json", offline)
    generation = read_json(reference, "generation_config.json", offline) if config else {}
    facts = read_config(config, generation, model_kind(config, tokenizer))
    if facts.vision and is_mistral(tokenizer):
        facts = replace(
            facts, vision=replace(facts.vision, why_not="tokcheck passes only the text to mistral-common")
        )
    elif facts.vision:
        facts = replace(facts, vision=describe_processor(processor or reference, facts.vision, offline))
    return replace(facts, embedder=_embedder(reference, tokenizer, offline)) if config else facts


def _embedder(reference: Reference, tokenizer: Any, offline: bool) -> Embedder | None:
    if not read_json(reference, "modules.json", offline):
        return None
    module, model = (
        read_json(reference, f"{name}.json", offline)
        for name in ("sentence_bert_config", "config_sentence_transformers")
    )
    return read_embedder(module, model, tokenizer.model_max_length)


def can_reach(reference: Reference) -> bool:
    """Try the Hub once. With no network, transformers would retry for most of a minute."""
    if reference.is_local:
        return True
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

    try:
        get_hf_file_metadata(hf_hub_url(reference.name, "config.json", revision=reference.revision))
    except (errors.HfHubHTTPError, errors.HFValidationError):
        return True  # The Hub answered, or was never asked. Loading will name the trouble.
    except Exception:  # Which transport errors there are depends on the Hub client's version.
        return False
    return True


def load_tokenizer(reference: Reference, offline: bool) -> Any:
    from transformers import AutoTokenizer

    try:
        with warnings.catch_warnings(action="ignore"):
            tokenizer = AutoTokenizer.from_pretrained(
                reference.name,
                revision=reference.revision,
                trust_remote_code=reference.trust_remote_code,
                local_files_only=offline,
            )
    except Exception as error:
        raise explain_failure(reference, error) from None
    # Given a config and no tokenizer files, transformers builds a tokenizer that knows nothing.
    if not is_mistral(tokenizer) and len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
        raise TokcheckError(f"{reference.name} has no tokenizer files; save the tokenizer there too.")
    return tokenizer


def describe_tokenizer(tokenizer: Any) -> TokenizerSpec:
    """Describe a tokenizer of transformers, with its backend if that alone gives the same ids."""
    if is_mistral(tokenizer):
        return describe_mistral(tokenizer)
    templates = tokenizer.chat_template or {}
    added = sorted(tokenizer.added_tokens_decoder.items())
    special = set(tokenizer.all_special_tokens)
    spec = TokenizerSpec(
        backend=None,
        split_special_tokens=bool(tokenizer.split_special_tokens),
        sanitizes=bool(getattr(tokenizer, "sanitize_control_tokens", False)),
        special_tokens={
            name: token for name, token in tokenizer.special_tokens_map.items() if isinstance(token, str)
        },
        added_tokens=[
            AddedToken(id, each.content, each.special or each.content in special) for id, each in added
        ],
        templates={"default": templates} if isinstance(templates, str) else dict(templates),
        takes_token_types="token_type_ids" in tokenizer.model_input_names,
        habits=_message_habits(),
    )
    if spec.sanitizes or not _is_plain_backend(tokenizer):
        return spec

    try:
        serialized = tokenizer.backend_tokenizer.to_str()
    except Exception:  # tokenizers raises a bare Exception for a component written in Python.
        return spec
    pipeline = json.loads(serialized)
    # A call that truncated or padded before the tokenizer was saved leaves its settings behind.
    pipeline["truncation"] = pipeline["padding"] = None
    merges = pipeline["model"].get("merges", [])
    if all(isinstance(pair, list) and " " not in "".join(pair) for pair in merges) and merges:
        pipeline["model"]["merges"] = [" ".join(pair) for pair in merges]  # The older form loads faster.
    prepend_scheme = metaspace.prepend_scheme(pipeline)
    reproduced = replace(
        spec,
        backend=json.dumps(pipeline, ensure_ascii=False, separators=(",", ":")),
        unigram=pipeline["model"]["type"] == "Unigram",
        byte_lengths=_byte_lengths(pipeline, is_llama_style=bool(prepend_scheme)),
        prepend_scheme=prepend_scheme,
        is_wordwise=is_wordwise(pipeline, tokenizer.backend_tokenizer.normalizer),
        composes_accents=pipeline["normalizer"] == {"type": "NFC"},
        missing_bytes=_missing_bytes(pipeline),
    )
    return reproduced if _reproduces(reproduced, tokenizer) else spec


@cache
def _message_habits() -> MessageHabits:
    """Ask the installed transformers, with a template that tells which keys it was given."""
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast

    tokenizer = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()))
    message = {"role": "assistant", "content": "a", "name": None, "reasoning": "b"}
    template = "{{ messages[0] | join(' ') }}"
    keys = tokenizer.apply_chat_template([message], chat_template=template, tokenize=False).split()
    return MessageHabits(drops_nulls="name" not in keys, shares_reasoning="reasoning_content" in keys)


def _is_plain_backend(tokenizer: Any) -> bool:
    from transformers import PreTrainedTokenizerFast

    methods = ((getattr(type(tokenizer), name, None), name) for name in _BEHAVIOUR)
    return isinstance(tokenizer, PreTrainedTokenizerFast) and all(
        method is getattr(PreTrainedTokenizerFast, name, None) or only_checks_arguments(method)
        for method, name in methods
    )


def _reproduces(spec: TokenizerSpec, tokenizer: Any) -> bool:
    backend = load_backend(spec)
    probes = probe_strings(token.text for token in spec.added_tokens)
    return all(
        [each.ids for each in backend.encode_batch_fast(probes, add_special_tokens=special)]
        == tokenizer(probes, add_special_tokens=special)["input_ids"]
        for special in (False, True)
    )


def _byte_lengths(pipeline: dict[str, Any], is_llama_style: bool) -> bytes | None:
    """Tabulate each token's length in bytes, if the tokens of a text are its bytes in order."""
    pre_tokenizer = pipeline["pre_tokenizer"] or {}
    steps = pre_tokenizer.get("pretokenizers", [pre_tokenizer])
    byte_level = [step for step in steps if step.get("type") == "ByteLevel"]
    model = pipeline["model"]
    if is_llama_style:
        lengths = {id: metaspace.byte_length(token) for token, id in model["vocab"].items()}
    elif (
        model["type"] != "BPE"
        or not byte_level
        or byte_level[0]["add_prefix_space"]
        or pipeline["normalizer"] not in (None, {"type": "NFC"}, {"type": "Sequence", "normalizers": []})
    ):
        return None
    else:  # A byte-level vocabulary spells each byte as one character.
        lengths = {id: len(token) for token, id in model["vocab"].items()}
    lengths |= {token["id"]: len(token["content"].encode()) for token in pipeline["added_tokens"]}
    table = np.zeros(max(lengths) + 1, np.uint16)
    table[list(lengths)] = list(lengths.values())
    return table.tobytes()


def _missing_bytes(pipeline: dict[str, Any]) -> bytes:
    if pipeline["model"]["type"] != "BPE":
        return b""
    # Printable bytes stand for themselves, and the others take the characters from U+0100 on.
    hidden = [*range(33), *range(127, 161), 173]
    spelt = (chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in range(256))
    return bytes(byte for byte, token in enumerate(spelt) if token not in pipeline["model"]["vocab"])


def _file_steps(spec: TokenizerSpec, file: dict[str, Any]) -> str | None:
    if spec.backend is None or not file:
        return None
    steps = {name: file.get(name) for name in STEPS}
    empty = json.dumps({"version": "1.0", **steps, "model": {"type": "BPE", "vocab": {}, "merges": []}})
    engine = ReferenceEngine(load_backend(spec))
    probes = probe_strings(token.text for token in spec.added_tokens)
    ours, theirs = engine.encode(probes, special=True), engine.encode_with_steps(probes, empty)
    return None if np.array_equal(ours.flat, theirs.flat) else empty


def model_kind(config: dict[str, Any], tokenizer: Any) -> Kind:
    """Tell the kind of model from its config, since transformers' own tables of kinds need torch."""
    from transformers import CONFIG_MAPPING

    model_type = config.get("model_type")
    config_class = CONFIG_MAPPING[model_type] if model_type in CONFIG_MAPPING else None  # noqa: SIM401
    if config.get("is_encoder_decoder", getattr(config_class, "is_encoder_decoder", False)) is True:
        return "encoder-decoder"
    architectures = " ".join(config.get("architectures") or ())
    if config.get("is_decoder") or "CausalLM" in architectures or "LMHeadModel" in architectures:
        return "causal"
    has_masks = not is_mistral(tokenizer) and {"cls_token", "mask_token"} <= set(tokenizer.special_tokens_map)
    return "encoder" if "MaskedLM" in architectures or has_masks else "causal"
