"""Build the output beside its destination, and move it into place only when it is whole."""

import json
import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tokcheck.core.errors import TokcheckError, os_cause
from tokcheck.core.layout import MANIFEST, REJECTS
from tokcheck.read.manifest import ManifestError, files_in, read_manifest


@dataclass(frozen=True)
class Contents:
    """A kind of folder that tokcheck writes, and may replace."""

    noun: str
    record: str
    # The other files in such a folder, by its record.
    own_files: Callable[[Path], Collection[str]]


DATASET = Contents("a prepared dataset", MANIFEST, lambda folder: read_manifest(folder).files)


@dataclass(frozen=True)
class Staging:
    # As the user wrote it, and with links followed.
    output: Path
    destination: Path
    scratch: Path

    @property
    def draft(self) -> Path:
        return self.scratch / "draft"

    def publish(self, record: msgspec.Struct, record_name: str = MANIFEST) -> None:
        # Not msgspec's encoder: a path or a flag may hold bytes that are not UTF-8.
        document = json.dumps(msgspec.to_builtins(record), indent=2, ensure_ascii=False)
        (self.draft / record_name).write_bytes(f"{document}\n".encode(errors="replace"))
        for name in files_in(self.draft):
            with (self.draft / name).open("rb+") as opened:
                os.fsync(opened.fileno())
        if self.destination.exists() and _exchange(self.draft, self.destination):
            return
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


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one step, so that no kill can leave neither. False where it cannot be done."""
    import ctypes

    system = ctypes.CDLL(None) if os.name == "posix" else None
    here, swap = -100, 2  # AT_FDCWD, and RENAME_EXCHANGE on Linux or RENAME_SWAP on macOS.
    if rename := getattr(system, "renameat2", None):
        return bool(rename(here, bytes(one), here, bytes(other), swap) == 0)
    rename = getattr(system, "renamex_np", None)
    return bool(rename and rename(bytes(one), bytes(other), swap) == 0)


@contextmanager
def staged(
    output: Path, inputs: Sequence[str], overwrite: bool, contents: Contents = DATASET
) -> Iterator[Staging]:
    destination = output.resolve()
    try:
        _check_replaceable(output, destination, inputs, overwrite, contents)
        destination.parent.mkdir(parents=True, exist_ok=True)
        # On the destination's file system, so that publishing is a rename.
        with tempfile.TemporaryDirectory(prefix=".tokcheck-", dir=destination.parent) as scratch:
            staging = Staging(output, destination, Path(scratch))
            staging.draft.mkdir()
            yield staging
    except OSError as error:
        raise TokcheckError(f"Cannot write {output}: {os_cause(error)}.") from None


def _check_replaceable(
    output: Path, destination: Path, inputs: Sequence[str], overwrite: bool, contents: Contents
) -> None:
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
    if not {file.name for file in destination.iterdir()} - {REJECTS, ".DS_Store"}:
        return
    try:
        own = contents.own_files(destination)
    except ManifestError as error:
        why = (
            f"its {contents.record} cannot be used: {error}"
            if (destination / contents.record).exists()
            else "tokcheck did not write it" + " as a tokenizer" * (contents is not DATASET)
        )
        raise TokcheckError(f"{output} exists and {why}: choose another --output.") from None
    if foreign := [name for name in files_in(destination) if name not in (contents.record, *own)]:
        raise TokcheckError(f"{output / foreign[0]} is not tokcheck's: move it, or choose another --output.")
    if not overwrite:
        raise TokcheckError(f"{output} already holds {contents.noun}: add --overwrite to replace it.")
