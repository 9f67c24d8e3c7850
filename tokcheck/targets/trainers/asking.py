"""Decide whether the trainer's own preprocessing is asked for a job's ids and loss, and in which Python."""

import json
import sys
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings.config import Values
from tokcheck.targets.trainers.job import TrainingJob
from tokcheck.targets.trainers.recipes.remote import Interpreter, Remote

# YAML's aliases can make a small config any size.
_MOST_CHARACTERS = 1 << 22


def ask_trainer(job: TrainingJob, flags: Values) -> None:
    """Give the datasets the trainer's own recipe, if it is named or is needed and installed here."""
    named, script = flags.get("trainer_python"), job.script
    if script is None:
        job.notes += ["--trainer-python is not needed for this job, and was not run"] * bool(named)
        return
    is_needed = any(each.trainer_follows for each in job.unmodelled)
    if not named and not (is_needed and find_spec(script.package)):
        how = f". To check it, add --trainer-python with the Python that has {job.trainer}"
        job.unmodelled = [
            replace(each, reason=each.reason + how * each.trainer_follows) for each in job.unmodelled
        ]
        return
    described = script.describe({"trust_remote_code": False, **job.settings, **flags})
    interpreter = Interpreter(
        str(named or sys.executable), job.trainer, script.name, as_json(described), bool(named)
    )
    job.datasets = [
        each
        if each.asked_as is None
        else replace(each, recipe=Remote(interpreter, each.asked_as, each.format == "model's"))
        for each in job.datasets
    ]
    job.unmodelled = [each for each in job.unmodelled if not each.trainer_follows]
    job.notes.append(f"the ids and the loss come from {job.trainer} itself, run with {interpreter.path}")


def as_json(value: Any) -> str:
    pieces, size = [], 0
    try:
        for piece in json.JSONEncoder(default=str, skipkeys=True).iterencode(value):
            pieces.append(piece)
            if (size := size + len(piece)) > _MOST_CHARACTERS:
                raise ValueError
    except (ValueError, RecursionError):
        raise TokcheckError(
            "The config is too large, or refers to itself, and cannot be given to the trainer."
        ) from None
    return "".join(pieces)
