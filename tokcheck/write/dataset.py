"""Stream rows into the files that `datasets` opens: Arrow for `load_from_disk`, or Parquet or JSON Lines."""

import codecs
import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings import OutputFormat
from tokcheck.core.targets import Upload
from tokcheck.read.columns import MAX_COLUMNS, Column
from tokcheck.read.manifest import sha256_of
from tokcheck.write.arrays import arrow_type, build_array, id_lists
from tokcheck.write.carried import Carried
from tokcheck.write.columns import free_name
from tokcheck.write.spool import Part, Rows

_SHARD_BYTES = 500_000_000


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
        self._features = {key: feature for key, (_, feature) in carried.columns.items() if key in self._types}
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
        copies = self._carried.take(rows) if self._features else None
        arrays = [
            copies[key].combine_chunks()
            if copies and key in self._features
            else build_array([part.columns.get(key) for part in parts], kind)
            for key, kind in self._types.items()
        ]
        for name in self._token_columns:
            values = [getattr(part, name) for part in parts]
            arrays.append(build_array(values, pa.int64()) if name == "length" else id_lists(values))
        if not self.upload:
            arrays += build_array([path] * len(parts), pa.string()), build_array(numbers, pa.int64())
        features = {self.renamed.get(key, key): each for key, each in self._features.items() if each}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})} if features else None
        return pa.RecordBatch.from_arrays(arrays, names=self.names, metadata=metadata)

    def line(self, path: str, number: int, part: Part) -> bytes:
        record = {self.renamed.get(key, key): value for key, value in part.columns.items()}
        for name in self._token_columns:
            value = getattr(part, name)
            record[name] = np.frombuffer(value, np.int32).tolist() if isinstance(value, bytes) else value
        place = {} if self.upload else {"source_path": path, "source_row": number}
        return msgspec.json.encode(record | place) + b"\n"


class DatasetWriter(ExitStack):
    """Use it as a context manager, and call `finish` when every row is in."""

    def __init__(self, folder: Path, schema: Schema, format: OutputFormat, is_divided: bool) -> None:
        super().__init__()
        self._folder, self._schema, self._format, self._is_divided = folder, schema, format, is_divided
        self._splits: dict[str, _Shards] = {}

    def write(self, split: str, rows: Rows) -> None:
        if not rows.parts:
            return
        if split not in self._splits:
            self._splits[split] = self.enter_context(
                _Shards(self._folder, split, self._format, self._schema.upload)
            )
        if self._format == "jsonl":
            pairs = zip(rows.numbers, rows.parts, strict=True)
            self._splits[split].write_lines([self._schema.line(rows.path, *pair) for pair in pairs])
        else:
            self._splits[split].write_batch(self._schema.batch(rows))

    def finish(self) -> dict[str, str]:
        """The SHA-256 of each file, by its path in the folder."""
        self.close()
        hashes: dict[Path, str] = {}
        for split, shards in self._splits.items():
            is_arrow = self._format == "arrow"
            folder = self._folder / split if is_arrow and self._is_divided else self._folder
            written = {
                file: sha256_of(file) for file in shards.move_to(folder, "data" if is_arrow else split)
            }
            hashes |= written | (_describe_arrow(folder, written) if is_arrow else {})
        if self._format == "arrow" and self._is_divided:
            splits = sorted(self._splits, key=lambda name: name != "train")
            hashes |= _write_json(self._folder / "dataset_dict.json", {"splits": splits})
        return {file.relative_to(self._folder).as_posix(): digest for file, digest in hashes.items()}


class _Shards(ExitStack):
    """The files of one split. Their final names hold their number, which is known only at the end."""

    def __init__(self, folder: Path, split: str, format: OutputFormat, upload: Upload | None) -> None:
        super().__init__()
        self._stem, self._format, self._upload = folder / f".{split}", format, upload
        self._files: list[Path] = []
        self._bytes = 0
        self._writer: Any = None

    def write_lines(self, lines: list[bytes]) -> None:
        if self._writer is None:
            self._writer = self._next_file()
            self._writer.write(codecs.BOM_UTF8 if self._upload and self._upload.byte_order_mark else b"")
        self._writer.writelines(lines)

    def write_batch(self, batch: Any) -> None:
        if self._writer is None or (self._bytes >= _SHARD_BYTES and not self._upload):
            if self._format == "parquet":
                from pyarrow.parquet import ParquetWriter as new_writer
            else:
                new_writer = pa.ipc.new_stream
            self._writer = self.enter_context(new_writer(self._next_file(), batch.schema))
        self._writer.write_batch(batch)
        self._bytes += batch.nbytes

    def move_to(self, folder: Path, stem: str) -> list[Path]:
        folder.mkdir(exist_ok=True)
        total = len(self._files)
        numbers = [""] if self._format == "jsonl" else [f"-{at:05}-of-{total:05}" for at in range(total)]
        pairs = zip(self._files, numbers, strict=True)
        return [file.rename(folder / f"{stem}{number}.{self._format}") for file, number in pairs]

    def _next_file(self) -> Any:
        self.close()
        self._files.append(Path(f"{self._stem}-{len(self._files)}"))
        self._bytes = 0
        return self.enter_context(self._files[-1].open("wb"))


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
    return {file: sha256_of(file)}
