"""Work out what the filter menu and the histogram offer, and put the filters in words."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tokcheck.commands.stats import histogram
from tokcheck.commands.view.rows import Filters, RowTable
from tokcheck.core.finding import SEVERITIES, Severity
from tokcheck.core.wording import count
from tokcheck.report.groups import rule_heading
from tokcheck.report.lines import Line

_MOST_BARS, _BAR_CELLS = 16, 40
_MOST_VALUES = 500
_SEVERITY_NAMES: dict[Severity, str] = {
    "error": "errors",
    "warning": "errors or warnings",
    "info": "any finding",
}


class Choice(NamedTuple):
    """A choice is a line of a menu, and the filters that it sets. A heading sets none."""

    line: Line
    filters: Filters | None = None


def filter_choices(table: RowTable, now: Filters, limit: int | None) -> Iterator[Choice]:
    """Offer each severity, rule, source and split, with how many rows have it."""
    counts = sorted(table.facet_counts().items(), key=lambda pair: -pair[1])

    def choice(rows: int, label: Line, filters: Filters) -> Choice:
        return Choice([(f"{rows:>9,}  ", "dim"), *label], filters)

    yield choice(len(table), ["All rows"], Filters())
    if any(facet.kind in SEVERITIES for facet, _ in counts):
        yield Choice([("Findings", "bold")])
    for severity, name in _SEVERITY_NAMES.items():
        if any(facet.kind == severity for facet, _ in counts):
            rows = len(table.select(Filters(severity=severity)))
            yield choice(rows, [f"Rows with {name}"], replace(now, severity=severity, rule=None))
    for severity in SEVERITIES:
        for (kind, rule), rows in counts:
            if kind == severity:
                yield choice(rows, rule_heading(severity, rule), replace(now, rule=rule, severity=None))
    for wanted in ("source", "split"):
        values = [(name, rows) for (kind, name), rows in counts if kind == wanted]
        if len(values) > 1:
            yield Choice([(wanted.capitalize(), "bold")])
            for name, rows in values[:_MOST_VALUES]:
                chosen = replace(now, source=name) if wanted == "source" else replace(now, split=name)
                yield choice(rows, [name], chosen)
    if limit and (over := int((table.lengths > limit).sum())):
        yield Choice([("Length", "bold")])
        yield choice(over, [f"Over the limit of {limit:,}"], replace(now, lengths=(limit + 1, None)))


def length_choices(table: RowTable, now: Filters, limit: int | None) -> Iterator[Choice]:
    """Draw a histogram of the rows that meet the other filters. Each bar filters by its lengths."""
    lengths = table.lengths[table.select(replace(now, lengths=None))]
    ordered = np.sort(lengths[lengths > 0])
    if not len(ordered):
        return
    bars = histogram(ordered, _MOST_BARS)
    tallest = max(bar.rows for bar in bars)
    yield Choice([(f"{'Tokens':>17}  {'Rows':>9}", "bold")])
    for bar in bars:
        cells = -(-_BAR_CELLS * bar.rows // tallest)
        over = int(((ordered > max(limit, bar.low - 1)) & (ordered <= bar.high)).sum()) if limit else 0
        red = -(-cells * over // max(bar.rows, 1))
        label = f"{f'{bar.low:,} to {bar.high:,}':>17}  {bar.rows:>9,} "
        line: Line = [label, ("█" * (cells - red), "blue"), ("▓" * red, "red")]
        yield Choice(line, replace(now, lengths=(bar.low, bar.high)))
    if limit:
        over = int((ordered > limit).sum())
        fit = f"▓ {count(over, 'row')} over" if over else "All rows are within"
        yield Choice([(f"{fit} the limit of {limit:,}.", "red" * bool(over))])


def parse_lengths(text: str) -> tuple[int, int | None] | None:
    """Read a range such as 100-500, >1024, <50 or 77. Give None for anything else."""
    text = re.sub(r"[\s,_]", "", text)
    if found := re.fullmatch(r"([0-9]{1,9})(?:-|to|\.\.)([0-9]{1,9})", text):
        least, most = sorted(map(int, found.groups()))
        return least, most
    if not (found := re.fullmatch(r"([<>]=?|)([0-9]{1,9})", text)):
        return None
    size = int(found[2])
    ranges = {">": (size + 1, None), ">=": (size, None), "<": (0, size - 1), "<=": (0, size)}
    return ranges.get(found[1], (size, size))


def filter_words(filters: Filters) -> Iterator[str]:
    if filters.search:
        yield f'"{filters.search}"'
    if filters.severity:
        yield _SEVERITY_NAMES[filters.severity]
    yield from filter(None, (filters.rule, filters.source, filters.split and f"split {filters.split}"))
    if filters.lengths:
        least, most = filters.lengths
        yield f"{least:,} tokens or more" if most is None else f"{least:,} to {most:,} tokens"
