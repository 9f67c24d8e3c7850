"""Read LLaMA-Factory's YAML, and its dataset_info.json. The keys are those of version 0.9.5."""

import json
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from tokcheck.core.errors import did_you_mean, os_cause
from tokcheck.core.row import Row
from tokcheck.core.settings.config import Values
from tokcheck.core.wording import listed, quoted
from tokcheck.formats.known.tokenized import ID_COLUMNS
from tokcheck.formats.layout import TrainerColumns
from tokcheck.formats.row_format import Spelling
from tokcheck.io.sources import folders
from tokcheck.model.loading.changes import ModelChanges
from tokcheck.targets.trainers import effects
from tokcheck.targets.trainers.config_table import ConfigTable
from tokcheck.targets.trainers.job import Misreading, Script, TrainerDataset
from tokcheck.targets.trainers.loading import SUFFIXES, from_hub, misspelt_turn, plain_text, whole_split

NAME = "LLaMA-Factory"
MARKS = {"stage", "finetuning_type", "cutoff_len", "dataset_dir", "dataset", "template", "tokenized_path"}

# In the others, a row is plain text or a prompt alone.
_ASKED_STAGES = ("sft", "dpo", "rm", "kto")
_TOKEN_COLUMNS = (*ID_COLUMNS, "position_ids", "images", "videos", "audios")
# The defaults of `columns`, and tokcheck's names for those that it calls otherwise.
_COLUMNS = {"prompt": "instruction", "query": "input", "response": "output", "messages": "conversations"}
_PARTS = {"query": "input", "response": "answer", "kto_tag": "label"}
# Each tag of a role, with its default and the role that it stands for.
_ROLE_TAGS = {
    "user_tag": ("human", "user"),
    "assistant_tag": ("gpt", "assistant"),
    "observation_tag": ("observation", "tool"),
    "function_tag": ("function_call", "function_call"),
    "system_tag": ("system", "system"),
}


def read(config: ConfigTable) -> list[TrainerDataset]:
    config.take_path("model", "model_name_or_path")
    config.take("revision", "model_revision")
    config.take("max_length", "cutoff_len", 2048)
    config.take("epochs", "num_train_epochs", 3)
    config.take("batch_size", "per_device_train_batch_size")
    config.take("packing", "neat_packing" if config.values.get("neat_packing") else "packing")
    is_full = config.text("finetuning_type") in ("full", "freeze")
    config.choose("method", "full" if is_full else "lora", "finetuning_type", "lora")
    if config.get("train_on_prompt", bool):
        config.choose("train_on", "all", "train_on_prompt")
    else:
        train_on = "last" if config.get("mask_history", bool) else "assistant"
        config.choose("train_on", train_on, "mask_history", False)
    config.note("stage", "sft")
    config.job.settings["target"] = "llamafactory"
    config.take_path("media_dir", "media_dir")
    if config.values.get("rope_scaling"):
        config.note("rope_scaling")
        config.job.changes = ModelChanges(window=config.job.value("max_length"))
    _note_harmless(config)
    if (
        (name := config.text("tokenized_path"))
        and (folder := Path(config.located(name))).is_dir()
        and any(folder.iterdir())
    ):
        return _tokenized(config, folder)
    _skip_unmodelled(config)
    config.job.script = Script("for_llamafactory", "llamafactory", partial(_job_for_script, config))

    datasets: list[TrainerDataset] = []
    for key in ("dataset", "eval_dataset"):
        names = [name.strip() for each in config.texts(key) for name in each.split(",")]
        if names:
            config.note(key)
        for name in names:
            asked_as = name if config.text("stage", "sft") in _ASKED_STAGES else None
            datasets.append(
                replace(_dataset(config, name), is_held_out=key == "eval_dataset", asked_as=asked_as)
            )
    return datasets


def _note_harmless(config: ConfigTable) -> None:
    skip = config.skip_if_set
    skip(effects.REMOTE_CODE, "trust_remote_code")
    skip(effects.FEWER_ROWS, "max_samples", mix_strategy="concat")
    skip(effects.HELD_OUT, "val_size")
    skip(effects.FIXED_STEPS, max_steps=-1)


