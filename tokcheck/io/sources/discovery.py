"""Search a project for the data files that its config does not list."""

import glob
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from tokcheck.core.settings.declared import FileSettings
from tokcheck.core.settings.origins import origin_of
from tokcheck.io.compression import inner_suffix
from tokcheck.io.readers.detect import TEXT_SUFFIXES
from tokcheck.io.readers.nested import nested_unit
from tokcheck.io.source import Recognizer, Source
from tokcheck.io.sources import folders
from tokcheck.io.sources.inputs import Configured, Inputs
from tokcheck.io.sources.sample import first_rows
from tokcheck.io.sources.unread import is_numbered_data


def discover(inputs: Inputs, settings: FileSettings, listed: list[Configured]) -> list[Configured]:
    """Open the data in the config's `discover` folders that `inputs` has not met."""
    excluded = {
        os.path.abspath(path)  # noqa: PTH100
        for each in settings.exclude
        for path in (each, *glob.glob(each, recursive=True))  # noqa: PTH207
    }
    kinds = {_kind(source) for source, _ in listed if source.reader.format != "json"}
    found = []
    for folder in map(Path, settings.discover):
        for path in _candidates(folder, excluded | ignored_by_git(folder)):
            for source, own in () if inputs.has_met(path) else inputs.search(path):
                # Rows of no known format may be a log or results, unless listed data is of their kind.
                if _kind(source) in kinds or source.problem or _has_known_rows(source, inputs.recognize(own)):
                    found.append((source, own))
    return found


def looks_like_data(source: Source, known: Recognizer) -> bool:
    """Tell rows, even of no known format, from a document or some program's file."""
    if origin_of(Path(source.stream.file)):  # `rejects` wrote it, to be repaired.
        return False
    is_in_doubt = source.reader.format in ("json", "text") or inner_suffix(source.path) in TEXT_SUFFIXES
    return not is_in_doubt or _has_known_rows(source, known)


def _has_known_rows(source: Source, known: Recognizer) -> bool:
    """Tell whether a source has known columns. Plain text never counts, since any text would pass."""
    rows = first_rows(source) if source.reader.format != "text" else ()
    return any(known.match_columns(row.record or {}) or nested_unit(row.record or {}) for row in rows)


def ignored_by_git(folder: Path) -> set[str]:
    """List what a fresh checkout would lack, by absolute path. Outside a repository there is nothing."""
    command = ["git", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True)
    except OSError:
        return set()
    names = filter(None, map(os.fsdecode, done.stdout.split(b"\0")))
    return {os.path.abspath(folder / name) for name in names}  # noqa: PTH100


def _candidates(folder: Path, left_out: set[str]) -> Iterator[Path]:
    """Yield files, numbered shards and saved datasets. Links to folders are not followed."""
    for path in folders.entries(folder) if folder.is_dir() and os.access(folder, os.R_OK) else ():
        if os.path.abspath(path) in left_out:  # noqa: PTH100
            continue
        if not folders.may_be_data(path) and not (path.is_file() and is_numbered_data(str(path))):
            continue
        if path.is_file() or folders.is_saved_dataset(path) or folders.is_dataset_dict(path):
            yield path
        elif not path.is_symlink():
            yield from _candidates(path, left_out)


def _kind(source: Source) -> tuple[Path, str]:
    return Path(source.path).parent, Path(source.path).suffix.lower()
