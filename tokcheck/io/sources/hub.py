"""Fetch hf://datasets/ORG/NAME through `datasets`, which caches it."""

import sys
from contextlib import redirect_stdout
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp
from typing import Any

from tokcheck.core.errors import first_line
from tokcheck.core.settings.declared import FileSettings

PREFIX = "hf://datasets/"


def hub_shards(address: str, settings: FileSettings, scratch: Path) -> dict[str, list[Path]]:
    """Give the Arrow files of each split that is wanted. Raises OSError, with the cause as a clause."""
    name, options = _arguments(address)
    import datasets

    try:
        with redirect_stdout(sys.stderr):  # Standard output is the report's.
            loaded = datasets.load_dataset(name, settings.subset, split=settings.split, **options)
    except Exception as error:  # It runs other libraries' readers, which raise anything.
        raise OSError(0, _explain(error)) from None
    splits = {settings.split: loaded} if settings.split else loaded
    return {str(split): _shards(dataset, str(split), scratch) for split, dataset in splits.items()}


def _arguments(address: str) -> tuple[str, dict[str, str]]:
    """Parse ORG/NAME, then perhaps @REVISION, then perhaps a file, glob or folder inside."""
    rest = address.removeprefix(PREFIX).rstrip("/")
    if rest == address or not rest:
        raise OSError(0, f"write the address as {PREFIX}ORG/NAME")
    if Path(rest).is_dir():  # As in `load_dataset`, a local folder comes first.
        return rest, {}
    parts = rest.split("/")
    name, _, revision = "/".join(parts[:2]).partition("@")
    options = {"revision": revision} if revision else {}
    if inside := "/".join(parts[2:]):
        options["data_files" if PurePosixPath(inside).suffix or "*" in inside else "data_dir"] = inside
    return name, options


def _shards(dataset: Any, split: str, scratch: Path) -> list[Path]:
    if dataset.cache_files and "[" not in split:
        return [Path(file["filename"]) for file in dataset.cache_files]
    # A slice such as train[:100] is a view of the whole split's files.
    folder = Path(mkdtemp(dir=scratch))
    dataset.save_to_disk(folder)
    return sorted(folder.glob("*.arrow"))


def _explain(error: Exception) -> str:
    said = " ".join(str(error).split("Example of usage")[0].split())[:300].rstrip(".")
    kind = type(error).__name__
    if "gated" in said:
        return "it is gated: accept its terms on the Hugging Face Hub, then run `hf auth login`"
    if kind == "DatasetNotFoundError":
        return "the Hub has no such dataset that you can read; if it is private, run `hf auth login`"
    if isinstance(error, ConnectionError):
        return f"the Hugging Face Hub cannot be reached, and there is no cached copy ({said})"
    if "Config name is missing" in said or "BuilderConfig" in said:
        return f"choose a subset with --subset ({said})"
    if error.__cause__:
        return f"`datasets` fails to load it ({first_line(error.__cause__)}); check its files directly"
    return said or kind
