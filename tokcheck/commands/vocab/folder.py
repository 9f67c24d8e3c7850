"""The folder of a trained or extended tokenizer, with a record of what tokcheck did."""

from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from tokcheck.analysis.vocab.extension.growing import Origin
from tokcheck.core.errors import TokcheckError, first_line
from tokcheck.core.layout import VOCABULARY_RECORD
from tokcheck.core.version import __version__
from tokcheck.io.manifest import ManifestError, files_in, read_record
from tokcheck.io.writers.folder import Contents, Staging
from tokcheck.model.loading.resolve import load_tokenizer
from tokcheck.model.loading.spec import Reference

_VERSION = 1


class Addition(Struct, frozen=True):
    id: int
    token: str
    text: str
    origin: Origin
    pieces: list[str]
    piece_ids: list[int]
    occurrences: int


class Record(Struct, kw_only=True):
    version: int = _VERSION
    tokcheck: str = __version__
    made_by: Literal["extend", "train"]
    base: str | None
    size: int
    new_tokens: list[Addition]
    files: list[str] = []


def _record_in(folder: Path) -> Record:
    return read_record(folder / VOCABULARY_RECORD, Record, _VERSION)


TOKENIZER = Contents("a tokenizer", VOCABULARY_RECORD, lambda folder: _record_in(folder).files)


def added_earlier(name: str) -> list[Addition]:
    """To a tokenizer that is itself an extension."""
    try:
        return _record_in(Path(name)).new_tokens if Path(name, VOCABULARY_RECORD).is_file() else []
    except ManifestError as error:
        raise TokcheckError(f"{Path(name, VOCABULARY_RECORD)} cannot be used: {error}.") from None


def recorded_base(name: str) -> str | None:
    """What the tokenizer in this folder extends, if that is on record."""
    try:
        return _record_in(Path(name)).base
    except ManifestError:
        return None


def save_trained(backend: Any, roles: dict[str, str], markers: tuple[str, ...], staging: Staging) -> Any:
    """Gives the tokenizer as AutoTokenizer loads it again."""
    from transformers import PreTrainedTokenizerFast

    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, extra_special_tokens=list(markers), **roles)
    return _saved(tokenizer, staging)


def save_extended(base: Reference, backend: Any, markers: tuple[str, ...], staging: Staging) -> Any:
    """With the base tokenizer's class, settings and template. Gives it as AutoTokenizer loads it again."""
    tokenizer = load_tokenizer(base, offline=True)
    tokenizer.backend_tokenizer.model = backend.model
    if markers:
        tokenizer.add_special_tokens(
            {"extra_special_tokens": list(markers)}, replace_extra_special_tokens=False
        )
    return _saved(tokenizer, staging, base.trust_remote_code)


def _saved(tokenizer: Any, staging: Staging, trust_remote_code: bool = False) -> Any:
    try:
        tokenizer.save_pretrained(staging.draft)
    except OSError:
        raise
    except Exception as error:  # tokenizers raises a bare Exception for a full disk.
        raise TokcheckError(f"Cannot write {staging.output}: {first_line(error)}.") from None
    return load_tokenizer(Reference(str(staging.draft), None, trust_remote_code), offline=True)


def publish(record: Record, staging: Staging) -> None:
    staging.publish(msgspec.structs.replace(record, files=files_in(staging.draft)), VOCABULARY_RECORD)


def local_folders(*names: str) -> list[str]:
    """Models that are inputs, and so must not be replaced."""
    return [name for name in names if Path(name).is_dir()]
