"""Read Excel workbooks. A cell is read as the text that Excel shows for it."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import openpyxl

from tokcheck.core.row import Cause, Row, RowError
from tokcheck.core.wording import quoted
from tokcheck.io.chunks import Meter, Piece
from tokcheck.io.compression import DamagedError, reported_as_damage
from tokcheck.io.readers.excel_cells import SheetRow, merged_down, sheet_rows
from tokcheck.io.readers.json_records import parse_pieces
from tokcheck.io.readers.table import SAMPLED, TableReader, cells_to_record, find_header, is_blank
from tokcheck.io.source import Reader, Recognizer
from tokcheck.io.stream import Stream

# A workbook's text is loaded whole, and a small archive can claim any amount.
_MAX_TEXT_BYTES = 1 << 30
_HIDDEN = RowError(Cause.HIDDEN_ROW, "The row is hidden in the sheet, but is still read")


class Sheet(TableReader, frozen=True):
    name: str = ""
    is_hidden: bool = False
    # The columns in which a formula with no value makes a row of what is otherwise blank.
    needed: frozenset[str] = frozenset()

    format = "xlsx"
    compresses_itself = True

    def describe(self) -> str:
        return f"the Excel sheet {quoted(self.name)}{self._layout_notes()}"

    def pieces(self, stream: Stream, meter: Meter) -> Iterator[Piece]:
        """Yield each row as JSON, with its errors as `value`."""
        keys = self.header.keys()
        with _workbook(stream.file) as book:
            sheet = book[self.name]
            last = sheet.max_row or 1
            for row in merged_down(self._rows_of_data(sheet), sheet):
                meter.done = min(stream.size, stream.size * row.line // last)
                # A sheet does not store the empty cells at the end of a row.
                record = cells_to_record(keys, row.cells + [""] * (len(keys) - len(row.cells)))
                errors = [_unsaved(cell, keys[at]) for at, cell in row.unsaved.items() if at < len(keys)]
                yield Piece.bounded(row.line, msgspec.json.encode(record), errors + [_HIDDEN] * row.is_hidden)

    def rows(self, pieces: Sequence[Piece]) -> list[Row]:
        rows = parse_pieces(pieces)
        for row, piece in zip(rows, pieces, strict=True):
            if piece.value:
                row.errors = row.parse_errors = (*row.parse_errors, *piece.value)
        return rows

    def _rows_of_data(self, sheet: Any) -> Iterator[SheetRow]:
        needed = {at for at, name in enumerate(self.header.names) if name in self.needed}
        for row in sheet_rows(sheet):
            is_filled = not is_blank(row.cells) or not needed.isdisjoint(row.unsaved)
            if is_filled and self.header.holds_data(row.line, row.cells):
                yield row


def _unsaved(cell: str, key: str) -> RowError:
    return RowError(Cause.UNSAVED_FORMULA, f"The formula in {cell} has no saved value", (key,))


def is_workbook(file: str) -> bool:
    """Tell a workbook from another zip archive. Raises DamagedError if the archive is not whole."""
    with reported_as_damage("zip archive", Exception), zipfile.ZipFile(file) as archive:
        return any(name.startswith("xl/workbook") and name.endswith(".xml") for name in archive.namelist())


def open_sheets(file: str, known: Recognizer) -> dict[str, Reader]:
    """Give a reader for each sheet that is not empty, visible ones first. Raises DamagedError."""
    sheets: dict[str, Reader] = {}
    with _workbook(file) as book:
        for sheet in sorted(book.worksheets, key=lambda sheet: sheet.sheet_state != "visible"):
            filled = (Piece(row.line, b"", row.cells) for row in sheet_rows(sheet) if not is_blank(row.cells))
            if pieces := list(islice(filled, SAMPLED)):
                header = find_header(pieces, known)
                needed = frozenset(known.match_columns(header.names) or header.names)
                sheets[sheet.title] = Sheet(header, sheet.title, sheet.sheet_state != "visible", needed)
    return sheets


@contextmanager
def _workbook(file: str) -> Iterator[Any]:
    # By an open file, since openpyxl refuses a name that does not end in .xlsx. Damaged zip and XML raise a
    # dozen unrelated types.
    with Path(file).open("rb") as opened, reported_as_damage("workbook", Exception):
        for member in zipfile.ZipFile(opened).infolist():
            if "sharedStrings" in member.filename and member.file_size > _MAX_TEXT_BYTES:
                raise DamagedError(
                    "the workbook has over 1 GB of text, which is too much to load; export it as CSV"
                )
        with warnings.catch_warnings(action="ignore"):  # They are about styles and charts.
            book = openpyxl.load_workbook(opened, read_only=True, data_only=True, keep_links=False)
        yield book
