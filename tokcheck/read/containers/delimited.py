"""CSV and TSV. Every cell stays text."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from tokcheck.core.finding import excerpt_of
from tokcheck.core.row import Cause, Fault, Row
from tokcheck.core.wording import count
from tokcheck.read.chunks import KEPT_OF_TOO_LARGE, MAX_ROW_BYTES, TOO_LARGE, Meter, Piece, text_rows
from tokcheck.read.compression import DamagedError
from tokcheck.read.containers.table import SAMPLED, Header, Table, find_header, is_blank, record_of
from tokcheck.read.shapes.shaping import Recognizer
from tokcheck.read.stream import Stream, whole_lines

# For a table of one column, where a comma is just a comma. No decoded text holds this.
_NO_DELIMITER = "\ud800"
_DELIMITERS = {",": "CSV", "\t": "TSV", ";": "CSV with semicolons", "|": "CSV with bars"}
# Excel obeys this first line.
_DECLARED = re.compile(rb'"?sep=([ !#-~\t])"?[,;\t]*\r?[\n\r]', re.IGNORECASE)


@dataclass(frozen=True)
class Delimited(Table):
    delimiter: str = ","
    # A space follows each delimiter, and is not part of the cell.
    spaced: bool = False
    declares_delimiter: bool = False
    # The share of the first records that are as wide as the header.
    regularity: float = 0

    format = "csv"

    def describe(self) -> str:
        return _DELIMITERS.get(self.delimiter, "CSV") + self._layout_notes()

    def pieces(self, stream: Stream, meter: Meter) -> Iterator[Piece]:
        pieces = self.header.data(self.records(stream.blocks(meter)))
        # Some programs leave out a row's last cells when they are empty, and then short rows are usual.
        return _with_split_rows_joined(pieces, len(self.header.names)) if self.regularity > 0.5 else pieces

    def records(self, blocks: Iterable[bytes]) -> Iterator[Piece]:
        # bytes.splitlines takes CR, LF and CRLF, and nothing else. Old Excel mixes the first two.
        lines = (line for data in whole_lines(blocks) for line in data.splitlines(keepends=True))
        return iter(_Records(islice(lines, self.declares_delimiter, None), self))

    def rows(self, pieces: Sequence[Piece]) -> list[Row]:
        keys = self.header.keys()

        def build(text: str, piece: Piece) -> dict[str, str] | Fault:
            cells = piece.value
            if text == "```":
                return Fault(Cause.BAD_CSV, "A Markdown code fence, as left by copying from a chat")
            if len(cells) > len(keys) and not is_blank(cells[len(keys) :]):
                message = (
                    f"{count(len(cells), 'cell')} in a table of {count(len(keys), 'column')}: "
                    "a cell that holds the delimiter must be in quotes"
                )
                start = max(0, text.rfind(self.delimiter + cells[len(keys)]))
                return Fault(Cause.BAD_CSV, message, (), excerpt_of(text, start, start + 1))
            return record_of(keys, cells)

        return text_rows(pieces, build)


def _with_split_rows_joined(pieces: Iterator[Piece], width: int) -> Iterator[Piece]:
    """Short rows that add up to a whole one are a row with a line break in an unquoted cell."""
    short: list[Piece] = []
    cells = 1
    try:
        for piece in pieces:
            more = len(piece.value) - 1 if piece.value else width
            if short and (cells + more > width or len(short) >= SAMPLED):
                yield from short
                short, cells = [], 1
            if more + 1 >= width:
                yield from (*short, piece)
                short, cells = [], 1
                continue
            short.append(piece)
            cells += more
            if cells == width:
                fault = Fault(Cause.BAD_CSV, "A cell with a line break in it must be in quotes")
                yield Piece(short[0].line, b"\n".join(each.raw for each in short), fault=fault)
                short, cells = [], 1
    except DamagedError:
        yield from short
        raise
    yield from short


def sniff_table(head: bytes, known: Recognizer, prefers_tabs: bool) -> Delimited:
    """The reading under which the header names a shape or, failing that, the rows are most regular."""
    declared = _DECLARED.match(head)
    delimiters = list(_DELIMITERS)
    if declared:
        delimiters = [declared[1].decode()]
    elif prefers_tabs:
        delimiters.sort(key=lambda each: each != "\t")
    tables = [_sniff(head[: 1 << 20], known, each, bool(declared)) for each in delimiters]
    best = max(tables, key=lambda table: (table.header.known, _is_wide(table), table.regularity))
    return best if _is_wide(best) else _sniff(head[: 1 << 20], known, _NO_DELIMITER, bool(declared))


def _is_wide(table: Delimited) -> bool:
    return len(table.header.names) > 1 and (table.regularity >= 0.5 or table.header.known > 0)


def _sniff(head: bytes, known: Recognizer, delimiter: str, declared: bool) -> Delimited:
    table = _measured(Delimited(Header((), 0), delimiter, declares_delimiter=declared), head, known)
    header = next((piece for piece in _first(table, head) if piece.line == table.header.line), None)
    # `a, b, c` from the header down. A header that is padded on both sides shows nothing about the cells.
    if (
        header
        and len(header.value) > 1
        and header.raw.decode(errors="replace") == f"{delimiter} ".join(cell.strip() for cell in header.value)
    ):
        spaced = _measured(replace(table, spaced=True), head, known)
        body = (piece for piece in _first(spaced, head) if piece.line > header.line)
        gap = f"{delimiter} ".encode()
        if all(piece.raw.count(gap) + piece.raw.endswith(gap[:-1]) >= len(piece.value) - 1 for piece in body):
            return spaced
    return table


def _measured(table: Delimited, head: bytes, known: Recognizer) -> Delimited:
    pieces = _first(table, head)
    header = find_header(pieces, known)
    body = [piece for piece in pieces if piece.line >= header.line]
    regular = sum(len(piece.value) == len(header.names) for piece in body)
    return replace(table, header=header, regularity=regular / len(body) if body else 0)


def _first(table: Delimited, head: bytes) -> list[Piece]:
    return [piece for piece in islice(table.records([head]), SAMPLED) if piece.value]


class _TooLargeError(Exception):
    pass


class _Records:
    """Cuts lines into records. A record that does not parse costs its first line, and no more."""

    def __init__(self, lines: Iterator[bytes], table: Delimited) -> None:
        self._lines = lines
        self._table = table
        self._width = len(table.header.names)
        self._line = 1 + table.declares_delimiter
        # The lines of the record being read, and those that a failed record gave back.
        self._held: list[bytes] = []
        self._held_bytes = 0
        self._returned: deque[bytes] = deque()
        self._returned_bytes = self._read_bytes = 0

    def __iter__(self) -> Iterator[Piece]:
        # The module's own bound is global, and far below ours.
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))
        table = self._table
        while True:
            reader = csv.reader(
                self._feed(), delimiter=table.delimiter, skipinitialspace=table.spaced, strict=True
            )
            try:
                for cells in reader:
                    # Lines that are each a full row were not meant as one quoted cell.
                    if len(self._held) > 1 and all(
                        all(self._as_plain_tsv(each) or [""]) for each in self._held
                    ):
                        yield self._broken("")
                    elif is_blank(cells):
                        self._release()
                    else:
                        yield self._whole(cells)
                return
            except csv.Error as error:
                yield self._broken(str(error))
            except _TooLargeError:
                yield self._too_large()

    def _feed(self) -> Iterator[str]:
        while (line := self._next_line()) is not None:
            self._held.append(line)
            self._held_bytes += len(line)
            if self._held_bytes > MAX_ROW_BYTES + 2:
                raise _TooLargeError
            yield line.decode("utf-8", "surrogateescape")

    def _next_line(self) -> bytes | None:
        if self._returned:
            return self._returned.popleft()
        line = next(self._lines, None)
        self._read_bytes += len(line or b"")
        return line

    def _release(self) -> tuple[int, bytes]:
        line, raw = self._line, b"".join(self._held)
        self._line += len(self._held)
        self._held, self._held_bytes = [], 0
        return line, raw

    def _whole(self, cells: list[str]) -> Piece:
        ends = {line[-2:] if line.endswith(b"\r\n") else line[-1:] for line in self._held} - {b'"'}
        if len(self._held) > 1 and b"\r\n" in ends and b"\n" not in ends:
            # The whole file was given Windows line ends, those inside its cells too.
            cells = [cell.replace("\r\n", "\n") for cell in cells]
        line, raw = self._release()
        piece = Piece(line, raw.rstrip(b"\r\n"), cells)
        named = len(self._table.header.names) - self._table.header.names.count("")
        if len(cells) < named and piece.raw == raw:
            message = f"The last row has {len(cells)} of {named} cells: the file is cut off"
            piece.value, piece.fault = None, Fault(Cause.BAD_CSV, message)
        return piece

    def _broken(self, error: str) -> Piece:
        # Quotes that reopen on every line could make the rereading quadratic, so it has a budget.
        if self._returned_bytes <= 4 * self._read_bytes:
            self._returned_bytes += self._held_bytes
            self._returned.extendleft(reversed(self._held[1:]))
            del self._held[1:]
        cells = self._as_plain_tsv(self._held[0]) if len(self._held) == 1 else None
        line, raw = self._release()
        raw = raw.rstrip(b"\r\n")
        if cells:
            return Piece(line, raw, cells)
        cause = (
            "A quote is never closed, or the file is cut off"
            if "end of data" in error
            else 'A quote is not closed, or one inside a quoted cell is not doubled ("")'
        )
        text = raw[:100_000].decode(errors="replace")
        start = max(text.find(self._table.delimiter + '"') + 1, 0) * (not text.startswith('"'))
        return Piece(line, raw, fault=Fault(Cause.BAD_CSV, cause, (), excerpt_of(text, start, start + 1)))

    def _as_plain_tsv(self, line: bytes) -> list[str] | None:
        """Many programs write tabs with no quoting at all, so that a quote is only a character."""
        if self._table.delimiter != "\t" or line.count(b"\t") + 1 != self._width:
            return None
        text = line.decode("utf-8", "surrogateescape")
        is_cut_off = not text.endswith(("\n", "\r")) and text.count('"') % 2
        return None if is_cut_off else text.rstrip("\r\n").split("\t")

    def _too_large(self) -> Piece:
        """Pass the rest of the record, which ends with the first line that leaves no quote open."""
        quotes = sum(line.count(b'"') for line in self._held)
        last = self._held[-1]
        first_line, raw = self._release()
        # The end of an endless line was not kept, so its quotes cannot be counted.
        while quotes % 2 and len(last) <= MAX_ROW_BYTES and (last := self._next_line() or b""):
            quotes += last.count(b'"')
            self._line += 1
        return Piece(first_line, raw[:KEPT_OF_TOO_LARGE], fault=TOO_LARGE)
