"""A page is what the viewer keeps of one chunk. The checking process writes it, and the viewer reads it.

Pages lie in a private temporary folder. They hold the records as they were read, so any format can be
opened at any row, and the file itself may be edited meanwhile.
"""

import pickle
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokcheck.batch.checked import CheckedBatch, Collector
from tokcheck.collectors.counts import RowCounts
from tokcheck.core.example import SYSTEM_ROLES, Tokenized
from tokcheck.core.finding import Finding, Severity
from tokcheck.core.row import Row
from tokcheck.core.rule import Place, Rule
from tokcheck.engine.process import ChunkResult
from tokcheck.io.chunks import Chunk
from tokcheck.io.sources.split_names import SPLITS, TRAIN
from tokcheck.model.model import Model

_PREVIEW_CHARACTERS = 120
_PREVIEW_TOKENS = 40
# Roles whose text is the same in most rows, and so does not tell them apart.
_BOILERPLATE = (*SYSTEM_ROLES, "data")

PagePart = Literal["page", "chunk", "previews", "texts"]


class Facet(NamedTuple):
    """A facet is something that a row has, and that the list can be filtered by."""

    kind: Literal["source", "split"] | Severity
    # For a severity, the id of the rule.
    name: str


@dataclass(frozen=True)
class Page:
    """A page's rows count from 0. Its `before` has its file, and the rows and lines that precede it."""

    before: Place
    # How many bytes of the input it stands for.
    weight: int
    lines: NDArray[np.int64]
    # In tokens, or -1 for a row that has none.
    lengths: NDArray[np.int32]
    facets: dict[Facet, NDArray[np.int32]]
    # The row and rule of each finding that the baseline accepts.
    accepted: frozenset[tuple[int, str]]


class SearchTexts(NamedTuple):
    """These are the texts of a page's rows in lower case, joined, and where each row ends."""

    joined: bytes
    ends: NDArray[np.int64]


class Browsed(NamedTuple):
    chunk: Chunk
    previews: list[str]
    texts: SearchTexts
    facets: dict[Facet, list[int]]


def page_file(folder: Path, number: int, part: PagePart) -> Path:
    return folder / f"{number}.{part}"


def read_part(folder: Path, number: int, part: PagePart) -> Any:
    return pickle.loads(page_file(folder, number, part).read_bytes())


def is_about_file(rule: Rule[Any], severity: Severity) -> bool:
    """Tell whether a finding only describes the whole file, so that marking rows with it would be noise."""
    return severity == "info" and rule.once == "always"


def searchable(text: str) -> bytes:
    return text.casefold().encode(errors="surrogatepass")


class Browsing(Collector[Browsed, None]):
    """Collect what a page needs. It has no total, since `PageWriter` takes each part as it comes."""

    def start(self) -> None:
        return None

    def collect(self, checked: CheckedBatch) -> Browsed:
        source, model = checked.job.source, checked.job.context.model
        facets: dict[Facet, list[int]] = defaultdict(list)
        marks = {row.number: SPLITS[mark.split] for row, mark in checked.job.split_marks(checked.kept)}
        for at, row in enumerate(checked.rows):
            own = {
                Facet(severity, rule.id)
                for rule, violation in checked.reported(row.number)
                if not is_about_file(rule, severity := rule.severity_for(violation))
            }
            own.add(Facet("split", marks.get(row.number) or source.split or TRAIN))
            own.update(Facet("source", each) for each in (source.prepared and _origins(row)) or [source.path])
            for facet in own:
                facets[facet].append(at)
        texts = [searchable("\0".join(_texts(row, model)) + "\0") for row in checked.rows]
        return Browsed(
            source.reader.with_pieces(source.stream, checked.chunk),
            [_preview(row, model) for row in checked.rows],
            SearchTexts(b"".join(texts), np.cumsum(list(map(len, texts)), dtype=np.int64)),
            dict(facets),
        )

    def merge(self, total: None, part: Browsed, before: Place) -> None:
        return None


