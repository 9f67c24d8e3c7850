"""Stream rows into the files that `datasets` opens: Arrow for `load_from_disk`, or Parquet or JSON Lines."""

import codecs
import json
import os
from collections.abc import Callable
from contextlib import ExitStack
from operator import attrgetter
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings.declared import OutputFormat
from tokcheck.core.targets import Upload
from tokcheck.dataset.passthrough import Carried
from tokcheck.dataset.spill import Part, Rows
from tokcheck.io.column_types import MAX_COLUMNS, Column
from tokcheck.io.manifest import hash_files
from tokcheck.io.sources.split_names import training_first
from tokcheck.io.writers.arrays import arrow_type, build_array, id_lists
from tokcheck.tasks.columns import free_name

_OF_A_PART: dict[str, Callable[[Part], Any]] = {
    "input_ids": attrgetter("input_ids"),
    "labels": Part.all_labels,
    "length": attrgetter("length"),
}


class Schema:
    def __init__(
        self, columns: Column, token_columns: list[str], upload: Upload | None, carried: Carried
    ) -> None:
        """`token_columns` are those of input_ids, labels and length that are to be written.

        An upload is one file for each split, and says nothing of where its rows came from.
        """
        if columns.ragged:
            raise TokcheckError(
                f"The rows have over {MAX_COLUMNS:,} distinct keys: nest those that are not columns."
            )
        self._token_columns = token_columns
        self._types = {key: arrow_type(key, column) for key, column in columns.keys.items()}
        self.upload, self._carried = upload, carried
        self._features = {key: kind.feature for key, kind in carried.columns.items()}
        own = token_columns if upload else [*token_columns, "source_path", "source_row"]
        # A source column is never lost to one of ours.
        self.renamed = {
            key: free_name(key.replace("\0", "_"), columns.keys)  # Arrow ends a name at a NUL.
            for key in columns.keys
            if key in own or "\0" in key
        }
        # Those that hold JSON somewhere, because no Arrow type fits their values.
        self.irregular = [key for key, kind in self._types.items() if "arrow.json" in str(kind)]
        self.names = [*(self.renamed.get(key, key) for key in self._types), *own]

    def batch(self, rows: Rows) -> Any:
        path, numbers, parts = rows.path, rows.numbers, rows.parts
        copies = self._carried.take(rows)
        arrays = [
            copies[key] if key in copies else build_array([part.columns.get(key) for part in parts], kind)
            for key, kind in self._types.items()
        ]
        for name in self._token_columns:
            values = list(map(_OF_A_PART[name], parts))
            arrays.append(build_array(values, pa.int64()) if name == "length" else id_lists(values))
        if not self.upload:
            arrays += build_array([path] * len(parts), pa.string()), build_array(numbers, pa.int64())
        features = {self.renamed.get(key, key): each for key, each in self._features.items() if each}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})} if features else None
        return pa.RecordBatch.from_arrays(arrays, names=self.names, metadata=metadata)

    def line(self, path: str, number: int, part: Part) -> bytes:
        record = {self.renamed.get(key, key): value for key, value in part.columns.items()}
        for name in self._token_columns:
            value = _OF_A_PART[name](part)
            record[name] = np.frombuffer(value, np.int32).tolist() if isinstance(value, bytes) else value
        place = {} if self.upload else {"source_path": path, "source_row": number}
        return msgspec.json.encode(record | place) + b"\n"


class Shard(NamedTuple):
    split: str
    file: Path
    sha256: str


class ShardWriter(ExitStack):
    """Writes one file for each split. Use it as a context manager, and call `finish` when every row is in."""

    def __init__(self, folder: Path, format: OutputFormat) -> None:
        super().__init__()
        self._folder, self._format = folder, format
        self._writers: dict[str, Any] = {}

    def write(self, split: str, rows: Rows, schema: Schema) -> None:
        if self._format == "jsonl":
            if split not in self._writers:
                self._writers[split] = self._open(split)
                self._writers[split].write(
                    codecs.BOM_UTF8 * bool(schema.upload and schema.upload.byte_order_mark)
                )
            pairs = zip(rows.numbers, rows.parts, strict=True)
            self._writers[split].writelines([schema.line(rows.path, *pair) for pair in pairs])
            return
        batch = schema.batch(rows)
        if split not in self._writers:
            if self._format == "parquet":
                from pyarrow.parquet import ParquetWriter as new_writer
            else:
                new_writer = pa.ipc.new_stream
            self._writers[split] = self.enter_context(new_writer(self._open(split), batch.schema))
        self._writers[split].write_batch(batch)

    def finish(self) -> list[Shard]:
        self.close()
        for split in self._writers:
            with self._file(split).open("rb+") as opened:
                os.fsync(opened.fileno())  # Here, where it overlaps with other workers' work.
        return [Shard(split, self._file(split), hash_files(self._file(split))) for split in self._writers]

    def _file(self, split: str) -> Path:
        return self._folder / f"{split}.shard"

    def _open(self, split: str) -> BinaryIO:
        return self.enter_context(self._file(split).open("wb"))


def assemble(root: Path, shards: list[Shard], format: OutputFormat, is_divided: bool) -> dict[str, str]:
    """Give the shards their names in the folder. Returns the SHA-256 of each file, by its path there."""
    hashes: dict[Path, str] = {}
    splits, is_arrow = list(dict.fromkeys(shard.split for shard in shards)), format == "arrow"
    for split in splits:
        folder = root / split if is_arrow and is_divided else root
        folder.mkdir(exist_ok=True)
        own, written = [shard for shard in shards if shard.split == split], {}
        for at, shard in enumerate(own):
            number = "" if format == "jsonl" else f"-{at:05}-of-{len(own):05}"
            written[shard.file.rename(folder / f"{'data' if is_arrow else split}{number}.{format}")] = (
                shard.sha256
            )
        hashes |= written | (_describe_arrow(folder, written) if is_arrow else {})
    if is_arrow and is_divided:
        splits.sort(key=training_first)
        hashes |= _write_json(root / "dataset_dict.json", {"splits": splits})
    return {file.relative_to(root).as_posix(): digest for file, digest in hashes.items()}


def _describe_arrow(folder: Path, shards: dict[Path, str]) -> dict[Path, str]:
    state: dict[str, Any] = {
        "_data_files": [{"filename": shard.name} for shard in shards],
        # `datasets` keys its caches on this, so it has to follow the content.
        "_fingerprint": f"{sum(int(digest, 16) for digest in shards.values()) % 2**64:016x}",
        "_format_columns": None,
        "_format_kwargs": {},
        "_format_type": None,
        "_output_all_columns": False,
        "_split": None,
    }
    # With no features listed, `datasets` takes them from the Arrow schema.
    info = {"description": "Prepared by tokcheck."}
    return _write_json(folder / "state.json", state) | _write_json(folder / "dataset_info.json", info)


def _write_json(file: Path, document: dict[str, Any]) -> dict[Path, str]:
    file.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
    return {file: hash_files(file)}
