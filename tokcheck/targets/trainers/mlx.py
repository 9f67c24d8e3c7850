"""Read the YAML of `mlx_lm.lora`. The keys are those of mlx-lm 0.32."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tokcheck.core.example import Document
from tokcheck.core.row import Row
from tokcheck.core.settings.config import Values
from tokcheck.core.wording import listed, quoted
from tokcheck.formats.layout import TrainerColumns
from tokcheck.targets.trainers import effects
from tokcheck.targets.trainers.config_table import ConfigTable
from tokcheck.targets.trainers.exports import is_read_by_mlx
from tokcheck.targets.trainers.job import Misreading, Script, TrainerDataset
from tokcheck.targets.trainers.loading import from_hub
from tokcheck.targets.trainers.recipes.mlx import Mlx

NAME = "mlx-lm"
MARKS = {"fine_tune_type", "iters", "lora_parameters", "mask_prompt", "num_layers", "adapter_path"}

_COLUMNS = {"prompt": "prompt", "completion": "completion", "chat": "messages", "text": "text"}


def read(config: ConfigTable) -> list[TrainerDataset]:
    config.take_path("model", "model")
    config.take("max_length", "max_seq_length", 2048)
    config.take("batch_size", "batch_size", 4)
    config.choose(
        "method", "full" if config.text("fine_tune_type") == "full" else "lora", "fine_tune_type", "lora"
    )
    masks = bool(config.get("mask_prompt", bool))
    config.choose("train_on", "last" if masks else "all", "mask_prompt", False)
    config.job.settings |= {"target": "mlx"}
    config.skip_if_set(effects.REMOTE_CODE, "trust_remote_code")
    config.skip_if_set(effects.FIXED_STEPS, "iters")
    config.skip_if_set("the job reads those datasets instead of `data`", "hf_dataset")
    columns = {part: config.text(f"{part}_feature", name) for part, name in _COLUMNS.items()}
    features = {f"{part}_feature": name for part, name in columns.items()}
    config.job.script = Script("for_mlx", "mlx_lm", partial(job_for_script, features))

    masks = config.job.value("train_on") != "all"
    dataset = TrainerDataset(NAME, layout=_layout(columns), recipe=Mlx(masks), asked_as="")
    dataset = replace(dataset, misreads=partial(_misread, tuple(columns.values()), masks))
    if not (name := config.text("data")):
        return [dataset]
    config.note("data")
    if not (folder := Path(config.located(name))).exists():
        return [from_hub(dataset, name, "train", "")]
    files = (folder / f"{split}.jsonl" for split in ("valid", "test"))
    held_out = (
        replace(dataset, paths=(str(file),), is_held_out=True, split=file.stem)
        for file in files
        if file.exists()
    )
    return [
        replace(each, loader="jsonl")
        for each in (replace(dataset, paths=(str(folder / "train.jsonl"),)), *held_out)
    ]


def job_for_script(features: dict[str, str], settings: Values) -> dict[str, Any]:
    own = {"model": settings["model"], "trust_remote_code": settings["trust_remote_code"]}
    return features | own | {"mask_prompt": settings["train_on"] != "all"}


def _layout(columns: dict[str, str]) -> TrainerColumns | None:
    """Give the columns that the config renames. The usual ones are found without help."""
    if (columns["prompt"], columns["completion"]) != ("prompt", "completion"):
        return TrainerColumns((("prompt", columns["prompt"]), ("answer", columns["completion"])))
    if columns["chat"] != "messages":
        return TrainerColumns((("turns", columns["chat"]),), (("tools", "tools"),))
    return TrainerColumns((("text", columns["text"]),)) if columns["text"] != "text" else None


def _misread(columns: tuple[str, ...], masks: bool, row: Row) -> Misreading | None:
    if not is_read_by_mlx(row, columns):
        message = (
            f"mlx-lm would refuse or misread rows of this shape ({listed(map(quoted, row.record or ()))})"
        )
        return Misreading("shape", message, "Train on the output of `tokcheck prepare --target mlx`.")
    if masks and isinstance(row.example, Document):
        return Misreading("mask", "With mask_prompt, mlx-lm refuses plain text", "Remove mask_prompt.")
    return None
