"""Read the facts that matter from a model's config.json and generation_config.json."""

from typing import Any

from tokcheck.model.spec import ConfigSpec, Kind

Config = dict[str, Any]

# sliding_window is not a limit, and a RoPE factor is already part of max_position_embeddings.
_WINDOW_KEYS = (
    "max_position_embeddings",
    "n_positions",
    "n_ctx",
    "max_seq_len",
    "context_length",
    "model_max_length",
    "max_target_positions",
    "max_encoder_position_embeddings",
    "seq_length",
    "max_sequence_length",
    "max_seq_length",
    "seq_len",
)
_TEXT_SECTIONS = ("text_config", "llm_config", "decoder", "generator", "text_encoder")
# Their positions are numbered from after the padding index.
_OFFSET_POSITIONS = ("roberta", "xlm-roberta", "xlm-roberta-xl", "camembert", "longformer", "mpnet")
_IMPLAUSIBLE = 10**10


def read_config(config: Config, generation: Config, kind: Kind) -> ConfigSpec:
    """Only what the files state counts: a config class's default may not be this model's value."""
    sections = [*(config[name] for name in _TEXT_SECTIONS if isinstance(config.get(name), dict)), config]
    stops = next((each["eos_token_id"] for each in (generation, *sections) if "eos_token_id" in each), None)
    return ConfigSpec(
        kind=kind,
        context_window=next(filter(None, map(_context_window, sections)), None),
        embedding_rows=next(filter(_is_size, (section.get("vocab_size") for section in sections)), None),
        stop_ids=tuple(each for each in (stops if isinstance(stops, list) else [stops]) if type(each) is int),
    )


def _context_window(section: Config) -> int | None:
    window: int | None = next(filter(_is_size, map(section.get, _WINDOW_KEYS)), None)
    if window and section.get("model_type") in _OFFSET_POSITIONS:
        padding = section.get("pad_token_id")
        return window - (padding if type(padding) is int else 1) - 1
    return window


def _is_size(value: Any) -> bool:
    return type(value) is int and 0 < value < _IMPLAUSIBLE
