"""Build the output beside its destination, and move it into place only when it is whole."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from tokcheck.core.errors import TokcheckError, os_cause
from tokcheck.core.layout import MANIFEST, REJECTS
from tokcheck.io.manifest import ManifestError, files_in, read_manifest
from tokcheck.io.own_files import is_rejects
from tokcheck.io.stamps import Stamp, require_unchanged
from tokcheck.io.writers.permissions import restrict
from tokcheck.io.writers.single import FileKind, write_file

_REJECTS = FileKind(
    is_rejects, "No dataset can be written, and the rejects would replace {}: move that file."
)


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
    """A folder in the making, and the terms on which it may take its destination's place."""

    # As the user wrote it, and with links followed.
    output: Path
    destination: Path
    scratch: Path
    sources: Sequence[Stamp]
    overwrite: bool
    contents: Contents

    @property
    def draft(self) -> Path:
        return self.scratch / "draft"

    def publish(self, record: msgspec.Struct, record_name: str = MANIFEST) -> None:
        """Add the folder's record, and move it into place unless an input or the destination forbids it."""
        # Not msgspec's encoder: a path or a flag may hold bytes that are not UTF-8.
        document = json.dumps(msgspec.to_builtins(record), indent=2, ensure_ascii=False)
        (self.draft / record_name).write_bytes(f"{document}\n".encode(errors="replace"))
        for name in files_in(self.draft):
            with (self.draft / name).open("rb+") as opened:
                os.fsync(opened.fileno())
        for path in (self.draft, *self.draft.rglob("*")):
            restrict(path, self.sources)
        require_unchanged(self.sources)
        try:
            self.draft.rename(self.destination)  # It fails if anything but an empty folder is there.
        except OSError:
            if not self.destination.exists():
                raise
            self._replace_destination()

    def _replace_destination(self) -> None:
        _check_replaceable(self.output, self.destination, self.overwrite, self.contents)
        _swap(self.draft, self.destination)
        try:
            # Only now can nothing more be put into what is about to be removed.
            _check_replaceable(self.output, self.draft, self.overwrite, self.contents)
        except BaseException:
            _swap(self.draft, self.destination)
            raise

    def publish_rejects_only(self) -> Path:
        """Save the rejects of a run that wrote no dataset. An earlier dataset is left as it is."""
        require_unchanged(self.sources)
        file = self.output / REJECTS
        if (self.destination / MANIFEST).exists():
            file = self.destination.with_name(f"{self.destination.name}.{REJECTS}")
        with (self.draft / REJECTS).open("rb") as rejects:
            write_file(file, _REJECTS, partial(shutil.copyfileobj, rejects), self.sources)
        return file


def _swap(draft: Path, destination: Path) -> None:
    if _exchange(draft, destination):
        return
    earlier = draft.with_name("earlier")
    try:
        destination.rename(earlier)
        draft.rename(destination)
    except BaseException:
        if earlier.exists() and not destination.exists():
            earlier.rename(destination)
        raise
    earlier.rename(draft)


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
    output: Path,
    sources: Sequence[Stamp],
    overwrite: bool,
    contents: Contents = DATASET,
    other_inputs: Sequence[str] = (),
) -> Iterator[Staging]:
    """Give a place to build the folder in. A destination that cannot be used is refused before any work."""
    destination = output.resolve()
    try:
        for path in (*(each.file for each in sources), *other_inputs):
            if Path(path).resolve().is_relative_to(destination):
                raise TokcheckError(
                    f"Writing to {output} would replace the input {path}: choose another --output."
                )
        if Path.cwd().is_relative_to(destination):
            raise TokcheckError(
                f"{output} holds the working directory: give --output the name of a new folder."
            )
        _check_replaceable(output, destination, overwrite, contents)
        destination.parent.mkdir(parents=True, exist_ok=True)
        # On the destination's file system, so that publishing is a rename.
        with tempfile.TemporaryDirectory(prefix=".tokcheck-", dir=destination.parent) as scratch:
            staging = Staging(output, destination, Path(scratch), sources, overwrite, contents)
            staging.draft.mkdir()
            yield staging
    except OSError as error:
        raise TokcheckError(f"Cannot write {output}: {os_cause(error)}.") from None


def _check_replaceable(output: Path, destination: Path, overwrite: bool, contents: Contents) -> None:
    if not destination.exists():
        return
    if not destination.is_dir():
        raise TokcheckError(f"{output} is a file: give --output the name of a new folder.")
    if not {file.name for file in destination.iterdir()} - {REJECTS, ".DS_Store"}:
        rejects = destination / REJECTS
        if rejects.is_dir() or (rejects.exists() and rejects.stat().st_size and not is_rejects(rejects)):
            raise TokcheckError(f"{output / REJECTS} is not tokcheck's: move it, or choose another --output.")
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
