"""Stream rows into the folder layout that `datasets.load_from_disk` opens."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa
import xxhash

from tokcheck.core.errors import TokcheckError
from tokcheck.read.columns import MAX_COLUMNS, Column
from tokcheck.write.arrays import arrow_type, build_array, id_lists
from tokcheck.write.columns import free_name
from tokcheck.write.spool import SpooledRow

_SHARD_BYTES = 500_000_000


class DatasetWriter(ExitStack):
    """Use it as a context manager, and call `finish` when every row is in."""

    def __init__(self, folder: Path, columns: Column, token_columns: list[str]) -> None:
        """`token_columns` are those of input_ids and labels that any row has."""
        super().__init__()
        if columns.ragged:
            raise TokcheckError(
                f"The rows have over {MAX_COLUMNS:,} distinct keys: nest those that are not columns."
            )
        self._folder = folder
        self._token_columns = token_columns
        self._types = {key: arrow_type(key, column) for key, column in columns.keys.items()}
        own = [*token_columns, "source_path", "source_row"]
        # A source column is never lost to one of ours.
        self.renamed = {
            key: free_name(key.replace("\0", "_"), columns.keys)  # Arrow ends a name at a NUL.
            for key in columns.keys
            if key in own or "\0" in key
        }
        self._names = [*(self.renamed.get(key, key) for key in self._types), *own]
        self._shards: list[Path] = []
        self._shard_bytes = _SHARD_BYTES
        self._writer: Any = None

    def write(self, path: str, numbers: list[int], rows: list[SpooledRow]) -> None:
        if not rows:
            return
        arrays = [
            build_array([row.columns.get(key) for row in rows], kind) for key, kind in self._types.items()
        ]
        arrays += (id_lists([getattr(row, name) for row in rows]) for name in self._token_columns)
        arrays += build_array([path] * len(rows), pa.string()), build_array(numbers, pa.int64())
        batch = pa.RecordBatch.from_arrays(arrays, names=self._names)
        if self._shard_bytes >= _SHARD_BYTES:
            self.close()
            self._shards.append(self._folder / f"{len(self._shards)}.arrow")
            file = self.enter_context(self._shards[-1].open("wb"))
            self._writer = self.enter_context(pa.ipc.new_stream(file, batch.schema))
            self._shard_bytes = 0
        self._writer.write_batch(batch)
        self._shard_bytes += batch.nbytes

    def finish(self) -> list[str]:
        """The names of the files written."""
        self.close()
        names = [f"data-{index:05}-of-{len(self._shards):05}.arrow" for index in range(len(self._shards))]
        # `datasets` keys its caches on the fingerprint, so it has to follow the content.
        fingerprint = xxhash.xxh3_64()
        for shard, name in zip(self._shards, names, strict=True):
            with shard.rename(self._folder / name).open("rb") as file:
                while block := file.read(1 << 20):
                    fingerprint.update(block)
        state: dict[str, Any] = {
            "_data_files": [{"filename": name} for name in names],
            "_fingerprint": fingerprint.hexdigest(),
            "_format_columns": None,
            "_format_kwargs": {},
            "_format_type": None,
            "_output_all_columns": False,
            "_split": None,
        }
        # With no features listed, `datasets` takes them from the Arrow schema.
        documents = {"state.json": state, "dataset_info.json": {"description": "Prepared by tokcheck."}}
        for name, document in documents.items():
            (self._folder / name).write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
        return [*names, *documents]
