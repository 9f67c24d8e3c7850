"""The row table knows a few numbers about each row, and reads the rest from the pages when it is asked."""

import time
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokcheck.batch.checked import GrowingArray
from tokcheck.commands.view.pages import Facet, Page, SearchTexts, page_file, read_part, searchable
from tokcheck.core.finding import SEVERITIES, Finding, Severity
from tokcheck.core.rule import Place

# Rows are known by their position in the table, which runs over every file.
Positions = NDArray[np.int64]
Order = Literal["file", "longest", "shortest"]

_ENTRY = np.dtype([("line", np.int64), ("length", np.int32), ("worst", np.uint8)])
_NO_FINDING = len(SEVERITIES)
# A screen of sorted rows can come from as many pages as it has lines.
_PREVIEWS_KEPT = 64


@dataclass(frozen=True)
class Filters:
    """A row is listed if it meets all of these."""

    search: str = ""
    rule: str | None = None
    # It has a finding of this severity or a worse one.
    severity: Severity | None = None
    source: str | None = None
    split: str | None = None
    # The least and the most tokens, both included.
    lengths: tuple[int, int | None] | None = None


class Listing(NamedTuple):
    """This is what the list shows of a row."""

    place: Place
    length: int | None
    worst: Severity | None
    preview: str


class PageStart(NamedTuple):
    position: int
    before: Place
    accepted: frozenset[tuple[int, str]]


