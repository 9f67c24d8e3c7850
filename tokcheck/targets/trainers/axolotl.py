"""Axolotl's YAML. The keys are those of axolotl 0.19."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from tokcheck.core.example import ROLES
from tokcheck.core.row import Row
from tokcheck.formats.layout import TrainerColumns
from tokcheck.formats.row_format import Spelling
from tokcheck.targets.trainers.config_table import (
    FEWER_ROWS,
    FIXED_STEPS,
    HELD_OUT,
    OTHER_LOSS,
    OTHER_TEXT,
    OTHER_TOKENS,
    REMOTE_CODE,
    ConfigTable,
)
from tokcheck.targets.trainers.job import Misreading, TrainerDataset
from tokcheck.targets.trainers.loading import LOADERS, from_files, from_folder, from_hub, whole_split
from tokcheck.targets.trainers.turns import misspelt_turn

NAME = "Axolotl"
MARKS = ("base_model",)

# With all three, a dataset is taken as it is, whatever its type.
_TOKENIZED = ("input_ids", "attention_mask", "labels")
_BY_NAME = {".parquet": "parquet", ".arrow": "arrow", ".csv": "csv", ".txt": "text"}
_OWN_FORMAT = "Axolotl uses a format of its own, and counts here are estimates"
_UNMODELLED = {
    **REMOTE_CODE,
    **dict.fromkeys(
        ("tokens", "added_tokens_overrides", "tokenizer_use_mistral_common", "tokenizer_legacy"),
        OTHER_TOKENS,
    ),
    **dict.fromkeys(("chat_template_kwargs", "default_system_message", "skip_prepare_dataset"), OTHER_TEXT),
    "eot_tokens": OTHER_LOSS,
    **dict.fromkeys(("dataset_exact_deduplication", "min_sample_len"), FEWER_ROWS),
    "val_set_size": HELD_OUT,
    "max_steps": FIXED_STEPS,
}
_OF_A_DATASET = {
    **dict.fromkeys(
        ("drop_system_message", "split_thinking", "field_thinking", "template_thinking_key"), OTHER_TEXT
    ),
    "input_transform": OTHER_TEXT,
    "field_tools": 'its tools may be lost: axolotl 0.19 accepts the key, and still reads only "tools"',
    **dict.fromkeys(("roles_to_train", "train_on_eos", "train_on_eot", "message_field_training"), OTHER_LOSS),
    "message_field_training_detail": OTHER_LOSS,
    **dict.fromkeys(("shards", "skip"), FEWER_ROWS),
}
_USUAL = {
    "roles_to_train": ["assistant"],
    "field_tools": "tools",
    **dict.fromkeys(("train_on_eos", "train_on_eot"), "turn"),
    **dict.fromkeys(("field_thinking", "template_thinking_key"), "reasoning_content"),
}


def read(config: ConfigTable) -> list[TrainerDataset]:
    config.take_model("model", "base_model")
    config.take("revision", "revision_of_model")
    config.take_model("tokenizer", "tokenizer_config")
    config.take_limit("sequence_len", 512)
    config.note("excess_length_strategy", "drop")
    config.take("epochs", "num_epochs", 1)
    config.take("batch_size", "micro_batch_size")
    config.take("packing", "sample_packing")
    config.choose("method", "lora" if config.text("adapter") else "full", "adapter", "none")
    config.choose(
        "train_on", "all" if config.get("train_on_inputs", bool) else "assistant", "train_on_inputs", False
    )
    config.skip_if_set(_UNMODELLED)
    special = config.table("special_tokens")
    special.skip_if_set({str(key): OTHER_TOKENS for key in special.values if key != "pad_token"})

    drops = config.text("excess_length_strategy", "drop") == "drop"
    datasets = []
    for key in ("datasets", "pretraining_dataset", "test_datasets"):
        if isinstance(name := config.values.get(key), str):
            config = replace(config, values={**config.values, key: [{"path": name}]})
        for entry in config.tables(key):
            entry.skip_if_set(_OF_A_DATASET, _USUAL)
            dataset = _typed(config, entry, "pretrain" if key == "pretraining_dataset" else "")
            datasets.append(
                _loaded(entry, replace(dataset, is_held_out=key == "test_datasets", drops_long_rows=drops))
            )
    return datasets


def _loaded(entry: ConfigTable, dataset: TrainerDataset) -> TrainerDataset:
    name, files = entry.text("path"), entry.texts("data_files")
    if not name:
        raise entry.error(f"{entry.prefix}path is missing")
    entry.note("data_files" if files and name in LOADERS else "path")
    split = whole_split(entry, "split", "test" if dataset.is_held_out else "train")
    path, loader = Path(entry.located(name)), entry.text("ds_type")
    loader = loader or next((each for ending, each in _BY_NAME.items() if ending in name), "json")
    known = loader if loader in LOADERS else None
    if files and (path.is_dir() or name in LOADERS):
        return from_files(dataset, entry, files, name if name in LOADERS else known)
    if path.is_dir():
        return from_folder(dataset, entry, str(path), split, entry.text("name"))
    if (
        path.is_file()
        or name.count("/") != 1
        or name.startswith(".")
        or path.suffix in (".json", ".jsonl", *_BY_NAME)
    ):
        return from_files(dataset, entry, [name], known)
    pinned = "@".join(filter(None, (name, entry.text("revision"))))
    return from_hub(dataset, pinned, split, entry.text("name"), files)


def _typed(config: ConfigTable, entry: ConfigTable, default: str) -> TrainerDataset:
    """What the dataset's `type` makes of its rows."""
    if isinstance(entry.values.get("type"), dict):
        return _with_own_format(entry, None if config.text("rl") else _user_defined(entry.table("type")))
    kind = entry.text("type", default)
    entry.note("type", default or "none")
    if kind.startswith("sharegpt"):
        hint = "Use `type: chat_template`, with field_messages and message_property_mappings."
        return TrainerDataset(
            NAME, problem=Misreading("type", f"axolotl 0.19 refuses `type: {kind}`", hint), format="own"
        )
    if not kind:
        return TrainerDataset(NAME, looks_up=() if config.text("rl") else _TOKENIZED)
    if kind.partition(".")[0] == "chat_template" and config.text("rl") in ("", "dpo", "ipo", "simpo"):
        return _with_template(config, entry, _chat(entry, is_pair=bool(config.text("rl"))))
    if kind in ("completion", "pretrain"):
        column = entry.text("field" if kind == "completion" else "text_column", "text")
        return TrainerDataset(
            NAME, layout=TrainerColumns((("text", column),)), looks_up=(column,), splits_long_rows=True
        )
    if kind.partition(":")[0] == "alpaca":
        return _with_own_format(
            entry, TrainerColumns((("prompt", "instruction"), ("answer", "output")), (("input", "input"),))
        )
    return _with_own_format(entry, None)


