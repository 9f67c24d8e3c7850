"""Copy the columns of an Arrow or Parquet source that JSON cannot hold: images, times, class names.

Rows pass through the checks as JSON, so these are taken from the source again, as it has them.
"""

import json
import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from tokcheck.checks.facts import FileFacts
from tokcheck.read.chunks import Meter
from tokcheck.read.containers.arrow import Batches, features_of
from tokcheck.write.spool import Rows

_NOT_IN_JSON = re.compile(r"binary|timestamp|date|time|duration|decimal|float|double")
_RICH_FEATURE = re.compile(r'"_type": "(?!Value|List|Sequence|LargeList|Json)')
# `prepare` may write these anew.
_OWN = ("text", "messages", "prompt", "completion", "chosen", "rejected", "tools", "chat_template_kwargs")


class Carried:
    def __init__(self, files: Sequence[FileFacts]) -> None:
        self._sources = [file.source for file in files]
        offers = [_offered(file) for file in files]
        # Each column's type and its feature in `datasets`. Every file must agree on both.
        self.columns = {
            name: kind for name, kind in offers[0].items() if all(each.get(name) == kind for each in offers)
        }
        self.lost = list(dict.fromkeys(name for each in offers for name in each if name not in self.columns))
        self._file = -1
        self._batches: Iterator[Any] = iter(())
        self._held: deque[Any] = deque()
        self._start = self._end = 0

    def take(self, rows: Rows) -> Any:
        """A table of those columns. It is quickest when chunks are asked for in order."""
        if rows.file != self._file or rows.rows_before < self._start:
            source = self._sources[rows.file]
            assert isinstance(source.container, Batches)
            self._file, self._batches = rows.file, source.container.batches(source.stream, Meter())
            self._held, self._start, self._end = deque(), 0, 0
        while self._end < rows.numbers[-1]:
            self._held.append(next(self._batches).select(list(self.columns)))
            self._end += self._held[-1].num_rows
            while self._held and self._start + self._held[0].num_rows <= rows.rows_before:
                self._start += self._held.popleft().num_rows
        return pa.Table.from_batches(self._held).take([number - 1 - self._start for number in rows.numbers])


def _offered(file: FileFacts) -> dict[str, tuple[Any, Any]]:
    container, shape = file.source.container, file.shaping.shape
    if not isinstance(container, Batches) or file.damage or not len(file.rows):
        return {}
    schema = next(container.batches(file.source.stream, Meter())).schema
    used = {*_OWN, *file.shaping.columns, *((shape and shape.bind(schema.names, partly=True)) or {}).values()}
    features = features_of(schema)
    kinds = ((each.name, each.type, features.get(each.name)) for each in schema if each.name not in used)
    return {
        name: (kind, feature)
        for name, kind, feature in kinds
        if schema.names.count(name) == 1
        and (_NOT_IN_JSON.search(str(kind)) or _RICH_FEATURE.search(json.dumps(feature)))
    }
