"""Make sources of what a script holds in memory. Each is copied to a file, and read as any other."""

import dataclasses
import datetime
import json
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

from tokcheck.core.errors import TokcheckError, first_line
from tokcheck.io.images import data_url
from tokcheck.io.readers.jsonl import Records
from tokcheck.io.source import Source
from tokcheck.io.stream import Stream, scratch_copy

_BATCH_ROWS = 1000


def object_sources(data: object, name: str, scratch: Path, must_keep: bool) -> list[Source]:
    """Give a source for each split. With `must_keep`, a value that cannot be copied is an error."""
    if not isinstance(data, Mapping):
        return [_copied(data, name, None, scratch, must_keep)]
    if not data or not all(_is(each, "datasets", "Dataset", "IterableDataset") for each in data.values()):
        raise TokcheckError(
            "A dict must map split names to Datasets. "
            "Pass rows as a list of dicts, or convert a dict of columns with `Dataset.from_dict`."
        )
    return [_copied(each, f"{name}[{split}]", str(split), scratch, must_keep) for split, each in data.items()]


def _is(data: object, module: str, *classes: str) -> bool:
    """Check a type without importing its module, which a script that holds one has done already."""
    return module in sys.modules and isinstance(
        data, tuple(getattr(sys.modules[module], name) for name in classes)
    )


def _copied(data: Any, name: str, split: str | None, scratch: Path, must_keep: bool) -> Source:
    if (tables := _arrow_tables(data)) is None:
        stream = scratch_copy(_lines(_python_records(data), name, must_keep), scratch)
        return Source(name, stream, Records(), split, is_in_memory=True)
    import pyarrow as pa

    from tokcheck.io.readers.arrow import Arrow

    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as copy:
        writer = None
        for table in tables:
            writer = writer or pa.ipc.new_stream(copy.file, table.schema)
            writer.write(table)
        if writer:
            writer.close()
        reader = Arrow((copy.name,)) if writer else Records()
        return Source(name, Stream(copy.name, copy.tell()), reader, split, is_in_memory=True)


def _arrow_tables(data: Any) -> Any:
    """Give the tables of data that is Arrow already, which keeps its types and features. Else give None."""
    # A transform changes what a trainer sees, and Arrow's own view would bypass it.
    if _is(data, "datasets", "Dataset") and data.format["type"] != "custom":
        tables = data.with_format("arrow").iter(_BATCH_ROWS)
        return (table.cast(data.features.arrow_schema) for table in tables)
    if _is(data, "pyarrow", "Table", "RecordBatch"):
        return [data]
    if _is(data, "pyarrow", "RecordBatchReader"):
        return data
    # Arrow would fill in the keys that one object lacks and another has, and refuses mixed types.
    if _is(data, "pandas", "DataFrame") and not any(kind == "object" for kind in data.dtypes):
        import pyarrow as pa

        return [pa.Table.from_pandas(_with_text_names(data), preserve_index=False).replace_schema_metadata()]
    return None


def _with_text_names(frame: Any) -> Any:
    if not frame.columns.is_unique:
        raise TokcheckError(
            f'The DataFrame has two columns named "{frame.columns[frame.columns.duplicated()][0]}".'
        )
    return frame.rename(columns=str)


def _python_records(data: Any) -> Any:
    if _is(data, "pandas", "DataFrame"):
        frame = _with_text_names(data)
        return (
            dict(zip(frame.columns, row, strict=True)) for row in frame.itertuples(index=False, name=None)
        )
    if _is(data, "polars", "DataFrame"):
        return iter(data.iter_rows(named=True))
    if isinstance(data, Iterable) or _is(data, "datasets", "Dataset"):
        return iter(data)
    raise TokcheckError(
        f"Cannot read data of type {type(data).__name__}: give paths, a Dataset, a table or a list of dicts."
    )


def _lines(records: Iterable[Any], name: str, must_keep: bool) -> Iterator[bytes]:
    def plain(value: Any) -> Any:
        try:
            return _plain(value)
        except TypeError:
            if must_keep:
                raise
            # Where it is trained on, this is reported as an object in place of text.
            return {"python": type(value).__name__}

    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=plain).encode
    for number, record in enumerate(records, 1):
        if _is(record, "datasets", "Dataset", "IterableDataset") or _is(record, "pandas", "DataFrame"):
            raise TokcheckError(f"{name} mixes rows and tables in one list: give only rows, or only tables.")
        try:
            try:
                line = encode(record)
            except ValueError:
                # NaN is how tables say that a value is missing.
                line = encode(json.loads(json.dumps(record, default=plain), parse_constant=lambda _: None))
        except (TypeError, ValueError, RecursionError) as error:
            raise TokcheckError(f"{name} row {number} cannot be read: {first_line(error)}.") from None
        yield line.encode(errors="backslashreplace") + b"\n"


def _plain(value: Any) -> Any:
    if "pandas" in sys.modules and (value is sys.modules["pandas"].NA or value is sys.modules["pandas"].NaT):
        return None
    if isinstance(value, Mapping):
        return dict(value)
    if _is(value, "PIL.Image", "Image"):
        return data_url(value)
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID | Path | datetime.timedelta):
        return str(value)
    if hasattr(value, "tolist"):  # The arrays and numbers of NumPy and torch.
        return value.tolist()
    raise TypeError(
        f"it holds a value of type {type(value).__name__}, "
        "which tokcheck accepts only in a Dataset or an Arrow table"
    )
