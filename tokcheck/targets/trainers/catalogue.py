"""Read a config with the trainer that its keys point to. To add one, give it a module and list it here."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from tokcheck.core.errors import TokcheckError, first_line, os_cause
from tokcheck.targets.trainers import axolotl, llama_factory, trl
from tokcheck.targets.trainers.config_table import ConfigTable, Notes
from tokcheck.targets.trainers.job import TrainingJob

# The first that has one of its marks. LLaMA-Factory shares TRL's.
_TRAINERS = (axolotl, llama_factory, trl)
_MOST_BYTES = 1 << 20


def read_job(file: Path, overridden: Collection[str], has_paths: bool) -> TrainingJob:
    """`overridden` are the settings that flags give, and `has_paths` says that the data is named too."""
    document = _load(file)
    trainer = next((each for each in _TRAINERS if any(key in document for key in each.MARKS)), None)
    if trainer is None:
        names = ", ".join(each.NAME for each in _TRAINERS)
        raise TokcheckError(
            f"{file} is not a config of a known trainer ({names}): it has none of their keys."
        )
    config = ConfigTable(document, Notes(trainer.NAME, file, overridden))
    datasets = trainer.read(config)
    if not config.notes.settings["model"] and "model" not in overridden:
        raise config.error(f"it is read as a config of {trainer.NAME}, and names no model: add --model")
    trained = [dataset for dataset in datasets if not dataset.is_held_out]
    if not trained or not (has_paths or trained[0].paths):
        raise config.error(f"it is read as a config of {trainer.NAME}, and names no training data")
    return config.notes.job(datasets)


def _load(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as opened:
            content = opened.read(_MOST_BYTES + 1)
        document = yaml.safe_load(content) if len(content) <= _MOST_BYTES else None
    except OSError as error:
        raise TokcheckError(f"Cannot read {file}: {os_cause(error)}.") from None
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise TokcheckError(f"{file}{line} is not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise TokcheckError(f"{file} is not valid YAML: {first_line(error)}.") from None
    if not isinstance(document, dict):
        raise TokcheckError(
            f"{file} is not a trainer's config, which is a table of settings in YAML or JSON."
        )
    return document
