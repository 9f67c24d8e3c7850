"""The trainers share these ways to find a dataset's files, and to say what they would misread."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tokcheck.core.errors import first_line
from tokcheck.core.row import Row
from tokcheck.core.wording import listed, quoted
from tokcheck.formats.layout import TrainerColumns
from tokcheck.formats.row_format import Spelling
from tokcheck.io.readers.delimited import Delimited
from tokcheck.io.readers.json_document import JsonDocument
from tokcheck.io.readers.text import PlainText
from tokcheck.io.source import Source
from tokcheck.io.sources import folders
from tokcheck.io.sources.hub import PREFIX
from tokcheck.targets.trainers.config_table import ConfigTable
from tokcheck.targets.trainers.effects import FEWER_ROWS
from tokcheck.targets.trainers.job import Misreading, TrainerDataset
from tokcheck.tasks.rl import DEFAULT_COMPLETION_LENGTH

# Each reader of `datasets`, and the formats that it takes.
LOADERS = {
    "json": ("jsonl", "json"),
    "csv": ("csv",),
    "tsv": ("csv",),
    "parquet": ("parquet",),
    "arrow": ("arrow",),
    "text": ("text",),
}
# The reader that a file's name implies.
SUFFIXES = {
    ".json": "json",
    ".jsonl": "json",
    ".csv": "csv",
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".txt": "text",
}


def plain_text(trainer: str, column: str, splits_long_rows: bool) -> TrainerDataset:
    """Describe a dataset that has a document in one column."""
    layout = TrainerColumns((("text", column),))
    return TrainerDataset(trainer, layout=layout, looks_up=(column,), splits_long_rows=splits_long_rows)


def whole_split(entry: ConfigTable, key: str, default: str) -> str:
    """Read the name of a split. A slice such as train[:10%] is checked whole."""
    written = entry.text(key, default)
    name = re.split(r"[\[+]", written)[0].strip()
    if name != written:
        entry.skip(f"{FEWER_ROWS}, of the split {name}", key)
    return name


def from_hub(
    dataset: TrainerDataset, name: str, split: str, subset: str, inside: Collection[str] = ()
) -> TrainerDataset:
    """Point the dataset at a split on the Hub, or at the files and folders `inside` its repository."""
    paths = [f"{PREFIX}{name}/{each}".removesuffix("/") + f"[{split}]" for each in inside or [""]]
    return replace(dataset, paths=tuple(paths), settings=dataset.settings | {"subset": subset or None})


def from_folder(
    dataset: TrainerDataset, entry: ConfigTable, folder: str, split: str, subset: str = "", inner: str = ""
) -> TrainerDataset:
    """Point the dataset at a split of a folder. `datasets` is asked, since names and a card decide it."""
    if folders.is_saved_dataset(Path(folder)):
        return replace(dataset, paths=(folder,))
    if folders.is_dataset_dict(Path(folder)):
        return replace(dataset, paths=(f"{folder}[{split}]",))
    import datasets

    try:
        builder = datasets.load_dataset_builder(folder, subset or None, data_dir=inner or None)
    except Exception as error:  # It runs other libraries' readers, which raise anything.
        raise entry.error(f"`datasets` cannot load {folder} ({first_line(error)})") from None
    by_split = {str(name): files for name, files in builder.config.data_files.items()}
    if split not in by_split:
        raise entry.error(f'{folder} has no split "{split}": `datasets` finds {listed(by_split)} there')
    loader = "tsv" if getattr(builder.config, "sep", None) == "\t" else builder.name
    paths = (os.path.join(folder, os.path.relpath(file, Path(folder).resolve())) for file in by_split[split])  # noqa: PTH118
    return replace(dataset, paths=tuple(paths), loader=loader if loader in LOADERS else None)


def file_misreadings(
    dataset: TrainerDataset, source: Source, columns: Collection[str]
) -> Iterator[Misreading]:
    """Yield what the trainer would get wrong about a file with these columns."""
    if dataset.problem:
        yield dataset.problem
    if why := _why_misloaded(dataset.loader, source):
        hint = "Save the rows as JSON Lines, in a .jsonl file. Or train on the output of `tokcheck prepare`."
        yield Misreading("format", f"{dataset.trainer} {why}", hint)
        return
    if lacking := [name for name in dataset.looks_up if name not in columns]:
        wanted, has = listed(map(quoted, lacking)), listed(map(quoted, columns))
        message = f"{dataset.trainer} looks for {wanted}, and the columns are {has}"
        hint = "Name the file's own columns and format in the trainer's config."
        yield Misreading("columns", message, hint)
    elif ignored := [name for name in dataset.ignores if name in columns]:
        message = f"{dataset.trainer} ignores {listed(map(quoted, ignored))}, which the config does not name"
        yield Misreading("ignored", message, "To train on it, name it in the config.", severity="warning")


def _why_misloaded(loader: str | None, source: Source) -> str | None:
    reader = source.reader
    if source.is_in_memory:
        return None
    if loader and reader.format not in LOADERS.get(loader, (loader,)):
        return f"reads this file as {loader}, and it is {reader.describe()}"
    if not any(reader.format in formats for formats in LOADERS.values()):
        return f"cannot read {reader.describe()}"
    if isinstance(reader, JsonDocument) and reader.layout not in ("array", "objects"):
        return f"would read the whole file as one row, since it is {reader.describe()}"
    if isinstance(reader, Delimited):
        delimiters = {"csv": ",", "tsv": "\t"}.get(loader or "", ",\t")
        is_plain = reader.header.line == 1 and not reader.declares_delimiter and not reader.spaced
        if reader.delimiter not in delimiters or not is_plain:
            between = "tabs" if loader == "tsv" else "commas"
            return (
                f"needs a header on line 1 and only {between} between cells, "
                f"but this file is {reader.describe()}"
            )
    if isinstance(reader, PlainText) and reader.unit != "line":
        return f"reads each line as a row, but this file was checked as {reader.describe()}"
    return None


def misspelt_turn(turns: Any, column: str, spelling: Spelling, trainer: str, keys: str) -> Misreading | None:
    """Find a turn that is not written as the config says. `keys` names the settings that say it."""
    hint = f"Name the keys and roles that the rows use under {keys}."
    if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
        return Misreading("no turns", f"{trainer} wants a list of turns in {quoted(column)}", hint, (column,))
    roles = dict(spelling.roles)
    if any(turn.get(key) == "function_call" for turn in turns for key in ("from", "role")):
        # Taken for an answer, such a turn would be trained as bare text, without the template's markers.
        hint = "Train on the output of `tokcheck prepare`, which converts function_call turns to tool calls."
    for at, turn in enumerate(turns):
        for key in [spelling.role_key] + ([] if turn.get("tool_calls") else [spelling.content_key]):
            if key not in turn:
                message = f"{trainer} looks for {quoted(key)} in a turn that has {listed(map(quoted, turn))}"
                return Misreading(f"key {key}", message, hint, (column, at))
        if (role := str(turn[spelling.role_key])) not in roles:
            message = f"{trainer} knows the roles {listed(map(quoted, roles))}, and not {quoted(role)}"
            return Misreading("role", message, hint, (column, at, spelling.role_key))
    return None


def take_generation(config: ConfigTable) -> None:
    """Take the settings of a job of reinforcement learning, under the keys of TRL's GRPOConfig."""
    config.job.settings["task"] = "rl"
    config.take("max_completion_length", "max_completion_length", DEFAULT_COMPLETION_LENGTH)
    config.take("num_generations", "num_generations", 8)


def misread_prompt(row: Row) -> Misreading | None:
    """Find a row whose prompt GRPOTrainer would not take as it was checked."""
    if row.consumed is None or "prompt" not in (row.record or {}):  # The file's own finding names that.
        return None
    message = (
        'The trainer reads only "prompt", which here is not the whole prompt, or is not a list of plain turns'
    )
    return Misreading("shape", message, "Train on the output of `tokcheck prepare`.")
