"""Keep each chunk's result on disk, so that a second run pays only for the chunks that changed.

A result quotes its rows, and lists their words. So it is encrypted, with a key that is made from the chunk's
own bytes and is stored nowhere. Whoever lacks those bytes can neither read an entry nor forge one.
"""

import datetime
import hashlib
import io
import os
import pickle
import sys
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path

from msgspec import structs

from tokcheck.batch.job import FileJob
from tokcheck.core.settings.declared import RunSettings
from tokcheck.core.shipped import shipped_folder
from tokcheck.engine.findings import FindingKind
from tokcheck.engine.plan import Plan
from tokcheck.engine.process import ChunkResult, process_batch
from tokcheck.io.chunks import SCHEMA_BYTES, Chunk
from tokcheck.io.stamps import Stamp
from tokcheck.io.stream import Stream
from tokcheck.model.loading.cache import cache_folder
from tokcheck.model.model import Model

MOST_BYTES = 1 << 30
# A smaller run is over before the keys are made. Of a larger one, only so many chunks are kept.
LEAST_INPUT_BYTES, MOST_CHUNKS = 1 << 20, 2000
# The key of a chunk of a few rows could be found by guessing them.
_LEAST_CHUNK_BYTES = 16 << 10
_MOST_ENTRY_BYTES = 4 << 20
_NONCE_BYTES = 12


@dataclass(frozen=True)
class ResultCache:
    folder: Path
    # For each file: a hash of all but the chunk that decides a result, or None if that cannot be known.
    keys: tuple[bytes | None, ...]

    def process(
        self, plan: Plan, at: int, file: int, chunk: Chunk, full: frozenset[FindingKind]
    ) -> ChunkResult:
        """Give what `process_batch` would. `at` counts the chunks of the run."""
        source, job_key = plan.files[file].source, self.keys[file]
        if job_key is None or at >= MOST_CHUNKS:
            return process_batch(plan, file, chunk, full)
        # It is read once, so a file that changes meanwhile cannot leave a result under another's key.
        chunk = source.reader.with_pieces(source.stream, chunk)
        if sum(len(each.raw) for each in chunk.pieces or ()) < _LEAST_CHUNK_BYTES:
            return process_batch(plan, file, chunk, full)
        key = _digest(job_key, chunk.pieces, chunk.rows_before, chunk.start >= SCHEMA_BYTES)
        path = self.folder / hashlib.sha256(key).hexdigest()[:32]
        result = _read(path, key)
        # One that only counted some kinds of finding is of no use to a run that still has to list them.
        if result and result.findings.full.intersection(result.findings.counts) <= full:
            return replace(result, file=file, chunk=structs.replace(chunk, pieces=None))
        result = process_batch(plan, file, chunk, full)
        if result.is_repeatable:
            _write(path, key, result)
        return result

    def prune(self) -> None:
        """Delete the entries that were used longest ago, until the rest are within the bound."""
        entries, kept = [], 0
        with suppress(OSError):  # Another run may be pruning too.
            entries = [
                (each.stat().st_mtime_ns, each.stat().st_size, each.path) for each in os.scandir(self.folder)
            ]
        for _, size, path in sorted(entries, reverse=True):
            if (kept := kept + size) > MOST_BYTES:
                with suppress(OSError):
                    Path(path).unlink()


def open_cache(plan: Plan) -> ResultCache | None:
    if not (plan.is_cached and plan.settings.cache and plan.content_bytes >= LEAST_INPUT_BYTES):
        return None
    shared = _digest(_installation(), plan.cap, plan.has_baseline)
    keys = (_job_key(job, shared) if _is_self_contained(job) else None for job in plan.files)
    return ResultCache(cache_folder() / "results", tuple(keys))


def _is_self_contained(job: FileJob) -> bool:
    """Tell whether a job holds all that decides its results, with no other program or file behind it."""
    context, model = job.context, job.context.model
    is_known = (
        not model or model.tokenizer.backend is not None or bool(model.hosted and model.hosted.encoding)
    )
    return is_known and not (context.dataset or context.settings.serve or job.source.problem)


def _job_key(job: FileJob, shared: bytes) -> bytes | None:
    with suppress(OSError):
        return _digest(shared, job, [Path(each).read_bytes() for each in job.context.settings.packs])
    return None


def _installation() -> object:
    """Describe the installed libraries and tokcheck's own files, which can change under one version."""
    libraries = []
    for folder in sys.path:
        with suppress(OSError):
            libraries += [each.name for each in os.scandir(folder) if each.name.endswith(".dist-info")]
    files = [*Path(__file__).parents[1].rglob("*.py"), *shipped_folder().rglob("*.toml")]
    stamps = [(each.name, (stat := each.stat()).st_size, stat.st_mtime_ns) for each in sorted(files)]
    return sys.version, sorted(libraries), stamps


class _Canonical(pickle.Pickler):
    """This pickles equal jobs alike. A worker has nothing but a job's pickle, so no setting is left out."""

    def persistent_id(self, value: object) -> object:
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, Stream):
            return value.compression, value.encoding, value.old_mac
        if isinstance(value, RunSettings):
            return structs.asdict(value) | {"jobs": None}
        if isinstance(value, Model):
            is_dated = any("strftime_now" in each for each in value.templates.values())
            day = value.now.date() if is_dated else datetime.date.min
            return value.base, value.training is value.base or value.training, value.template_override, day
        if isinstance(value, Stamp):
            return ""
        if is_dataclass(value) and not isinstance(value, type):
            # Its cached properties follow from its fields, and may refer back to it.
            return type(value), [getattr(value, each.name) for each in fields(value)]
        return None


def _digest(*values: object) -> bytes:
    pickler = _Canonical(written := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.fast = True  # Or the bytes would depend on which equal strings are one object.
    pickler.dump(values)
    return hashlib.sha256(written.getbuffer()).digest()


def _read(path: Path, key: bytes) -> ChunkResult | None:
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    try:
        stored = path.read_bytes()
        plain = AESGCM(key).decrypt(stored[:_NONCE_BYTES], stored[_NONCE_BYTES:], None)
    except (OSError, InvalidTag, ValueError):
        return None
    with suppress(OSError):
        os.utime(path)
    result: ChunkResult = pickle.loads(plain)
    return result


def _write(path: Path, key: bytes, result: ChunkResult) -> None:
    """Write an entry if that can be done. One that is cut short fails to decrypt, and is made again."""
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    plain, nonce = pickle.dumps(result, pickle.HIGHEST_PROTOCOL), os.urandom(_NONCE_BYTES)
    if len(plain) <= _MOST_ENTRY_BYTES:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(nonce + AESGCM(key).encrypt(nonce, plain, None))
