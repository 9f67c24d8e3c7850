"""The manifest, tokcheck.json, says what a prepared folder holds and shows whether it still does."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from tokcheck.core.errors import os_cause
from tokcheck.core.layout import MANIFEST, REJECTS, SERVING
from tokcheck.io.remote import open_binary

VERSION = 1

Stored = TypeVar("Stored")


class Input(Struct, kw_only=True):
    path: str
    sha256: str
    rows: int
    # The settings that differ from the run's.
    settings: dict[str, Any]


class Fingerprints(Struct, frozen=True):
    tokenizer: str
    template: str | None


class Ledger(Struct, kw_only=True):
    """The ledger accounts for every row.

    rows_read = rows_kept + rows_rejected, and
    rows_written = rows_kept - rows_split + parts - parts_duplicate - rows_not_sampled + repeats.
    """

    rows_read: int = 0
    rows_kept: int = 0
    rows_rejected: int = 0
    rows_truncated: int = 0
    rows_split: int = 0
    # What the split rows became, and what of them had to be left out.
    parts: int = 0
    parts_rejected: int = 0
    # Unrolled parts that are the same as another.
    parts_duplicate: int = 0
    # The rows and parts that a mix or a sample left out, and the further copies that it wrote.
    rows_not_sampled: int = 0
    repeats: int = 0
    # Before any packing.
    rows_written: int = 0


class SourceShare(Struct, kw_only=True):
    """This says what a mix or a sample took for training from one source. The counts include the repeats."""

    path: str
    # The rows that it had to choose from.
    available: int
    rows: int
    tokens: int
    supervised_tokens: int
    share: float
    # The rows that are further copies, and the most times that one row was written.
    repeats: int
    most_copies: int


class Mixed(Struct, kw_only=True):
    # What the shares count: supervised, tokens or rows.
    by: str
    sources: list[SourceShare]


class Packed(Struct, kw_only=True):
    """This says how the rows were packed, over all splits."""

    length: int
    rows: int
    # The share of their room that holds tokens.
    fill: float


class BenchmarkCounts(Struct):
    """This says how far one file of --eval has leaked into training."""

    path: str
    rows: int
    # The training rows that hold one of its items, and how many of its rows they hold. None if unchecked.
    training_rows: int | None
    rows_found: int | None


class Manifest(Struct, kw_only=True):
    version: int = VERSION
    tokcheck: str
    model: str | None
    # The commits of the model and of the tokenizer, by Hub id. A folder has none.
    commits: dict[str, str] = {}
    max_length: int | None
    fingerprints: Fingerprints | None
    format: str
    # The rows in each split. A dataset that is not divided has only "train".
    splits: dict[str, int]
    # The name of each class or tag, by its number.
    classes: list[str] = []
    ledger: Ledger
    benchmarks: list[BenchmarkCounts] = []
    mix: Mixed | None = None
    packing: Packed | None = None
    edits_by_rule: dict[str, int]
    rejected_by_rule: dict[str, int]
    # The first counts the inputs as they were read, and the others count the rows that were written.
    input_tokens: int | None = None
    tokens: int | None
    supervised_tokens: int | None
    tokens_are_estimates: bool
    cost: dict[str, Any] | None
    settings: dict[str, Any]
    inputs: list[Input]
    # The SHA-256 of each file that was written, by its path in the folder.
    files: dict[str, str]


class _Versions(Struct):
    """Every version of a manifest has these fields."""

    version: int
    tokcheck: str


class ManifestError(Exception):
    """A manifest cannot be used. The message says why, as a clause."""


def read_record(file: Path, kind: type[Stored], version: int) -> Stored:
    """Read the file in which tokcheck describes a folder. `version` is the latest that is known."""
    try:
        content = file.read_bytes()
        header = msgspec.json.decode(content, type=_Versions)
        if header.version > version:
            raise ManifestError(
                f"it was written by tokcheck {header.tokcheck}, in a newer format: upgrade tokcheck"
            )
        return msgspec.json.decode(content, type=kind)
    except OSError as error:
        raise ManifestError(os_cause(error)) from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ManifestError(f"it is damaged ({error})") from None


def read_manifest(folder: Path) -> Manifest:
    manifest = read_record(folder / MANIFEST, Manifest, VERSION)
    if any(Path(name).is_absolute() or ".." in Path(name).parts for name in manifest.files):
        raise ManifestError("it lists a file outside its folder")
    return manifest


def is_written_by_prepare(file: Path) -> bool:
    """Tell whether the manifest beside a file lists it as data."""
    try:
        return file.name not in (REJECTS, *SERVING) and file.name in read_manifest(file.parent).files
    except ManifestError:
        return False


def hash_files(*files: Path | str) -> str:
    """Give the SHA-256 of the files' contents, one after another."""
    digest = hashlib.sha256()
    for file in files:
        with open_binary(file) as opened:
            while block := opened.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()


def files_in(folder: Path) -> list[str]:
    """List a folder's files at any depth, without what `datasets` and macOS leave beside the data."""
    paths = (path for path in folder.rglob("*") if not path.is_dir())
    kept = (path for path in paths if not path.match("cache-*.arrow") and path.name != ".DS_Store")
    return sorted(path.relative_to(folder).as_posix() for path in kept)


def changes_in(folder: Path, manifest: Manifest) -> Iterator[str]:
    """Yield a sentence for each file that is no longer as the manifest says."""
    for name, written in manifest.files.items():
        if name in (REJECTS, *SERVING):
            continue  # No trainer reads these, and they are there to be worked through or edited.
        try:
            if hash_files(folder / name) != written:
                yield f"{name} has changed since it was prepared"
        except OSError as error:
            yield f"{name} cannot be read: {os_cause(error)}"
    # An Arrow dataset lists its shards. The other formats are loaded by a pattern.
    for name in files_in(folder) if manifest.format != "arrow" else ():
        if (
            name not in manifest.files
            and name.endswith(manifest.format)
            and name.startswith(tuple(manifest.splits))
        ):
            yield f"{name} was added after the folder was prepared"
