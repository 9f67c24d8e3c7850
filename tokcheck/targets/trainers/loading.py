"""Which files `load_dataset` would read, and those that it would read wrongly."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from tokcheck.core.errors import first_line
from tokcheck.core.wording import listed, quoted
from tokcheck.io.readers.delimited import Delimited
from tokcheck.io.readers.json_document import JsonDocument
from tokcheck.io.readers.text import PlainText
from tokcheck.io.source import Source
from tokcheck.io.sources import folders
from tokcheck.io.sources.hub import PREFIX
from tokcheck.targets.trainers.config_table import FEWER_ROWS, ConfigTable
from tokcheck.targets.trainers.job import Misreading, TrainerDataset

# Each reader of `datasets`, and the formats that it takes.
LOADERS = {
    "json": ("jsonl", "json"),
    "csv": ("csv",),
    "tsv": ("csv",),
    "parquet": ("parquet",),
    "arrow": ("arrow",),
    "text": ("text",),
}
USE_PREPARE = "Train on the output of `tokcheck prepare`."


def whole_split(entry: ConfigTable, key: str, default: str) -> str:
    """A slice such as train[:10%] is checked whole."""
    written = entry.text(key, default)
    name = re.split(r"[\[+]", written)[0].strip()
    if name != written:
        entry.skip(key, f"{FEWER_ROWS}, of the split {name}")
    return name


def from_files(
    dataset: TrainerDataset, entry: ConfigTable, files: list[str], loader: str | None
) -> TrainerDataset:
    return replace(dataset, paths=tuple(map(entry.located, files)), loader=loader)


def from_hub(
    dataset: TrainerDataset, name: str, split: str, subset: str, inside: Collection[str] = ()
) -> TrainerDataset:
    paths = [f"{PREFIX}{name}/{each}".removesuffix("/") + f"[{split}]" for each in inside or [""]]
    return replace(dataset, paths=tuple(paths), settings=dataset.settings | {"subset": subset or None})


def from_folder(
    dataset: TrainerDataset, entry: ConfigTable, folder: str, split: str, subset: str = "", inner: str = ""
) -> TrainerDataset:
    """`datasets` itself is asked, since names and a dataset card decide which files make a split."""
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
    if dataset.problem:
        yield dataset.problem
    if why := _why_misloaded(dataset.loader, source):
        hint = f"Save the rows as JSON Lines, in a .jsonl file. Or t{USE_PREPARE[1:]}"
        yield Misreading("format", f"{dataset.trainer} {why}", hint)
        return
    if lacking := [name for name in dataset.looks_up if name not in columns]:
        has = listed(map(quoted, columns))
        message = f"{dataset.trainer} looks for {listed(map(quoted, lacking))}, and the columns are {has}"
        yield Misreading(
            "columns", message, "Name the file's own columns and format in the trainer's config."
        )
    elif ignored := [name for name in dataset.ignores if name in columns]:
        message = f"{dataset.trainer} is not told of {listed(map(quoted, ignored))}, and leaves it out"
        yield Misreading("ignored", message, "To train on it, name it in the config.", severity="warning")


def _why_misloaded(loader: str | None, source: Source) -> str | None:
    reader = source.reader
    if source.is_in_memory:
        return None
    if loader and reader.format not in LOADERS[loader]:
        return f"reads this file as {loader}, and it is {reader.describe()}"
    if not any(reader.format in formats for formats in LOADERS.values()):
        return f"cannot read {reader.describe()}"
    if isinstance(reader, JsonDocument) and reader.layout not in ("array", "objects"):
        return f"would take the whole file for one row, since it is {reader.describe()}"
    if isinstance(reader, Delimited):
        delimiters = {"csv": ",", "tsv": "\t"}.get(loader or "", ",\t")
        is_plain = reader.header.line == 1 and not reader.declares_delimiter and not reader.spaced
        if reader.delimiter not in delimiters or not is_plain:
            between = "tabs" if loader == "tsv" else "commas"
            return f"wants a header on line 1 and bare {between}, and this is {reader.describe()}"
    if isinstance(reader, PlainText) and reader.unit != "line":
        return f"takes each line for a row, and this file was checked as {reader.describe()}"
    return None
