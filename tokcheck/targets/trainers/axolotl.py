"""Read Axolotl's YAML. The keys are those of axolotl 0.21."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tokcheck.core.settings.config import Values, typed
from tokcheck.model.loading.changes import ModelChanges
from tokcheck.model.loading.spec import MessageHabits
from tokcheck.targets.trainers import effects, loading
from tokcheck.targets.trainers.axolotl_types import dataset_of_type
from tokcheck.targets.trainers.config_table import ConfigTable
from tokcheck.targets.trainers.job import Misreading, Script, TrainerDataset
from tokcheck.targets.trainers.loading import take_generation

NAME = "Axolotl"
MARKS = {"base_model"}

# In the order in which it adds them.
_TOKEN_ROLES = ("bos_token", "eos_token", "pad_token", "unk_token")


def read(config: ConfigTable) -> list[TrainerDataset]:
    config.take_path("model", "base_model")
    config.take("revision", "revision_of_model")
    config.take_path("tokenizer", "tokenizer_config")
    config.take("max_length", "sequence_len", 512)
    config.note("excess_length_strategy", "drop")
    config.take("epochs", "num_epochs", 1)
    config.take("batch_size", "micro_batch_size")
    config.take("packing", "sample_packing")
    config.choose("method", "lora" if config.text("adapter") else "full", "adapter", "none")
    train_on = "all" if config.get("train_on_inputs", bool) else "assistant"
    config.choose("train_on", train_on, "train_on_inputs", False)
    config.job.settings["target"] = "axolotl"
    config.job.changes = _token_changes(config)
    _skip_unmodelled(config)
    if _is_rl(config):
        take_generation(config.table("trl"))

    datasets: list[TrainerDataset] = []
    entries: list[Any] = []
    for key in ("datasets", "pretraining_dataset", "test_datasets"):
        if isinstance(name := config.values.get(key), str):
            config = replace(config, values={**config.values, key: [{"path": name}]})
        for at, entry in enumerate(config.tables(key)):
            dataset = _in_role(config, key, at, _described(config, entry, key))
            if dataset.asked_as is not None:
                dataset = replace(dataset, asked_as=str(len(entries)))
                entries.append(entry.values)
            datasets.append(dataset)
    if entries:
        config.job.script = Script("for_axolotl", "axolotl", partial(_job_for_script, config, entries))
    return datasets


def _is_rl(config: ConfigTable) -> bool:
    return config.text("rl") in ("grpo", "gdpo")


def _token_changes(config: ConfigTable) -> ModelChanges:
    special = config.table("special_tokens")
    roles = {role: special.text(role) for role in _TOKEN_ROLES if special.text(role)}
    added = [
        *((token, True) for token in roles.values()),
        *((token, False) for token in config.texts("tokens")),
        *((token, True) for token in special.texts("additional_special_tokens")),
    ]
    for table, key in (
        *((special, role) for role in roles),
        (config, "tokens"),
        (special, "additional_special_tokens"),
    ):
        if table.values.get(key):
            table.note(key)
    return ModelChanges(
        tuple(roles.items()),
        tuple(dict(added).items()),
        resizes=bool(added),
        habits=MessageHabits(shares_reasoning=False),
    )


def _skip_unmodelled(config: ConfigTable) -> None:
    skip = config.skip_if_set
    skip(effects.REMOTE_CODE, "trust_remote_code")
    skip(effects.OTHER_TOKENS, "added_tokens_overrides", "tokenizer_use_mistral_common")
    skip(effects.OTHER_TOKENS, "tokenizer_legacy", trainer_follows=True)
    skip("its collator renders and masks the rows, which tokcheck does not model", "skip_prepare_dataset")
    skip(effects.FEWER_ROWS, "dataset_exact_deduplication", "min_sample_len")
    skip(effects.HELD_OUT, "val_set_size")
    skip(effects.FIXED_STEPS, "max_steps")


def _described(config: ConfigTable, entry: ConfigTable, key: str) -> TrainerDataset:
    entry.skip_if_set(effects.OTHER_TEXT, "input_transform")
    entry.skip_if_set(
        'its tools are lost: Axolotl accepts the key, and still reads only "tools"', field_tools="tools"
    )
    entry.skip_if_set(effects.FEWER_ROWS, "shards", "skip", "weight")
    return _loaded(
        entry, dataset_of_type(config, entry, "pretrain" if key == "pretraining_dataset" else ""), key
    )


def _in_role(config: ConfigTable, key: str, at: int, dataset: TrainerDataset) -> TrainerDataset:
    """Add what follows from the list that a dataset is in."""
    dataset = replace(dataset, drops_long_rows=config.text("excess_length_strategy", "drop") == "drop")
    if key == "pretraining_dataset" and at:
        hint = "List all the files under data_files in the first entry."
        return replace(
            dataset, problem=Misreading("unread", "Axolotl loads only the first pretraining_dataset", hint)
        )
    if key == "test_datasets" and (limit := config.values.get("eval_sequence_len")) is not None:
        own = {"max_length": typed("max_length", limit, f"{config.job.file}: eval_sequence_len")}
        return replace(
            dataset, settings=dataset.settings | own, limit_key=config.note("eval_sequence_len").key
        )
    return dataset


def _job_for_script(config: ConfigTable, entries: list[Any], settings: Values) -> dict[str, Any]:
    def located(table: Mapping[str, Any]) -> dict[str, Any]:
        jinja = table.get("chat_template_jinja")
        return {**table, "chat_template_jinja": jinja if not jinja or "{" in jinja else config.located(jinja)}

    return located(config.values) | {
        "base_model": settings["model"],
        "revision_of_model": settings["revision"],
        "tokenizer_config": settings["tokenizer"],
        "sequence_len": settings["max_length"],
        "train_on_inputs": settings["train_on"] == "all",
        "trust_remote_code": settings["trust_remote_code"],
        "datasets": list(map(located, entries)),
    }


def _loaded(entry: ConfigTable, dataset: TrainerDataset, key: str) -> TrainerDataset:
    """Point the dataset at the files, the folder or the Hub repository that its entry names."""
    name, files = entry.required("path"), entry.texts("data_files")
    dataset = replace(dataset, is_held_out=key == "test_datasets")
    entry.note("data_files" if files and name in loading.LOADERS else "path")
    split = loading.whole_split(entry, "split", "test" if dataset.is_held_out else "train")
    path = Path(entry.located(name))
    ending = next((each for each in (".parquet", ".arrow", ".csv", ".txt") if each in name), ".json")
    loader = entry.text("ds_type", loading.SUFFIXES[ending])
    known = loader if loader in loading.LOADERS else None
    if files and (path.is_dir() or name in loading.LOADERS):
        paths = tuple(map(entry.located, files))
        return replace(dataset, paths=paths, loader=name if name in loading.LOADERS else known)
    if path.is_dir():
        return loading.from_folder(dataset, entry, str(path), split, entry.text("name"))
    if path.is_file() or name.count("/") != 1 or name.startswith(".") or path.suffix in loading.SUFFIXES:
        return replace(dataset, paths=(entry.located(name),), loader=known)
    pinned = "@".join(filter(None, (name, entry.text("revision"))))
    return loading.from_hub(dataset, pinned, split, entry.text("name"), files)
