"""The CSV report has a line for each finding, to sort and filter in a spreadsheet."""

import csv
import io
import unicodedata
from collections.abc import Iterator

from msgspec.structs import astuple

from tokcheck.commands.outcome import Outcome
from tokcheck.io.writers.inplace.formulas import FORMULA_STARTS
from tokcheck.report.groups import group_findings
from tokcheck.report.statistics import fix_kind
from tokcheck.report.visible import visible

ENDINGS = (".csv",)

# A cell of Excel holds no more characters.
_LONGEST_CELL = 32_000

Cells = tuple[str | int | None, ...]


def render(outcome: Outcome) -> str:
    text = io.StringIO()
    rows = _rules(outcome) if outcome.settings.statistics else _findings(outcome)
    # Every text is quoted, so a spreadsheet that also splits at semicolons cannot begin a cell inside one.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return text.getvalue()


def _findings(outcome: Outcome) -> Iterator[Cells]:
    yield "path", "row", "line", "severity", "rule", "field", "message", "hint", "fix", "excerpt"
    for each in outcome.listed:
        excerpt = "".join(astuple(each.excerpt)) if each.excerpt else None
        place = each.path, each.row, each.line
        yield *place, each.severity, each.rule, each.field, each.message, each.hint, each.fix, excerpt
    for skipped in outcome.failing_skips:
        yield None, None, None, "skipped", skipped.rule, None, skipped.reason, None, None, None


def _rules(outcome: Outcome) -> Iterator[Cells]:
    yield "findings", "severity", "rule", "summary", "fix"
    for group in group_findings(outcome):
        yield group.total, group.severity, group.rule, group.summary, fix_kind(group, outcome)
    for skipped in outcome.failing_skips:
        yield None, "skipped", skipped.rule, skipped.reason, None


def _as_text(cell: str) -> str:
    """Put an apostrophe before whatever a spreadsheet would run as a formula."""
    text = visible(cell)[:_LONGEST_CELL]
    return "'" + text if unicodedata.normalize("NFKC", text).lstrip().startswith(FORMULA_STARTS) else text
