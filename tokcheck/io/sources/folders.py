"""Tell which of the files in a folder, or under a glob, are data.

A saved dataset's lists of shards and splits are read directly. `load_from_disk` takes longer to import than a
whole small run, and gives no row at all when one shard is missing or cut off.
"""

import json
import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from tokcheck.core.layout import MANIFEST, REJECTS
from tokcheck.core.patterns import regex
from tokcheck.io.compression import SUFFIXES, DamagedError, inner_suffix
from tokcheck.io.readers import conll, detect
from tokcheck.io.sources.split_names import split_name, without_ending

_DATA_SUFFIXES = {
    *detect.JSON_SUFFIXES,
    *detect.TABLE_SUFFIXES,
    *detect.TEXT_SUFFIXES,
    *detect.FASTA_SUFFIXES,
    *detect.BINARY_SUFFIXES,
    *conll.SUFFIXES,
    # Not read, but plainly data: better an error than silence.
    ".xls",
    ".ods",
}
_DOCUMENT = regex(
    r"(?i)(?:readme|licen[sc]e|copying|changelog|contributing|code_of_conduct|requirements)(?:[._-].*)?"
    r"|(?:changes|notice|authors|citation|security|sources|todo|data_?(?:sheet|card)|(?:dataset|model)_card"
    r"|vocab|merges|cmakelists|checksums|(?:md5|sha\d*)sums)\.(?:md|txt)"
)
_CONFIG = regex(
    r"(?i)(?:(?:.*[._-])?(?:config|schema)|dataset_infos?|dataset_dict|state|tokcheck(?:-vocab)?|tokenizer|vocab"
    r"|added_tokens|special_tokens_map|chat_template|package(?:-lock)?|tsconfig|trainer_state)\.json"
)
_DOCUMENT_BYTES = 16 << 20
_TOOL_FOLDERS = ("__pycache__", "__MACOSX", "node_modules")


def is_saved_dataset(folder: Path) -> bool:
    return (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()


def is_dataset_dict(folder: Path) -> bool:
    return (folder / "dataset_dict.json").is_file()


def prepared_root(folder: Path) -> Path | None:
    """Give the folder that `prepare` wrote, if this is one or is a split of one."""
    if (folder / MANIFEST).is_file():
        return folder
    parent = Path(os.path.normpath(folder / ".."))
    return parent if is_saved_dataset(folder) and (parent / MANIFEST).is_file() else None


def list_shards(folder: Path) -> list[Path]:
    """List a saved dataset's shards in order, without the cache files of `map`. Raises DamagedError."""
    return [folder / name for name in _names(folder / "state.json", "_data_files", "filename")]


def list_splits(folder: Path) -> list[str]:
    return _names(folder / "dataset_dict.json", "splits")


def _names(file: Path, key: str, inner: str | None = None) -> list[str]:
    try:
        return [Path(each[inner] if inner else each).name for each in json.loads(file.read_bytes())[key]]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise DamagedError(f"its {file.name} is not in the format that `datasets` writes") from None


def entries(folder: Path) -> Iterator[Path]:
    """List a folder in the same order on every system, without what is hidden. Raises OSError."""
    # Office keeps a lock file that begins with ~$ beside an open workbook.
    names = (name for name in os.listdir(folder) if not name.startswith((".", "~$")))  # noqa: PTH208
    return (folder / name for name in sorted(names))


def may_be_data(path: Path) -> bool:
    """Tell by its name whether a file or folder that the user did not name should be opened."""
    if path.is_dir():
        marks = (MANIFEST, "pyvenv.cfg", "tokenizer_config.json")
        is_other = any((path / mark).exists() for mark in marks)
        return not is_other and path.name not in _TOOL_FOLDERS
    name = path.name
    if name == REJECTS or name.endswith(f".{REJECTS}") or _CONFIG.fullmatch(name):
        return False
    suffix = inner_suffix(name)
    if suffix in detect.TEXT_SUFFIXES and _DOCUMENT.fullmatch(name):
        return False
    return suffix in _DATA_SUFFIXES or (path.suffix.lower() in SUFFIXES and suffix != ".tar")


def is_included(path: Path, patterns: Sequence[str]) -> bool:
    """Tell whether a pattern of --include matches a file's name, or the end of its path."""
    variants = (each for pattern in patterns for each in (pattern, pattern.replace("**/", "")))
    return any(
        fnmatchcase(f"/{path.as_posix()}".lower(), f"*/{each.removeprefix('./')}".lower())
        for each in variants
    )


def is_document(path: Path) -> bool:
    """Tell whether a file in a folder is one text, unless its content shows it to be a table or the like."""
    suffix = inner_suffix(path.name)
    # One that is named as a split holds many examples, and so does one that is too large for a row.
    is_text = suffix in detect.TEXT_SUFFIXES or suffix not in _DATA_SUFFIXES
    return (
        is_text
        and not split_name(without_ending(path.name))
        and path.is_file()
        and path.stat().st_size <= _DOCUMENT_BYTES
    )
