"""Read CSV and TSV. Every cell stays text."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from tokcheck.core.finding import excerpt_at
from tokcheck.core.patterns import regex
from tokcheck.core.row import Cause, Row, RowError
from tokcheck.core.wording import count
from tokcheck.io.chunks import KEPT_OF_TOO_LARGE, MAX_ROW_BYTES, TOO_LARGE, Meter, Piece, text_rows
from tokcheck.io.compression import DamagedError
from tokcheck.io.encoding import decoding_error
from tokcheck.io.readers.table import SAMPLED, Header, TableReader, cells_to_record, find_header, is_blank
from tokcheck.io.source import Recognizer
from tokcheck.io.stream import Stream, whole_lines

# For a table of one column, where a comma is just a comma. No decoded text holds this.
_NO_DELIMITER = "\ud800"
_DELIMITERS = {",": "CSV", "\t": "TSV", ";": "CSV with semicolons", "|": "CSV with bars"}
# Excel obeys this first line.
_DECLARED = regex(rb'"?sep=([ !#-~\t])"?[,;\t]*\r?[\n\r]', re.IGNORECASE)
# How a row ends that was not cut off: with its line, its quoted cell or its sentence.
_FINISHED = regex(r'(?:[\r\n".?!]|。|？|！)\Z'.encode())
_SPLIT_ROW = RowError(
    Cause.BAD_CSV,
    "A cell with a line break in it must be in quotes",
    hint="Put the cell in quotes. "
    "If these lines are separate rows, add the empty cells that they lack at the end.",
)


class Delimited(TableReader, frozen=True):
    delimiter: str = ","
    # A space follows each delimiter, and is not part of the cell.
    spaced: bool = False
    declares_delimiter: bool = False
    # In this TSV file, even a pair of quotes around a whole cell is part of it.
    has_no_quoting: bool = False
    # The share of the first records that are as wide as the header.
    regularity: float = 0
    # The widths of those first records that leave out their last cells.
    short_widths: frozenset[int] = frozenset()

    format = "csv"

    def describe(self) -> str:
        return _DELIMITERS.get(self.delimiter, "CSV") + self._layout_notes()

    def pieces(self, stream: Stream, meter: Meter) -> Iterator[Piece]:
        records = self.records(stream.blocks(meter))
        pieces = (piece for piece in records if self.header.holds_data(piece.line, piece.value))
        # Some programs leave out a row's last cells when they are empty, and then short rows are usual.
        if self.regularity <= 0.5:
            return pieces
        return _with_split_rows_joined(pieces, len(self.header.names), self.short_widths)

    def records(self, blocks: Iterable[bytes]) -> Iterator[Piece]:
        # bytes.splitlines takes CR, LF and CRLF, and nothing else. Old Excel mixes the first two.
        lines = (line for data in whole_lines(blocks) for line in data.splitlines(keepends=True))
        return iter(_Splitter(islice(lines, self.declares_delimiter, None), self))

    def rows(self, pieces: Sequence[Piece]) -> list[Row]:
        keys = self.header.keys()

        def build(text: str, piece: Piece) -> dict[str, str] | RowError:
            cells = piece.value
            if text == "```":
                return RowError(Cause.BAD_CSV, "A Markdown code fence, as left by copying from a chat")
            if len(cells) > len(keys) and not is_blank(cells[len(keys) :]):
                message = (
                    f"{count(len(cells), 'cell')} in a table of {count(len(keys), 'column')}: "
                    "a cell that holds the delimiter must be in quotes"
                )
                start = max(0, text.rfind(self.delimiter + cells[len(keys)]))
                return RowError(Cause.BAD_CSV, message, (), excerpt_at(text, start, start + 1))
            return cells_to_record(keys, cells)

        return text_rows(pieces, build)


def _with_split_rows_joined(
    pieces: Iterable[Piece], width: int, short_widths: frozenset[int] = frozenset()
) -> Iterator[Piece]:
    """Report short rows that add up to a whole one as a row with a line break in an unquoted cell.

    They stay apart when the file has other rows of just their widths.
    """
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
                if all(len(each.value) in short_widths for each in short):
                    yield from short
                else:
                    yield Piece(short[0].line, b"\n".join(each.raw for each in short), error=_SPLIT_ROW)
                short, cells = [], 1
    except DamagedError:
        yield from short
        raise
    yield from short


def sniff_table(head: bytes, known: Recognizer, prefers_tabs: bool) -> Delimited:
    """Choose the reading under which the header has known names or, failing that, rows are most regular."""
    declared = _DECLARED.match(head)
    delimiters = [declared[1].decode()] if declared else list(_DELIMITERS)
    if prefers_tabs:
        delimiters.sort(key=lambda each: each != "\t")
    tables = [_sniff(head[: 1 << 20], known, each, bool(declared)) for each in delimiters]
    best = max(tables, key=lambda table: (table.header.known, _is_wide(table), table.regularity))
    return best if _is_wide(best) else _sniff(head[: 1 << 20], known, _NO_DELIMITER, bool(declared))


def _is_wide(table: Delimited) -> bool:
    return len(table.header.names) > 1 and (table.regularity >= 0.5 or table.header.known > 0)


def _sniff(head: bytes, known: Recognizer, delimiter: str, declared: bool) -> Delimited:
    table = _measured(Delimited(Header((), 0), delimiter, declares_delimiter=declared), head, known)
    header = next((piece for piece in _first_records(table, head) if piece.line == table.header.line), None)
    # `a, b, c` from the header down. A header that is padded on both sides shows nothing about the cells.
    if (
        header
        and len(header.value) > 1
        and header.raw.decode(errors="replace") == f"{delimiter} ".join(cell.strip() for cell in header.value)
    ):
        spaced = _measured(replace(table, spaced=True), head, known)
        body = (piece for piece in _first_records(spaced, head) if piece.line > header.line)
        # A quoted cell needs no space before it.
        gap = re.compile(re.escape(delimiter).encode() + rb'(?:[ "]|\Z)')
        if all(len(gap.findall(piece.raw)) >= len(piece.value) - 1 for piece in body):
            return spaced
    return replace(table, has_no_quoting=delimiter == "\t" and _shows_no_quoting(_first_records(table, head)))


def _shows_no_quoting(pieces: list[Piece]) -> bool:
    """Tell whether some cell begins with a quote that encloses nothing, while no cell needs quoting."""
    quoted = [
        piece for piece in pieces if piece.raw.decode(errors="surrogateescape").split("\t") != piece.value
    ]
    is_needed = (mark in cell for piece in quoted for cell in piece.value for mark in '"\t\n')
    is_bare = (cell.startswith('"') for piece in pieces for cell in piece.value)
    return 2 * len(quoted) <= len(pieces) and not any(is_needed) and any(is_bare)


def _measured(table: Delimited, head: bytes, known: Recognizer) -> Delimited:
    """Give the table with its header, and with how regular its first records are."""
    pieces = _first_records(table, head)
    header = find_header(pieces, known)
    raw = next((piece.raw for piece in pieces if piece.line == header.line), b"")
    header = replace(header, error=decoding_error(raw, "header"))
    body = [piece for piece in pieces if piece.line >= header.line]
    width = len(header.names)
    regular = sum(len(piece.value) == width for piece in body)
    unjoined = {len(piece.value) for piece in _with_split_rows_joined(body, width) if piece.value}
    return replace(
        table,
        header=header,
        regularity=regular / len(body) if body else 0,
        short_widths=frozenset(each for each in unjoined if 1 < each < width),
    )


def _first_records(table: Delimited, head: bytes) -> list[Piece]:
    return [piece for piece in islice(table.records([head]), SAMPLED) if piece.value]


class _TooLargeError(Exception):
    """A record has grown past the limit of a row."""


class _Splitter:
    """A splitter cuts lines into records. One that does not parse costs its first line, and no more."""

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
        # For the rows of data so far, whether each had every cell.
        self._were_full: set[bool] = set()

    def __iter__(self) -> Iterator[Piece]:
        # The module's own bound is global, and far below ours.
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))
        table = self._table
        while True:
            reader = csv.reader(
                self._text_lines(), delimiter=table.delimiter, skipinitialspace=table.spaced, strict=True
            )
            try:
                for cells in reader:
                    if b'"' in self._held[0] and self._has_swallowed(cells):
                        yield self._broken("")
                    elif is_blank(cells):
                        self._release()
                    else:
                        yield self._whole(cells)
                return
            except csv.Error as error:
                yield self._broken(str(error))
            except _TooLargeError:
                is_never_closed = len(self._held) > SAMPLED and self._are_rows(self._held[:SAMPLED])
                yield self._broken("") if is_never_closed else self._too_large()

    def _text_lines(self) -> Iterator[str]:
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

    def _has_swallowed(self, cells: list[str]) -> bool:
        """Tell whether two quotes that are only characters were taken to enclose what lies between."""
        held, delimiter = self._held, self._table.delimiter
        if len(held) == 1:
            is_suspect = len(cells) < self._width or self._table.has_no_quoting
            return is_suspect and self._as_plain_tsv(held[0], exactly=True) is not None
        if len(cells) == self._width and not any(delimiter in cell for cell in cells):
            return False
        ends = [self._split(held[0]), self._split(held[-1])]
        if not all(map(self._is_row, ends)):
            return False
        are_lone = all('"' in each for each in ends)
        are_full = all(len(each) == self._width for each in ends)
        if delimiter != "\t":  # Here a quote has no other meaning, and commas are common in prose.
            return are_lone and are_full
        if are_lone:
            return are_full or self._are_rows(held[1:-1])
        # Only a program that quotes its cells doubles the quotes inside them.
        return are_full and self._are_rows(held[1:-1]) and not any(b'""' in line for line in held)

    def _are_rows(self, lines: list[bytes]) -> bool:
        """Tell whether most lines of a TSV file that are not blank could be rows of their own."""
        rows = [self._is_row(self._split(line)) for line in lines if line.strip()]
        return self._table.delimiter == "\t" and (all(rows) or 2 * sum(rows) > len(rows))

    def _is_row(self, cells: list[str]) -> bool:
        """Tell whether a line's cells could be a row. One that begins with a tab is more likely indented."""
        return 1 < len(cells) <= self._width and bool(cells[0])

    def _split(self, line: bytes) -> list[str]:
        return line.decode("utf-8", "surrogateescape").rstrip("\r\n").split(self._table.delimiter)

    def _whole(self, cells: list[str]) -> Piece:
        ends = {line[-2:] if line.endswith(b"\r\n") else line[-1:] for line in self._held}
        if len(self._held) > 1 and b"\r\n" in ends and b"\n" not in ends:
            # The whole file was given Windows line ends, those inside its cells too.
            cells = [cell.replace("\r\n", "\n") for cell in cells]
        line, raw = self._release()
        piece = Piece(line, raw.rstrip(b"\r\n"), cells)
        named = len(self._table.header.names) - self._table.header.names.count("")
        if len(cells) < named and self._were_full == {True} and not _FINISHED.search(raw[-3:]):
            message = (
                f"The last row has only {len(cells)} of {named} cells and no final line break, "
                "unlike all the others"
            )
            hint = "The file seems to be cut off. If the row is whole, end it with a line break."
            piece.value, piece.error = None, RowError(Cause.BAD_CSV, message, hint=hint)
        if line > self._table.header.line:
            self._were_full.add(len(cells) >= named)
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
        return Piece(line, raw, error=RowError(Cause.BAD_CSV, cause, (), excerpt_at(text, start, start + 1)))

    def _as_plain_tsv(self, line: bytes, exactly: bool = False) -> list[str] | None:
        """Split a TSV line with no regard to quotes, as many programs write it, if that makes a row."""
        cells = self._split(line) if self._table.delimiter == "\t" else [""]
        is_short = not exactly and '"' in cells and self._is_row(cells)
        is_cut_off = not line.endswith((b"\n", b"\r")) and cells[-1][:1] == '"' and cells[-1].count('"') % 2
        return cells if (1 < len(cells) == self._width or is_short) and not is_cut_off else None

    def _too_large(self) -> Piece:
        """Pass the rest of the record, which ends with the first line that leaves no quote open."""
        quotes = sum(line.count(b'"') for line in self._held)
        last = self._held[-1]
        first_line, raw = self._release()
        # The end of an endless line was not kept, so its quotes cannot be counted.
        while quotes % 2 and len(last) <= MAX_ROW_BYTES and (last := self._next_line() or b""):
            quotes += last.count(b'"')
            self._line += 1
        return Piece(first_line, raw[:KEPT_OF_TOO_LARGE], error=TOO_LARGE)
