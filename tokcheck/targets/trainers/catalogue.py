"""Read a config with the trainer that its keys point to. To add one, give it a module and list it here."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings.config import Values
from tokcheck.core.settings.declared import READING, FileSettings, flattened
from tokcheck.targets.trainers import axolotl, llama_factory, llama_factory_v1, mlx, trl
from tokcheck.targets.trainers.asking import ask_trainer
from tokcheck.targets.trainers.config_table import ConfigTable, load_yaml
from tokcheck.targets.trainers.job import TrainerDataset, TrainingJob

# A tokcheck.toml may set these, and the trainer knows nothing of it, so a job starts with them unset.
_JOB_SETTINGS = (
    *("model", "revision", "tokenizer", "chat_template", "target"),
    *("max_length", "max_completion_length", "packing"),
)


class Trainer(Protocol):
    """A trainer's module provides these."""

    NAME: str
    # Top-level keys, of which any one marks a config as this trainer's.
    MARKS: set[str]

    def read(self, config: ConfigTable) -> list[TrainerDataset]:
        """Take the job's settings from the config, and list its datasets."""


# The first whose mark a config has reads it. LLaMA-Factory's configs have TRL's marks too.
TRAINERS: tuple[Trainer, ...] = (axolotl, llama_factory_v1, llama_factory, mlx, trl)
_NO_SUCH_LOSS = ((axolotl, "last"), (llama_factory_v1, "last"), (llama_factory_v1, "all"))


def read_job(file: Path, overridden: Values, has_paths: bool, asks: bool = True) -> TrainingJob:
    """Read a trainer's config. Flags give the `overridden` settings, and with `has_paths` the data too.

    With `asks`, the trainer's own preprocessing is used where that is needed and at hand.
    """
    document = load_yaml(file)
    trainer = next((each for each in TRAINERS if each.MARKS & document.keys()), None)
    if trainer is None:
        names = ", ".join(each.NAME for each in TRAINERS)
        raise TokcheckError(
            f"{file} is not a config of a known trainer ({names}): it has none of their keys."
        )
    usual = flattened(FileSettings())
    job = TrainingJob(
        trainer.NAME, str(file), {name: usual[name] for name in (*_JOB_SETTINGS, *READING)}, overridden
    )
    config = ConfigTable(document, job)
    datasets = trainer.read(config)
    if not job.settings["model"] and "model" not in overridden:
        raise config.error(f"it is read as a config of {trainer.NAME}, and names no model: add --model")
    trained = [dataset for dataset in datasets if not dataset.is_held_out]
    if not trained or not (has_paths or trained[0].paths):
        raise config.error(f"it is read as a config of {trainer.NAME}, and names no training data")
    key, is_default = (job.limit.key, job.limit.origin == "default") if job.limit else (None, False)
    kwargs = document.get("chat_template_kwargs")
    thinks = (kwargs if isinstance(kwargs, dict) else document).get("enable_thinking")
    shared: dict[str, Any] = {"has_default_limit": is_default, "changes": job.changes, "thinks": thinks}
    job.datasets = [replace(each, limit_key=each.limit_key or key, **shared) for each in datasets]
    if asks and overridden.get("train_on") and (trainer, overridden["train_on"]) in _NO_SUCH_LOSS:
        raise config.error(
            f"{trainer.NAME} has no setting for --train-on {overridden['train_on']}: leave it out"
        )
    if asks:
        ask_trainer(job, overridden)
    elif trainer is llama_factory_v1:
        raise config.error(
            f"{trainer.NAME} does not accept token ids, so tokcheck can only check its data: "
            "run `tokcheck lint`"
        )
    elif any(each.format != "model's" for each in datasets):
        job.notes.append(
            f"the rows are rendered with the model's template, and not with {trainer.NAME}'s own"
        )
    return job