def _user_defined(fields: ConfigTable) -> TrainerColumns:
    prompt, answer, input, system = (
        fields.text(f"field_{name}", name) for name in ("instruction", "output", "input", "system")
    )
    return TrainerColumns((("prompt", prompt), ("answer", answer)), (("input", input), ("system", system)))


def _with_own_format(entry: ConfigTable, layout: TrainerColumns | None) -> TrainerDataset:
    entry.skip("type", _OWN_FORMAT if layout else f"{_OWN_FORMAT}; which columns it needs is not checked")
    return TrainerDataset(
        NAME, layout=layout, looks_up=tuple(dict(layout.needed).values()) if layout else (), format="own"
    )


def _chat(entry: ConfigTable, is_pair: bool) -> TrainerDataset:
    keys, listed = entry.table("message_property_mappings"), entry.table("roles")
    roles = {written: str(role) for role in listed.values for written in listed.texts(role)}
    spelling = Spelling(
        keys.text("role", entry.text("message_field_role", "role")),
        keys.text("content", entry.text("message_field_content", "content")),
        (*({role: role for role in ROLES} | (roles or {"human": "user", "gpt": "assistant"})).items(),),
        parses_arguments=True,
    )
    turns = entry.text("field_messages", "messages")
    if is_pair:
        sides = ((side, entry.text(f"field_{side}", side)) for side in ("chosen", "rejected"))
        layout = TrainerColumns((("prompt", turns), *sides), spelling=spelling)
    else:
        layout = TrainerColumns(
            (("turns", turns),), (("system", "system"), ("tools", "tools")), spelling, ("attention_mask",)
        )
    return TrainerDataset(NAME, layout=layout, misreads=partial(_misreading, layout, is_pair))


def _with_template(config: ConfigTable, entry: ConfigTable, dataset: TrainerDataset) -> TrainerDataset:
    has_own = entry.text("chat_template", "tokenizer_default") != "tokenizer_default"
    table = entry if has_own or entry.text("chat_template_jinja") else config
    choice, jinja = table.text("chat_template"), table.text("chat_template_jinja")
    if jinja and choice in ("", "jinja"):
        table.note("chat_template_jinja", setting="chat_template")
        name = (
            f"{table.prefix}chat_template_jinja in {table.notes.file}"
            if "{" in jinja
            else table.located(jinja)
        )
        table.notes.templates |= {name: jinja} if "{" in jinja else {}
        return replace(dataset, settings={"chat_template": name})
    if choice in ("", "tokenizer_default"):
        return dataset
    table.skip(
        "chat_template",
        "Axolotl uses a template of its own, and counts here are estimates",
        "with its own format",
    )
    return replace(
        dataset, format="own if none" if choice.startswith("tokenizer_default_fallback_") else "own"
    )


def _misreading(layout: TrainerColumns, is_pair: bool, row: Row) -> Misreading | None:
    record, column = row.record or {}, layout.needed[0][1]
    if all(name in record for name in _TOKENIZED):
        return None
    for part, name in layout.needed:
        if record.get(name) is None:
            key = "field_messages" if name == column else f"field_{part}"
            message = f'Axolotl reads "{name}", which the row does not have'
            return Misreading(key, message, f"Name the row's own column in {key}, or choose another type.")
    if is_pair and isinstance(record[column], str):
        return None
    assert layout.spelling is not None
    return misspelt_turn(record[column], column, layout.spelling, NAME, "message_property_mappings and roles")
