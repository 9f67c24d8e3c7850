"""Excel workbooks. A cell is read as the text that Excel shows for it."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from tokcheck.core.errors import first_line
from tokcheck.core.row import Row
from tokcheck.core.wording import quoted
from tokcheck.read.chunks import Meter, Piece
from tokcheck.read.compression import DamagedError
from tokcheck.read.containers.table import SAMPLED, Table, find_header, is_blank, record_of
from tokcheck.read.json_records import parse_pieces
from tokcheck.read.shapes.shaping import Recognizer
from tokcheck.read.source import Container
from tokcheck.read.stream import Stream

_PLAIN_FORMAT = re.compile(r"([$€£¥]?)(#,##)?(0+)(?:\.(0+))?(%?| ?[$€£¥])")
# Padding, fill, quotes and the brackets around a currency do not show as text.
_DECORATION = re.compile(r'[_*].|["\\]|\[\$(?=[$€£¥])|(?<=[$€£¥])(?:-\w+)?\]')
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")
# A workbook's text is loaded whole, and a small archive can claim any amount.
_MAX_TEXT_BYTES = 1 << 30


@dataclass(frozen=True)
class Sheet(Table):
    name: str = ""
    is_hidden: bool = False

    format = "xlsx"
    compresses_itself = True

    def describe(self) -> str:
        return f"the Excel sheet {quoted(self.name)}{self._layout_notes()}"

    def pieces(self, stream: Stream, meter: Meter) -> Iterator[Piece]:
        keys = self.header.keys()
        with _workbook(stream.file) as book:
            last = book[self.name].max_row or 1
            for piece in self.header.data(_records(book[self.name])):
                meter.done = min(stream.size, stream.size * piece.line // last)
                # A sheet does not store the empty cells at the end of a row.
                cells = piece.value + [""] * (len(keys) - len(piece.value))
                yield Piece.bounded(piece.line, msgspec.json.encode(record_of(keys, cells)))

    def rows(self, pieces: Sequence[Piece]) -> list[Row]:
        return parse_pieces(pieces)


def is_workbook(file: str) -> bool:
    """Raises DamagedError when it is not even a whole zip archive."""
    with _blamed_on_the_file("zip archive"), zipfile.ZipFile(file) as archive:
        return any(name.startswith("xl/workbook") and name.endswith(".xml") for name in archive.namelist())


def sheets_of(file: str, known: Recognizer) -> dict[str, Container]:
    """Those that are not empty, visible ones first. Raises DamagedError."""
    sheets: dict[str, Container] = {}
    with _workbook(file) as book:
        for sheet in sorted(book.worksheets, key=lambda sheet: sheet.sheet_state != "visible"):
            if pieces := list(islice(_records(sheet), SAMPLED)):
                sheets[sheet.title] = Sheet(
                    find_header(pieces, known), sheet.title, sheet.sheet_state != "visible"
                )
    return sheets


@contextmanager
def _blamed_on_the_file(what: str) -> Iterator[None]:
    try:
        yield
    except DamagedError:
        raise
    except Exception as error:  # Damaged zip and XML surface as a dozen unrelated types.
        raise DamagedError(f"the {what} is cut off or corrupt ({first_line(error)})") from None


@contextmanager
def _workbook(file: str) -> Iterator[Any]:
    import openpyxl

    # By an open file, since openpyxl refuses a name that does not end in .xlsx.
    with Path(file).open("rb") as opened, _blamed_on_the_file("workbook"):
        for member in zipfile.ZipFile(opened).infolist():
            if "sharedStrings" in member.filename and member.file_size > _MAX_TEXT_BYTES:
                raise DamagedError("the workbook has over 1 GB of text, which is more than can be held")
        with warnings.catch_warnings(action="ignore"):  # They are about styles and charts.
            book = openpyxl.load_workbook(opened, read_only=True, data_only=True, keep_links=False)
        yield book


def _records(sheet: Any) -> Iterator[Piece]:
    sheet.reset_dimensions()  # Some programs record too few rows, and the rest would be left out.
    rows = sheet.iter_rows()
    line = 0
    while True:
        with warnings.catch_warnings(action="ignore"):
            row = next(rows, None)
        if row is None:
            return
        line += 1
        cells = [_shown(cell.value, cell) for cell in row]
        if not is_blank(cells):
            yield Piece(line, b"", cells)


def _shown(value: Any, cell: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        # ISO 8601, because how Excel shows a date depends on the computer that opens it.
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int | float):
        return _shown_number(value, cell.number_format or "")
    return str(value)


def _shown_number(number: float, format: str) -> str:
    plain = _PLAIN_FORMAT.fullmatch(_DECORATION.sub("", format.partition(";")[0]).strip())
    if not plain or not abs(number) < 1e15:
        return str(number) if isinstance(number, int) else f"{number:.15g}"
    currency, grouped, digits, decimals, unit = plain.groups("")
    exact = abs(Decimal(f"{number:.15g}")) * (100 if unit == "%" else 1)
    rounded = exact.quantize(Decimal(1).scaleb(-min(len(decimals), 10)), ROUND_HALF_UP)
    whole, point, fraction = f"{rounded:{',' * bool(grouped)}f}".partition(".")
    return f"{'-' * (number < 0)}{currency}{whole.zfill(len(digits))}{point}{fraction}{unit}"
