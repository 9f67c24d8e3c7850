"""Build the output beside its destination, and move it into place only when it is whole."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tokcheck.core.errors import TokcheckError, os_cause
from tokcheck.core.layout import MANIFEST, REJECTS


class Manifest(msgspec.Struct, kw_only=True):
    """Marks a folder as tokcheck's own, and accounts for every row."""

    version: int = 1
    tokcheck: str
    model: str | None
    train_on: str
    max_length: int | None
    sources: list[str]
    rows_read: int
    rows_kept: int
    rows_rejected: int
    files: list[str]


class _Listing(msgspec.Struct):
    """The part of a manifest that every version has."""

    version: int
    tokcheck: str
    files: list[str]


@dataclass(frozen=True)
class Staging:
    # As the user wrote it, and with links followed.
    output: Path
    destination: Path
    scratch: Path

    @property
    def draft(self) -> Path:
        return self.scratch / "draft"

    def publish(self, manifest: Manifest) -> None:
        (self.draft / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
        for file in self.draft.iterdir():
            with file.open("rb+") as opened:
                os.fsync(opened.fileno())
        earlier = self.scratch / "earlier"
        try:
            if self.destination.exists():
                self.destination.rename(earlier)
            self.draft.rename(self.destination)
        except BaseException:
            if earlier.exists() and not self.destination.exists():
                earlier.rename(self.destination)
            raise

    def publish_rejects_only(self) -> Path:
        """For a run that wrote no dataset. An earlier dataset is left as it is."""
        if (self.destination / MANIFEST).exists():
            beside = self.destination.with_name(f"{self.destination.name}.{REJECTS}")
            return (self.draft / REJECTS).replace(beside)
        self.destination.mkdir(exist_ok=True)
        (self.draft / REJECTS).replace(self.destination / REJECTS)
        return self.output / REJECTS


@contextmanager
def staged(output: Path, inputs: Sequence[str], overwrite: bool) -> Iterator[Staging]:
    destination = output.resolve()
    try:
        _check_replaceable(output, destination, inputs, overwrite)
        destination.parent.mkdir(parents=True, exist_ok=True)
        # On the destination's file system, so that publishing is a rename.
        with tempfile.TemporaryDirectory(prefix=".tokcheck-", dir=destination.parent) as scratch:
            staging = Staging(output, destination, Path(scratch))
            staging.draft.mkdir()
            yield staging
    except OSError as error:
        raise TokcheckError(f"Cannot write {output}: {os_cause(error)}.") from None


def _check_replaceable(output: Path, destination: Path, inputs: Sequence[str], overwrite: bool) -> None:
    for path in inputs:
        if Path(path).resolve().is_relative_to(destination):
            raise TokcheckError(
                f"Writing to {output} would replace the input {path}: choose another --output."
            )
    if not destination.exists():
        return
    if not destination.is_dir():
        raise TokcheckError(f"{output} is a file: give --output the name of a new folder.")
    if Path.cwd().is_relative_to(destination):
        raise TokcheckError(f"{output} holds the working directory: give --output the name of a new folder.")
    present = {file.name for file in destination.iterdir()} - {REJECTS, ".DS_Store"}
    if not present:
        return
    try:
        own = msgspec.json.decode((destination / MANIFEST).read_bytes(), type=_Listing).files
    except (OSError, msgspec.DecodeError):
        raise TokcheckError(
            f"{output} exists and tokcheck did not write it: choose another --output."
        ) from None
    # `datasets` leaves the results of map() beside the data that they came from.
    if foreign := sorted(
        name for name in present - {MANIFEST, *own} if not Path(name).match("cache-*.arrow")
    ):
        raise TokcheckError(f"{output / foreign[0]} is not tokcheck's: move it, or choose another --output.")
    if not overwrite:
        raise TokcheckError(f"{output} already holds a prepared dataset: add --overwrite to replace it.")
