"""Keep resolved models on disk, so that a warm run needs neither transformers nor the network."""

import contextlib
import os
import tempfile
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

import msgspec
import platformdirs
import xxhash

from tokcheck.core.errors import TokcheckError
from tokcheck.core.version import __version__
from tokcheck.model.loading.spec import ModelSpec, Reference

# Raise this when ModelSpec, or how it is filled in, changes.
_FORMAT = 6
_MODEL_FILES = (".json", ".txt", ".model", ".jinja", ".py", ".tiktoken", ".spm", ".codes", ".bpe")
_CHECKSUM_BYTES = 16
_HUB_SECONDS = 5

Stored = TypeVar("Stored")


def load_spec(
    reference: Reference, on_cold: Callable[[str], None] = lambda name: None, asks_hub: bool = False
) -> ModelSpec:
    """`on_cold` is told before the slow path begins. With `asks_hub`, a copy that is behind is not used."""
    name = reference.name
    if Path(name).is_file():
        raise TokcheckError(f"{name} is a file: name the folder that holds the model.")
    if name.startswith((".", "/", "~")) and not Path(name).is_dir():
        raise TokcheckError(f"There is no folder {name}: check the path of the model.")
    spec = cached_spec(reference)
    if spec and not (asks_hub and spec.commit and _may_have_moved(reference, spec.commit)):
        return spec

    on_cold(name)
    from tokcheck.model.loading.resolve import resolve

    spec = resolve(reference)
    if entry := _entry(reference):  # Resolving may have downloaded the files.
        _write(entry, spec)
    return msgspec.structs.replace(spec, commit=_commit(reference))


def cached_spec(reference: Reference) -> ModelSpec | None:
    entry = _entry(reference)
    spec = _read(entry, ModelSpec) if entry else None
    # The entry may have been written under another name for the same files.
    return msgspec.structs.replace(spec, reference=reference, commit=_commit(reference)) if spec else None


def _commit(reference: Reference) -> str | None:
    snapshot = None if Path(reference.name).is_dir() else _hub_snapshot(reference)
    return snapshot.name if snapshot else None


def _may_have_moved(reference: Reference, commit: str) -> bool:
    """One request. A Hub that refuses, is down or is out of reach leaves the downloaded copy in use."""
    if reference.revision == commit:
        return False
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

    url = hf_hub_url(reference.name, "config.json", revision=reference.revision)
    try:
        return bool(get_hf_file_metadata(url, timeout=_HUB_SECONDS).commit_hash != commit)
    except errors.HfHubHTTPError as error:
        # A missing file comes with the commit. What else is missing is for transformers to say.
        answer = error.response
        return bool(answer.status_code == 404 and answer.headers.get("X-Repo-Commit") != commit)
    except Exception:  # Which transport errors there are depends on the Hub client's version.
        return False


def remembered(reference: Reference, name: str, find: Callable[[], int | None]) -> int | None:
    """A number about the model that takes the network to find."""
    entry = _entry(reference)
    file = entry and entry.with_suffix(f".{name}")
    number = _read(file, int) if file else None
    if number is None and (number := find()) and file:
        _write(file, number)
    return number


@cache
def _versions() -> tuple[str, ...]:
    return __version__, _version_of("transformers"), _version_of("tokenizers")


def _version_of(package: str) -> str:
    """From the name of its record where that lies beside it, since importlib.metadata is slow to import."""
    spec = find_spec(package)
    records = (
        list(Path(spec.origin).parent.parent.glob(f"{package}-*.dist-info")) if spec and spec.origin else []
    )
    if len(records) == 1:
        return records[0].stem.removeprefix(f"{package}-")
    from importlib import metadata

    return metadata.version(package)


def _entry(reference: Reference) -> Path | None:
    """Named after everything that decides the result, so a stale entry is never found."""
    folder = Path(reference.name) if Path(reference.name).is_dir() else _hub_snapshot(reference)
    if folder is None:
        return None
    # With the commit, since a snapshot that is half downloaded may look like the whole of an earlier one.
    key = _FORMAT, _versions(), reference.trust_remote_code, _commit(reference)
    digest = xxhash.xxh3_128(repr(key).encode())
    try:
        for file in sorted([*folder.iterdir(), *folder.glob("additional_chat_templates/*")]):
            if file.name.endswith(_MODEL_FILES) and file.is_file():
                digest.update(os.fsencode(file.relative_to(folder)))
                digest.update(xxhash.xxh3_128_digest(file.read_bytes()))
    except OSError:
        return None  # transformers will meet the same trouble, and name it.
    root = os.environ.get("TOKCHECK_CACHE_DIR") or platformdirs.user_cache_dir("tokcheck")
    return Path(root, "models", digest.hexdigest())


def _hub_snapshot(reference: Reference) -> Path | None:
    """The files that transformers would use offline. Importing huggingface_hub to ask takes 0.3 s."""
    environ = os.environ
    home = environ.get("HF_HOME") or Path(environ.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    hub = environ.get("HF_HUB_CACHE") or environ.get("HUGGINGFACE_HUB_CACHE") or Path(home, "hub")
    repository = Path(os.path.expandvars(hub)).expanduser() / f"models--{reference.name.replace('/', '--')}"
    commit = reference.revision or "main"
    with contextlib.suppress(OSError, ValueError):  # A commit hash has no ref.
        commit = (repository / "refs" / commit).read_text(encoding="ascii").strip()
    snapshot = repository / "snapshots" / commit
    return snapshot if snapshot.is_dir() else None


def _read(entry: Path, kind: type[Stored]) -> Stored | None:
    try:
        stored = memoryview(entry.read_bytes())
        if stored[:_CHECKSUM_BYTES] == xxhash.xxh3_128_digest(stored[_CHECKSUM_BYTES:]):
            return msgspec.msgpack.decode(stored[_CHECKSUM_BYTES:], type=kind)
    except (OSError, msgspec.DecodeError):
        pass  # A missing or damaged entry is resolved again.
    return None


def _write(entry: Path, value: object) -> None:
    payload = msgspec.msgpack.encode(value)
    # A cache that cannot be written costs time on the next run, and nothing else.
    with contextlib.suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=entry.parent) as scratch:
            draft = Path(scratch, entry.name)
            draft.write_bytes(xxhash.xxh3_128_digest(payload) + payload)
            draft.replace(entry)