def _origins(row: Row) -> list[str]:
    """Name the files that a prepared row came from. A packed row has several."""
    origin = (row.record or {}).get("source_path")
    return [each for each in (origin if isinstance(origin, list) else [origin]) if isinstance(each, str)]


def _decoded(row: Row, model: Model | None, start: int = 0, most: int | None = None) -> str:
    """Decode the ids that a row stores, if it stores any."""
    if not (model and not model.hosted and row.example and (ids := row.example.stored_ids)):
        return ""
    return model.reference.decode([each for each in ids[start:][:most] if 0 <= each < model.vocabulary_size])


def _texts(row: Row, model: Model | None) -> Iterator[str]:
    """Yield every value of the row that a person might search for."""
    if row.record is None:
        yield row.raw.decode(errors="replace")
        return
    yield from (str(each) for each in row.record.values() if type(each) in (int, float))
    pending: list[Any] = [row.record]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, list) and value and not isinstance(value[0], int | float):
            pending += value
    # The columns may spell a text otherwise, as a list of words or as JSON in a cell does.
    if row.example and (row.consumed is not None or row.errors):
        yield from (each.text for each in row.example.fields)
    yield _decoded(row, model)


def _preview(row: Row, model: Model | None) -> str:
    if not (example := row.example):
        return row.raw[: 4 * _PREVIEW_CHARACTERS].decode(errors="replace")[:_PREVIEW_CHARACTERS]
    originals = (original for stored in example.find(Tokenized) for original in stored.originals)
    fields = example.fields or [each for original in originals for each in original.fields]
    text = next((each.text for each in fields if each.role not in _BOILERPLATE and each.text.strip()), "")
    first_loss = row.tokens.loss[0][0] if row.tokens and row.tokens.loss else 0
    text = text or _decoded(row, model, first_loss, _PREVIEW_TOKENS)
    labels = "".join(f"[{note[:24]}] " for title, note in example.notes() if title.startswith("Label"))
    return " ".join((labels + text[: 2 * _PREVIEW_CHARACTERS]).split())[:_PREVIEW_CHARACTERS]


@dataclass
class PageWriter:
    """A page writer listens to the run. It keeps the findings that come once every chunk is merged."""

    folder: Path
    # By file and row.
    late: dict[tuple[int, int], list[Finding]] = field(default_factory=dict)
    _numbers: dict[tuple[int, int], int] = field(default_factory=dict)

    def merged(self, result: ChunkResult, before: Place, accepted: list[Finding]) -> None:
        if (browsed := result.parts.get(Browsing)) is None:
            return
        number = self._numbers.setdefault((result.file, result.chunk.start), len(self._numbers))
        known = frozenset(((each.row or 0) - 1, each.rule) for each in accepted)
        facets = {
            facet: np.array([at for at in rows if (at, facet.name) not in known] if known else rows, np.int32)
            for facet, rows in browsed.facets.items()
        }
        counts = result.parts[RowCounts]
        lines = np.where(counts["line"] > 0, counts["line"] + before.line, 0)
        page = Page(before, result.chunk.weight, lines, counts["length"].copy(), facets, known)
        # The page comes last, since it tells the viewer that the rest is there.
        self._write(number, "chunk", browsed.chunk)
        self._write(number, "previews", browsed.previews)
        self._write(number, "texts", browsed.texts)
        self._write(number, "page", page)

    def found(self, file: int, finding: Finding) -> None:
        # A split term is about the vocabulary, and is only placed at the first row that has it.
        if finding.rule != "vocab/fragmented-term":
            self.late.setdefault((file, finding.row or 0), []).append(finding)

    def _write(self, number: int, part: PagePart, value: object) -> None:
        draft = self.folder / "draft"
        draft.write_bytes(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
        draft.replace(page_file(self.folder, number, part))
