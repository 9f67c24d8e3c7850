"""Take values from a trainer's config, and keep a record of what was taken and what was not."""

import glob
import json
import os
import reprlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings.config import Values, typed
from tokcheck.core.settings.declared import READING
from tokcheck.targets.trainers.job import Condition, Taken, TrainerDataset, TrainingJob, Unmodelled

Kind = TypeVar("Kind")

_KINDS = {str: "text", bool: "true or false", dict: "a table", list: "a list"}
# A tokcheck.toml may set these, and the trainer knows nothing of it.
_OF_THE_JOB = ("model", "revision", "tokenizer", "chat_template", "max_length", "target", "packing")


@dataclass
class Notes:
    trainer: str
    file: Path
    # The settings that flags give.
    overridden: Collection[str]
    settings: Values = field(default_factory=lambda: dict.fromkeys((*_OF_THE_JOB, *READING)))
    taken: list[Taken] = field(default_factory=list)
    unmodelled: list[Unmodelled] = field(default_factory=list)
    templates: dict[str, str] = field(default_factory=dict)
    limit_key: str | None = None
    has_default_limit: bool = False

    def job(self, datasets: list[TrainerDataset]) -> TrainingJob:
        datasets = [
            replace(dataset, limit_key=self.limit_key, has_default_limit=self.has_default_limit)
            for dataset in datasets
        ]
        taken, unmodelled = (*dict.fromkeys(self.taken),), (*dict.fromkeys(self.unmodelled),)
        return TrainingJob(
            self.trainer, str(self.file), self.settings, (*datasets,), taken, unmodelled, self.templates
        )


@dataclass(frozen=True)
class ConfigTable:
    """The config, or a table inside it. A key that is null counts as absent."""

    values: Mapping[str, Any]
    notes: Notes
    # Such as "datasets[0].".
    prefix: str = ""

    def get(self, key: str, kind: type[Kind]) -> Kind | None:
        value = self.values.get(key)
        if value is None or isinstance(value, kind):
            return value
        raise self.error(f"{self.prefix}{key} must be {_KINDS[kind]}, and is {shown(value)}")

    def text(self, key: str, default: str = "") -> str:
        return self.get(key, str) or default

    def texts(self, key: str) -> list[str]:
        """One, or a list."""
        value = self.values.get(key)
        texts = [] if value is None else value if isinstance(value, list) else [value]
        if not all(isinstance(each, str) for each in texts):
            raise self.error(f"{self.prefix}{key} must be text or a list of texts, and is {shown(value)}")
        return texts

    def table(self, key: str) -> "ConfigTable":
        return ConfigTable(self.get(key, dict) or {}, self.notes, f"{self.prefix}{key}.")

    def tables(self, key: str) -> Iterator["ConfigTable"]:
        entries = {f"{key}[{at}]": entry for at, entry in enumerate(self.get(key, list) or ())}
        return map(ConfigTable(entries, self.notes, self.prefix).table, entries)

    def error(self, message: str) -> TokcheckError:
        return TokcheckError(f"{self.notes.file}: {message}.")

    def take(self, setting: str, key: str, default: Any = None) -> None:
        value = self.values.get(key)
        if isinstance(value, list | dict):
            raise self.error(f"{self.prefix}{key} cannot be {shown(value)}")
        if value is not None or default is not None:
            origin = f"{self.notes.file}: {self.prefix}{key}"
            self.choose(setting, typed(setting, default if value is None else value, origin), key, default)

    def take_model(self, setting: str, key: str) -> None:
        if name := self.text(key):
            self.choose(setting, self.located(name), key)

    def take_limit(self, key: str, default: int) -> None:
        self.take("max_length", key, default)
        if "max_length" not in self.notes.overridden:
            self.notes.limit_key, self.notes.has_default_limit = key, self.values.get(key) is None

    def choose(self, setting: str, value: Any, key: str, default: Any = None) -> None:
        """`value` follows from what the config has under `key`, or else from `default`."""
        self.notes.settings[setting] = value
        self.note(key, default, setting)

    def note(self, key: str, default: Any = None, setting: str = "") -> None:
        value = self.values.get(key, default)
        value = default if value is None and key != "max_length" else value
        is_given = self.values.get(key) is not None or value is None
        origin: Any = (
            "overridden" if setting in self.notes.overridden else "config" if is_given else "default"
        )
        self.notes.taken.append(Taken(self.prefix + key, shown(value), origin))

    def skip(self, key: str, effect: str, only: Condition | None = None) -> None:
        value = self.values.get(key)
        what = f"{self.prefix}{key}" + (" is not set" if value is None else f" is {shown(value)}")
        changes_tokens = not effect.startswith(_HARMLESS)
        self.notes.unmodelled.append(
            Unmodelled(self.prefix + key, f"{what}, so {effect}", changes_tokens, only)
        )

    def skip_if_set(self, effects: Mapping[str, str], usual: Mapping[str, Any] = {}) -> None:
        for key, effect in effects.items():
            value = self.values.get(key)
            if value is not None and (value != usual[key] if key in usual else value):
                self.skip(key, effect)

    def located(self, written: str) -> str:
        """Trainers take a path from the working directory. Failing that, the config's folder is tried."""
        path = os.path.expanduser(written)  # noqa: PTH111
        beside = os.path.normpath(self.notes.file.parent / path)
        return beside if not _exists(path) and _exists(beside) and "://" not in path else path


def _exists(path: str) -> bool:
    return os.path.lexists(path) or (glob.has_magic(path) and bool(glob.glob(path, recursive=True)))  # noqa: PTH207


def shown(value: Any) -> str:
    """Short, whatever YAML's aliases make of it."""
    if isinstance(value, str):
        return value if len(value) <= 120 else f"{value[:60]}..."
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return shown(", ".join(value[:20]))
    return json.dumps(value) if value is None or isinstance(value, int | float) else reprlib.repr(value)


# What follows from a setting that tokcheck does not model.
REMOTE_CODE = {
    "trust_remote_code": "the job may run the model's own code, which here needs --trust-remote-code"
}
FIXED_STEPS = "the job is as long as that, and the cost here is for whole epochs"
FEWER_ROWS = "the job takes other rows, or fewer; all are checked and priced"
HELD_OUT = "some rows are held out at random; all are priced, and leakage into those is not checked"
OTHER_TOKENS = "the job's tokenizer differs from the one used here"
OTHER_TEXT = "the job renders other text than is counted here"
OTHER_LOSS = "other tokens carry loss than are counted here"
NOT_A_KEY = "the config may be for another version or script"
# With these, each row that is trained on still has the ids and loss that were checked.
_HARMLESS = (*REMOTE_CODE.values(), FIXED_STEPS, FEWER_ROWS, HELD_OUT, NOT_A_KEY)
