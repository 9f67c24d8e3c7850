"""Build an output folder beside its destination, and move it into place only when it is whole."""

import json
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from tokcheck.core.errors import TokcheckError
from tokcheck.core.layout import MANIFEST, REJECTS
from tokcheck.io.manifest import ManifestError, files_in, read_manifest
from tokcheck.io.own_files import is_rejects
from tokcheck.io.stamps import Stamp, require_unchanged
from tokcheck.io.writers.atomic import draft_in, replace_folder, seal, writing
from tokcheck.io.writers.single import FileKind, write_file

_REJECTS = FileKind(
    is_rejects, "No dataset can be written, and the rejects would replace {}: move that file."
)


@dataclass(frozen=True)
class FolderKind:
    """This describes a kind of folder that tokcheck writes, and so may replace."""

    noun: str
    record: str
    # The other files in such a folder, by its record.
    own_files: Callable[[Path], Collection[str]]


DATASET = FolderKind("a prepared dataset", MANIFEST, lambda folder: read_manifest(folder).files)


@dataclass(frozen=True)
class Staging:
    """A staging holds a folder in the making, and the terms on which it may take its destination's place."""

    # As the user wrote it, and with links followed.
    output: Path
    destination: Path
    draft: Path
    sources: Sequence[Stamp]
    overwrite: bool
    contents: FolderKind

    @property
    def scratch(self) -> Path:
        return self.draft.parent

    def publish(self, record: msgspec.Struct, record_name: str = MANIFEST) -> None:
        """Add the folder's record, and move it into place unless an input or the destination forbids it."""
        # Not msgspec's encoder: a path or a flag may hold bytes that are not UTF-8.
        document = json.dumps(msgspec.to_builtins(record), indent=2, ensure_ascii=False)
        (self.draft / record_name).write_bytes(f"{document}\n".encode(errors="replace"))
        seal(self.draft, self.sources)
        require_unchanged(self.sources)
        check = partial(_check_replaceable, self.output, self.overwrite, self.contents)
        replace_folder(self.draft, self.destination, check)

    def publish_rejects_only(self) -> Path:
        """Save the rejects of a run that wrote no dataset. An earlier dataset is left as it is."""
        require_unchanged(self.sources)
        file = self.output / REJECTS
        if (self.destination / MANIFEST).exists():
            file = self.destination.with_name(f"{self.destination.name}.{REJECTS}")
        with (self.draft / REJECTS).open("rb") as rejects:
            write_file(file, _REJECTS, partial(shutil.copyfileobj, rejects), self.sources)
        return file


@contextmanager
def staged(
    output: Path,
    sources: Sequence[Stamp],
    overwrite: bool,
    contents: FolderKind = DATASET,
    other_inputs: Sequence[str] = (),
) -> Iterator[Staging]:
    """Give a place to build the folder in. A destination that cannot be used is refused before any work."""
    destination = output.resolve()
    with writing(output):
        for path in (*(each.file for each in sources), *other_inputs):
            if Path(path).resolve().is_relative_to(destination):
                raise TokcheckError(
                    f"Writing to {output} would replace the input {path}: choose another --output."
                )
        if Path.cwd().is_relative_to(destination):
            raise TokcheckError(
                f"{output} is or contains the working directory: give --output the name of a new folder."
            )
        _check_replaceable(output, overwrite, contents, destination)
        destination.parent.mkdir(parents=True, exist_ok=True)
        with draft_in(destination.parent) as draft:
            draft.mkdir()
            yield Staging(output, destination, draft, sources, overwrite, contents)


def _check_replaceable(output: Path, overwrite: bool, contents: FolderKind, destination: Path) -> None:
    if not destination.exists():
        return
    if not destination.is_dir():
        raise TokcheckError(f"{output} is a file: give --output the name of a new folder.")
    if not {file.name for file in destination.iterdir()} - {REJECTS, ".DS_Store"}:
        rejects = destination / REJECTS
        if rejects.is_dir() or (rejects.exists() and rejects.stat().st_size and not is_rejects(rejects)):
            raise TokcheckError(
                f"{output / REJECTS} was not written by tokcheck: move it, or choose another --output."
            )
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
        raise TokcheckError(
            f"{output / foreign[0]} was not written by tokcheck: move it, or choose another --output."
        )
    if not overwrite:
        raise TokcheckError(f"{output} already holds {contents.noun}: add --overwrite to replace it.")