class RowTable:
    def __init__(self, folder: Path, lists: Callable[[Severity], bool]) -> None:
        """`lists` tells whether findings of a severity are shown."""
        self._folder, self._lists = folder, lists
        self.pages: list[PageStart] = []
        # How many bytes of the input have been checked.
        self.weight = 0
        self.late: Mapping[tuple[int, int], list[Finding]] = {}
        self._entries = np.zeros(0, _ENTRY)
        self._count = 0
        self._facets: dict[Facet, GrowingArray] = {}
        self._previews = lru_cache(_PREVIEWS_KEPT)(partial(read_part, folder, part="previews"))
        # The search that is under way, with what it has found in each page so far.
        self._search, self._hits = "", list[Positions]()

    def __len__(self) -> int:
        return self._count

    @property
    def lengths(self) -> NDArray[np.int32]:
        return self._entries["length"][: self._count]

    def read_new_pages(self) -> bool:
        """Take in the pages that have been written since the last call, and tell whether there were any."""
        known = len(self.pages)
        while page_file(self._folder, len(self.pages), "page").exists():
            page: Page = read_part(self._folder, len(self.pages), "page")
            start, self._count = self._count, self._count + len(page.lengths)
            if self._count > len(self._entries):
                self._entries = np.concatenate([self._entries, np.zeros(self._count, _ENTRY)])
            entries = self._entries[start : self._count]
            entries["line"], entries["length"], entries["worst"] = page.lines, page.lengths, _NO_FINDING
            for facet, rows in page.facets.items():
                self._add(facet, rows.astype(np.int64) + start)
            self.pages.append(PageStart(start, page.before, page.accepted))
            self.weight += page.weight
        return len(self.pages) > known

    def finish(self, late: Mapping[tuple[int, int], list[Finding]]) -> None:
        """Take the findings that needed every row, such as duplicates.

        The pages are read again, since a run that changed its tokenizer engine has rewritten them.
        """
        self.pages, self.weight, self._count, self._facets, self.late = [], 0, 0, {}, late
        self.read_new_pages()
        firsts = {page.before.file: page.position for page in reversed(self.pages)}
        positions: dict[Facet, set[int]] = {}
        for (file, row), findings in late.items():
            for each in findings if file in firsts else ():
                positions.setdefault(Facet(each.severity, each.rule), set()).add(firsts[file] + row - 1)
        for facet, own in positions.items():
            self._add(facet, np.array(sorted(own), np.int64))

    def _add(self, facet: Facet, positions: Positions) -> None:
        if not len(positions):
            return
        if facet.kind != "source" and facet.kind != "split":
            if not self._lists(facet.kind):
                return
            worst = self._entries["worst"]
            worst[positions] = np.minimum(worst[positions], SEVERITIES.index(facet.kind))
        self._facets.setdefault(facet, GrowingArray(np.dtype(np.int64))).extend(positions)

    def facet_counts(self) -> dict[Facet, int]:
        return {facet: len(rows.array) for facet, rows in self._facets.items()}

    def has_finding(self, positions: Positions, least: Severity = "info") -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = self._entries["worst"][positions] <= SEVERITIES.index(least)
        return found

    def locate(self, position: int) -> tuple[int, int]:
        """Give a row's page, and its place in that page from 0."""
        number = bisect_right(self.pages, position, key=lambda page: page.position) - 1
        return number, position - self.pages[number].position

    def position_of(self, beside: int | None, row: int) -> int | None:
        """Find the row of that number in the file of the row at `beside`, or else in the first file."""
        if not self._count:
            return None
        file = self.listing(beside or 0).place.file
        position = next(page.position for page in self.pages if page.before.file == file) + row - 1
        is_known = row > 0 and position < self._count
        return position if is_known and self.listing(position).place.file == file else None

    def listing(self, position: int) -> Listing:
        number, at = self.locate(position)
        before, (line, length, worst) = self.pages[number].before, self._entries[position].tolist()
        return Listing(
            Place(before.row + at + 1, line, before.file),
            length if length >= 0 else None,
            SEVERITIES[worst] if worst < _NO_FINDING else None,
            self._previews(number)[at],
        )

    def search_on(self, text: str, seconds: float) -> bool:
        """Search further pages for about that long, and tell whether any were searched."""
        if text != self._search:
            self._search, self._hits = text, []
        done, deadline = len(self._hits), time.monotonic() + seconds
        while self.is_searching and time.monotonic() < deadline:
            texts = read_part(self._folder, len(self._hits), "texts")
            rows = np.fromiter(_rows_with(searchable(text), texts), np.int64)
            self._hits.append(rows + self.pages[len(self._hits)].position)
        return len(self._hits) > done

    @property
    def is_searching(self) -> bool:
        return bool(self._search) and len(self._hits) < len(self.pages)

    def select(self, filters: Filters, order: Order = "file") -> Positions:
        """List the rows that meet the filters. For a search, those that `search_on` has found so far."""
        lengths, is_kept = self.lengths, np.ones(self._count, bool)
        if filters.search:
            is_kept &= self._among(self._hits if filters.search == self._search else [])
        for kinds, name in (
            (SEVERITIES, filters.rule),
            (["source"], filters.source),
            (["split"], filters.split),
        ):
            if name is not None:
                facets = self._facets.items()
                is_kept &= self._among(
                    [rows.array for (kind, own), rows in facets if kind in kinds and own == name]
                )
        if filters.lengths:
            least, most = filters.lengths
            is_kept &= (lengths >= least) if most is None else (lengths >= least) & (lengths <= most)
        kept = np.flatnonzero(is_kept)
        if filters.severity:
            kept = kept[self.has_finding(kept, filters.severity)]
        if order == "file":
            return kept
        # Rows without tokens come last in both orders.
        keys = -lengths[kept] if order == "longest" else lengths[kept].astype(np.uint32)
        return kept[np.argsort(keys, kind="stable")]

    def _among(self, groups: list[NDArray[Any]]) -> NDArray[np.bool_]:
        is_among = np.zeros(self._count, bool)
        for positions in groups:
            is_among[positions] = True
        return is_among


def _rows_with(needle: bytes, texts: SearchTexts) -> Iterator[int]:
    ends, at = texts.ends.tolist(), texts.joined.find(needle)
    while at >= 0:
        yield (row := bisect_right(ends, at))
        at = texts.joined.find(needle, ends[row])