def _skip_unmodelled(config: ConfigTable) -> None:
    follows = config.text("stage", "sft") in _ASKED_STAGES
    if config.text("stage") != "pt":
        config.skip_template("template", follows)
    skip = partial(config.skip_if_set, trainer_follows=follows)
    skip(
        effects.OTHER_TOKENS,
        "add_tokens",
        "add_special_tokens",
        "new_special_tokens_config",
        "split_special_tokens",
    )
    skip(effects.OTHER_TEXT, "default_system", "tool_format", "preserve_thinking", enable_thinking=True)
    config.skip_if_set(effects.NOT_PREPARED, "default_system", only="when prepared", enable_thinking=True)


def _tokenized(config: ConfigTable, folder: Path) -> list[TrainerDataset]:
    """Describe a folder of ids, which the job reads in place of its datasets."""
    config.note("tokenized_path")
    dataset = TrainerDataset(NAME, (str(folder),), looks_up=("input_ids", "labels"), misreads=_misread_ids)
    if folders.is_saved_dataset(folder):
        return [dataset]
    if not folders.is_dataset_dict(folder):
        hint = "Write it with `tokcheck prepare --target llamafactory`."
        return [
            replace(
                dataset,
                problem=Misreading("path", "LLaMA-Factory takes only a `save_to_disk` folder here", hint),
            )
        ]
    read = (each for each in folders.list_splits(folder) if each == "train" or each.startswith("validation"))
    return [replace(dataset, paths=(str(folder / each),), is_held_out=each != "train") for each in read]


def _misread_ids(row: Row) -> Misreading | None:
    if others := [key for key in row.record or () if key not in _TOKEN_COLUMNS]:
        message = f"LLaMA-Factory's collator fails on other columns, such as {quoted(others[0])}"
        return Misreading(
            "columns", message, "Write the folder with `tokcheck prepare --target llamafactory`."
        )
    return None


def _job_for_script(config: ConfigTable, settings: Values) -> dict[str, Any]:
    folder = config.text("dataset_dir", "data")
    index = config.located(str(Path(folder, "dataset_info.json")))
    return {
        **config.values,
        "model_name_or_path": settings["model"],
        "model_revision": settings["revision"],
        "cutoff_len": settings["max_length"],
        "train_on_prompt": settings["train_on"] == "all",
        "mask_history": settings["train_on"] == "last",
        "trust_remote_code": settings["trust_remote_code"],
        "dataset_dir": folder if folder == "ONLINE" else str(Path(index).parent),
        "media_dir": settings["media_dir"],
    }


def _dataset(config: ConfigTable, name: str) -> TrainerDataset:
    """Look a dataset up in dataset_info.json."""
    folder = config.text("dataset_dir", "data")
    if folder == "ONLINE":
        return from_hub(_formatted(config, ConfigTable({}, config.job)), name, "train", "")
    index = Path(config.located(str(Path(folder, "dataset_info.json"))))
    try:
        entries = json.loads(index.read_bytes())
    except OSError as error:
        raise config.error(f"cannot read {index}, which lists its datasets ({os_cause(error)})") from None
    except (ValueError, RecursionError) as error:
        raise config.error(f"{index} is not valid JSON ({error})") from None
    if not isinstance(entries, dict) or name not in entries:
        suggestion = did_you_mean(name, entries if isinstance(entries, dict) else ())
        raise config.error(f'{index} has no dataset "{name}".{suggestion}'.removesuffix("."))
    entry = ConfigTable(entries, config.job).table(name)
    entry.skip_if_set(effects.FEWER_ROWS, "num_samples")
    dataset = _formatted(config, entry)
    if address := entry.text("hf_hub_url"):
        split = whole_split(entry, "split", "train")
        return from_hub(dataset, address, split, entry.text("subset"), [entry.text("folder")])
    if file := entry.text("file_name"):
        return _from_files(dataset, index.parent / file)
    raise config.error(f'"{name}" has no file_name or hf_hub_url in {index}, and tokcheck reads only those')


def _from_files(dataset: TrainerDataset, path: Path) -> TrainerDataset:
    """Point the dataset at a file, or at every file of a folder. Their names give their format."""
    files = (sorted(path.iterdir()) if path.is_dir() else None) or [path]
    loaders = {SUFFIXES.get(file.suffix) for file in files}
    if len(loaders) == 1 and None not in loaders:
        return replace(dataset, paths=tuple(map(str, files)), loader=loaders.pop())
    message = f"LLaMA-Factory takes files of one kind, named {listed(SUFFIXES)}"
    hint = "Unpack or rename the file, and keep other files out of its folder."
    return replace(dataset, paths=(str(path),), problem=Misreading("name", message, hint))


