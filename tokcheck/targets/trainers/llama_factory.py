"""LLaMA-Factory's YAML, and the dataset_info.json that it points to. The keys are those of version 0.9.5."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

from tokcheck.core.errors import did_you_mean, os_cause
from tokcheck.core.row import Row
from tokcheck.core.wording import listed
from tokcheck.formats.layout import TrainerColumns
from tokcheck.formats.row_format import Spelling
from tokcheck.targets.trainers.config_table import (
    FEWER_ROWS,
    FIXED_STEPS,
    HELD_OUT,
    OTHER_TEXT,
    OTHER_TOKENS,
    REMOTE_CODE,
    ConfigTable,
)
from tokcheck.targets.trainers.job import Misreading, TrainerDataset
from tokcheck.targets.trainers.loading import from_hub, whole_split
from tokcheck.targets.trainers.turns import misspelt_turn

NAME = "LLaMA-Factory"
MARKS = ("stage", "finetuning_type", "cutoff_len", "dataset_dir", "dataset", "template")

_LOADERS = {
    ".json": "json",
    ".jsonl": "json",
    ".csv": "csv",
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".txt": "text",
}
# Giving `columns` or `tags` at all unsets those that it leaves out.
_COLUMNS = {"prompt": "instruction", "query": "input", "response": "output", "messages": "conversations"}
_TAGS = {
    "role_tag": "from",
    "content_tag": "value",
    "user_tag": "human",
    "assistant_tag": "gpt",
    "observation_tag": "observation",
    "function_tag": "function_call",
    "system_tag": "system",
}
_ROLES = {
    "user": "user",
    "assistant": "assistant",
    "observation": "tool",
    "function": "function_call",
    "system": "system",
}
_PARTS = {"query": "input", "response": "answer", "kto_tag": "label"}
_UNMODELLED = {
    **REMOTE_CODE,
    **dict.fromkeys(("add_tokens", "add_special_tokens", "new_special_tokens_config"), OTHER_TOKENS),
    "split_special_tokens": OTHER_TOKENS,
    **dict.fromkeys(
        ("default_system", "tool_format", "enable_thinking", "preserve_thinking"),
        OTHER_TEXT,
    ),
    "tokenized_path": "if that folder exists, the job reads it in place of these files",
    **dict.fromkeys(("max_samples", "mix_strategy"), FEWER_ROWS),
    "val_size": HELD_OUT,
    "max_steps": FIXED_STEPS,
}
_USUAL = {"enable_thinking": True, "mix_strategy": "concat", "max_steps": -1}


def read(config: ConfigTable) -> list[TrainerDataset]:
    config.take_model("model", "model_name_or_path")
    config.take("revision", "model_revision")
    config.take_limit("cutoff_len", 2048)
    config.take("epochs", "num_train_epochs", 3)
    config.take("batch_size", "per_device_train_batch_size")
    config.take("packing", "neat_packing" if config.values.get("neat_packing") else "packing")
    is_full = config.text("finetuning_type") in ("full", "freeze")
    config.choose("method", "full" if is_full else "lora", "finetuning_type", "lora")
    if config.get("train_on_prompt", bool):
        config.choose("train_on", "all", "train_on_prompt")
    else:
        config.choose(
            "train_on", "last" if config.get("mask_history", bool) else "assistant", "mask_history", False
        )
    config.note("stage", "sft")
    if config.text("stage") != "pt":
        effect = "LLaMA-Factory uses a template of its own, and counts here are estimates"
        config.skip("template", effect, "with its own format")
    config.skip_if_set(_UNMODELLED, _USUAL)

    datasets: list[TrainerDataset] = []
    for key in ("dataset", "eval_dataset"):
        names = [name.strip() for each in config.texts(key) for name in each.split(",")]
        if names:
            config.note(key)
        datasets += (replace(_feed(config, name), is_held_out=key == "eval_dataset") for name in names)
    return datasets


def _feed(config: ConfigTable, name: str) -> TrainerDataset:
    folder = config.text("dataset_dir", "data")
    if folder == "ONLINE":
        return from_hub(_formatted(config, ConfigTable({}, config.notes)), name, "train", "")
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
    entry = ConfigTable(entries, config.notes).table(name)
    entry.skip_if_set({"num_samples": FEWER_ROWS})
    dataset = _formatted(config, entry)
    if address := entry.text("hf_hub_url"):
        inside = [entry.text("folder")] if entry.text("folder") else []
        return from_hub(dataset, address, whole_split(entry, "split", "train"), entry.text("subset"), inside)
    if not entry.text("file_name"):
        raise config.error(
            f'"{name}" has no file_name or hf_hub_url in {index}, and tokcheck reads only those'
        )
    return _from_files(dataset, index.parent / entry.text("file_name"))


def _from_files(dataset: TrainerDataset, path: Path) -> TrainerDataset:
    """It reads every file of a folder, and takes their format from their names."""
    files = (sorted(path.iterdir()) if path.is_dir() else None) or [path]
    loaders = {_LOADERS.get(file.suffix) for file in files}
    if len(loaders) == 1 and None not in loaders:
        return replace(dataset, paths=tuple(map(str, files)), loader=loaders.pop())
    message = f"LLaMA-Factory takes files of one kind, named {listed(_LOADERS)}"
    problem = Misreading(
        "name", message, "Unpack or rename the file, and keep other files out of its folder."
    )
    return replace(dataset, paths=(str(path),), problem=problem)


def _formatted(config: ConfigTable, entry: ConfigTable) -> TrainerDataset:
    stage, formatting = config.text("stage", "sft"), entry.text("formatting", "alpaca")
    if formatting not in ("alpaca", "sharegpt", "openai"):
        raise entry.error(f'{entry.prefix}formatting is "{formatting}": choose from alpaca, sharegpt, openai')
    is_pair = bool(entry.get("ranking", bool))
    if is_pair != (stage in ("dpo", "rm")):
        raise entry.error(f"the stage is {stage}, so {entry.prefix}ranking must be {json.dumps(not is_pair)}")
    columns = _named(entry, "columns", _COLUMNS)
    if stage == "pt" and formatting == "alpaca":
        layout = TrainerColumns((("text", columns.get("prompt", "")),))
        is_packed = config.values.get("packing") is not False
        return TrainerDataset(
            NAME, layout=layout, looks_up=(layout.needed[0][1],), splits_long_rows=is_packed
        )

    is_chat = formatting != "alpaca"
    needed = [
        "messages" if is_chat else "prompt",
        *(("chosen", "rejected") if is_pair else ["response"] * (not is_chat)),
    ]
    if lacking := [key for key in needed if key not in columns]:
        raise entry.error(f"{entry.prefix}columns must name {listed(lacking)}")
    needed += ["kto_tag"] * ("kto_tag" in columns and stage == "kto")
    optional = [
        key for key in ("system", "tools", *(() if is_chat else ("query", "history"))) if key in columns
    ]
    parts = _PARTS | {"messages": "prompt" if is_pair else "turns"}
    layout = TrainerColumns(
        tuple((parts.get(key, key), columns[key]) for key in needed),
        tuple((parts.get(key, key), columns[key]) for key in optional),
        _spelling(entry) if is_chat else None,
    )
    unused = ("system", "tools", *(() if is_chat else ("input", "history")))
    return TrainerDataset(
        NAME,
        layout=layout,
        # Its reader of OpenAI's form does without the optional ones.
        looks_up=tuple(name for _, name in (layout.needed if formatting == "openai" else layout.parts)),
        ignores=tuple(name for name in unused if name not in columns.values()),
        misreads=partial(_misreading, layout, is_pair, formatting == "openai") if is_chat else None,
        format="own",
    )


def _named(entry: ConfigTable, key: str, usual: dict[str, str]) -> dict[str, str]:
    table = entry.table(key)
    return (
        {name: table.text(name) for name in table.values if table.text(name)}
        if key in entry.values
        else usual
    )


def _spelling(entry: ConfigTable) -> Spelling:
    tags = _named(entry, "tags", _TAGS)
    if lacking := [key for key in ("role_tag", "content_tag") if key not in tags]:
        raise entry.error(f"{entry.prefix}tags must name {listed(lacking)}")
    roles = ((tags[f"{name}_tag"], role) for name, role in _ROLES.items() if f"{name}_tag" in tags)
    return Spelling(tags["role_tag"], tags["content_tag"], tuple(roles))


def _misreading(layout: TrainerColumns, is_pair: bool, is_openai: bool, row: Row) -> Misreading | None:
    column, spelling = layout.needed[0][1], layout.spelling
    assert spelling is not None
    turns = (row.record or {}).get(column)
    if turns is None:
        return None  # Either the file lacks the column, or the row has another shape. Each has its finding.
    if misspelt := misspelt_turn(turns, column, spelling, NAME, '"tags" in dataset_info.json'):
        return misspelt
    if not is_openai and any(turn.get("tool_calls") for turn in turns):
        hint = 'Set "formatting": "openai" in dataset_info.json.'
        return Misreading("calls", 'In this format LLaMA-Factory ignores "tool_calls"', hint, (column,))
    roles = [dict(spelling.roles)[str(turn[spelling.role_key])] for turn in turns]
    roles = roles[roles[:1] == ["system"] :]
    if is_openai:
        roles = [
            role for role, last in zip(roles, ["", *roles], strict=False) if (role, last) != ("tool", "tool")
        ]
    asks = [role in ("user", "tool") for role in roles]
    if "system" in roles or asks != [True, False] * (len(asks) // 2) + [True] * is_pair:
        message = "LLaMA-Factory skips a row whose turns do not alternate, or end on the wrong side"
        return Misreading("order", message, "Merge or remove the turns that are out of step.", (column,))
    return None
