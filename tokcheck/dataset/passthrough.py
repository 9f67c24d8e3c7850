"""Copy the columns of an Arrow or Parquet source that no fix can touch, with their own types.

Rows pass through the checks as JSON, so these are taken from the source again, as it has them.
"""

import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from tokcheck.checks.support.facts import FileFacts
from tokcheck.dataset.spill import Rows
from tokcheck.io.chunks import Meter
from tokcheck.io.readers.arrow import Batches, stored_features

_MAY_BE_TEXT = re.compile(r"string|binary|json")
# JSON gives these back as they were.
_PLAIN = (pa.string(), pa.int64(), pa.float64(), pa.bool_(), pa.null())
# `prepare` may write these anew.
_OWN = ("text", "messages", "prompt", "completion", "chosen", "rejected", "tools", "chat_template_kwargs")


class ColumnType(NamedTuple):
    """A column's Arrow type, and its feature in `datasets` if it has one."""

    type: Any
    feature: Any


class Carried:
    """The columns that are copied, and a reader of their values."""

    def __init__(self, files: Sequence[FileFacts], names: Sequence[Collection[str]]) -> None:
        """`names` are the columns that each file's rows are written with."""
        self._sources = [file.source for file in files]
        self._offers = [_offered(file, own) for file, own in zip(files, names, strict=True)]
        self.columns: dict[str, ColumnType] = {}
        # Those that the files give types which cannot be joined, and whose values go through JSON.
        self.lost: list[str] = []
        for name in dict.fromkeys(name for offer in self._offers for name in offer):
            kinds = [offer.get(name) for offer, own in zip(self._offers, names, strict=True) if name in own]
            if kind := _joined(kinds):
                self.columns[name] = kind
            elif any(each and each.type not in _PLAIN for each in kinds):
                self.lost.append(name)
        self._file = -1
        self._batches: Iterator[Any] = iter(())
        self._held: deque[Any] = deque()
        self._start = self._end = 0

    @property
    def beyond_json(self) -> list[str]:
        """The columns whose type JSON Lines cannot keep."""
        return [name for name, kind in self.columns.items() if kind.type not in _PLAIN]

    def take(self, rows: Rows) -> dict[str, Any]:
        """Give an array for each column. It is quickest when chunks are asked for in order."""
        present = [name for name in self.columns if name in self._offers[rows.file]]
        copies = self._copies(rows, present) if present else {}
        return {
            name: copies[name].cast(kind.type) if name in copies else pa.nulls(len(rows.numbers), kind.type)
            for name, kind in self.columns.items()
        }

    def _copies(self, rows: Rows, names: list[str]) -> dict[str, Any]:
        if rows.file != self._file or rows.rows_before < self._start:
            source = self._sources[rows.file]
            assert isinstance(source.reader, Batches)
            self._file, self._batches = rows.file, source.reader.batches(source.stream, Meter())
            self._held, self._start, self._end = deque(), 0, 0
        while self._end < rows.numbers[-1]:
            self._held.append(next(self._batches).select(names))
            self._end += self._held[-1].num_rows
            while self._held and self._start + self._held[0].num_rows <= rows.rows_before:
                self._start += self._held.popleft().num_rows
        table = pa.Table.from_batches(self._held)
        # Slices, since `take` is not implemented for every type.
        pieces = [table.slice(start - 1 - self._start, length) for start, length in _runs(rows.numbers)]
        taken = pa.concat_tables(pieces)
        return {name: pa.concat_arrays(taken[name].chunks) for name in names}


def _runs(numbers: list[int]) -> list[list[int]]:
    """Group numbers into runs that count up by one, each as its start and length."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and sum(runs[-1]) == number:
            runs[-1][1] += 1
        else:
            runs.append([number, 1])
    return runs


def _offered(file: FileFacts, written: Collection[str]) -> dict[str, ColumnType]:
    reader, shape = file.source.reader, file.converter.row_format
    if not isinstance(reader, Batches) or file.damage or not len(file.rows):
        return {}
    schema = next(reader.batches(file.source.stream, Meter())).schema
    used = {*file.converter.columns, *((shape and shape.bind(schema.names, partly=True)) or {}).values()}
    features = stored_features(schema)
    return {
        each.name: ColumnType(_loadable(each.type), features.get(each.name))
        for each in schema
        if each.name in written
        and each.name not in _OWN
        and schema.names.count(each.name) == 1
        and not (each.name in used and _MAY_BE_TEXT.search(str(each.type)))
        and _loadable(each.type) is not None
    }


def _loadable(kind: Any) -> Any:
    """Give the nearest type that `datasets` opens, which is mostly the type itself. None if there is none."""
    if pa.types.is_dictionary(kind):
        return _loadable(kind.value_type)  # As `datasets` reads it.
    if isinstance(kind, pa.BaseExtensionType):
        return kind if isinstance(kind, pa.JsonType) or "datasets" in kind.extension_name else None
    if not pa.types.is_nested(kind):
        return kind
    fields = [kind.field(at) for at in range(kind.num_fields)]
    types = [_loadable(each.type) for each in fields]
    if any(each is None for each in types):
        return None
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(each) for field, each in zip(fields, types, strict=True)])
    if pa.types.is_map(kind):
        return pa.list_(types[0])  # Arrow's own layout of a map: a list of keys with their values.
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(types[0], kind.list_size)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return (pa.list_ if pa.types.is_list(kind) else pa.large_list)(types[0])
    return None


def _joined(kinds: list[ColumnType | None]) -> ColumnType | None:
    """Give a kind that holds every file's values, such as int16 for int8 and int16."""
    known = [kind for kind in kinds if kind]
    if len(known) < len(kinds):
        return None
    known = [kind for kind in known if kind.type != pa.null()] or known
    if all(kind == known[0] for kind in known):
        return known[0]
    if any(kind.feature and kind.feature.get("_type") != "Value" for kind in known):
        return None  # A class's number means nothing without its own file's names.
    types = [kind.type for kind in known]
    if len(set(types)) > 1 and (pa.uint64() in types or len(set(map(pa.types.is_integer, types))) > 1):
        return None  # The wider type would not hold every value.
    try:
        schema = pa.unify_schemas(
            [pa.schema({"column": each}) for each in types], promote_options="permissive"
        )
    except pa.ArrowException:
        return None
    return ColumnType(schema.field(0).type, None)