def _formatted(config: ConfigTable, entry: ConfigTable) -> TrainerDataset:
    """Describe what the stage and the entry's `formatting` make of its rows."""
    stage, formatting = config.text("stage", "sft"), entry.text("formatting", "alpaca")
    if formatting not in ("alpaca", "sharegpt", "openai"):
        raise entry.error(f'{entry.prefix}formatting is "{formatting}": choose from alpaca, sharegpt, openai')
    is_pair = bool(entry.get("ranking", bool))
    if is_pair != (stage in ("dpo", "rm")):
        raise entry.error(f"the stage is {stage}, so {entry.prefix}ranking must be {json.dumps(not is_pair)}")
    columns = _named(entry, "columns", _COLUMNS)
    is_chat = formatting != "alpaca"
    if stage == "pt" and not is_chat:
        return plain_text(NAME, columns.get("prompt", ""), config.values.get("packing") is not False)

    needed = ["messages" if is_chat else "prompt"]
    needed += ["chosen", "rejected"] if is_pair else [] if is_chat else ["response"]
    if lacking := [key for key in needed if key not in columns]:
        raise entry.error(f"{entry.prefix}columns must name {listed(lacking)}")
    needed += ["kto_tag"] * ("kto_tag" in columns and stage == "kto")
    optional = ("system", "tools") if is_chat else ("system", "tools", "query", "history")
    parts = _PARTS | {"messages": "prompt" if is_pair else "turns"}
    layout = TrainerColumns(
        tuple((parts.get(key, key), columns[key]) for key in needed),
        tuple((parts.get(key, key), columns[key]) for key in optional if key in columns),
        _spelling(entry) if is_chat else None,
    )
    usual_names = (_COLUMNS.get(key, key) for key in optional)
    return TrainerDataset(
        NAME,
        layout=layout,
        # Its reader of OpenAI's form does without the optional ones.
        looks_up=tuple(name for _, name in (layout.needed if formatting == "openai" else layout.parts)),
        ignores=tuple(name for name in usual_names if name not in columns.values()),
        misreads=partial(_misread, layout, is_pair, formatting == "openai") if is_chat else None,
        format="own code",
        shares_limit=True,
        needs_image_tags=True,
    )


def _named(entry: ConfigTable, key: str, defaults: dict[str, str]) -> dict[str, str]:
    """Read `columns` or `tags`. Giving either at all unsets the defaults that it leaves out."""
    table = entry.table(key)
    given = {name: table.text(name) for name in table.values if table.text(name)}
    return given if key in entry.values else defaults


def _spelling(entry: ConfigTable) -> Spelling:
    defaults = {tag: written for tag, (written, _) in _ROLE_TAGS.items()}
    tags = _named(entry, "tags", defaults | {"role_tag": "from", "content_tag": "value"})
    if lacking := [key for key in ("role_tag", "content_tag") if key not in tags]:
        raise entry.error(f"{entry.prefix}tags must name {listed(lacking)}")
    roles = ((tags[tag], role) for tag, (_, role) in _ROLE_TAGS.items() if tag in tags)
    return Spelling(tags["role_tag"], tags["content_tag"], tuple(roles))


def _misread(layout: TrainerColumns, is_pair: bool, is_openai: bool, row: Row) -> Misreading | None:
    column, spelling = layout.needed[0][1], layout.spelling
    assert spelling is not None
    turns = (row.record or {}).get(column)
    if turns is None:
        return None  # The file lacks the column, or the row has another format. Each has its finding.
    if misspelt := misspelt_turn(turns, column, spelling, NAME, '"tags" in dataset_info.json'):
        return misspelt
    if not is_openai and any(turn.get("tool_calls") for turn in turns):
        hint = 'Set "formatting": "openai" in dataset_info.json.'
        return Misreading("calls", 'In this format LLaMA-Factory ignores "tool_calls"', hint, (column,))
    roles = [dict(spelling.roles)[str(turn[spelling.role_key])] for turn in turns]
    roles = roles[roles[:1] == ["system"] :]
    if is_openai:  # It joins the results of parallel calls.
        roles = [role for last, role in pairwise(["", *roles]) if not last == role == "tool"]
    asks = [role in ("user", "tool") for role in roles]
    if "system" in roles or asks != [True, False] * (len(asks) // 2) + [True] * is_pair:
        message = "LLaMA-Factory skips a row whose turns do not alternate, or that ends with the wrong role"
        return Misreading("order", message, "Merge or remove the turns that break the order.", (column,))
    return None
