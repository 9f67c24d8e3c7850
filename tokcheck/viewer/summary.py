"""The checking process sums up its outcome for the viewer. This module must not import Textual."""

from typing import NamedTuple

from tokcheck.commands.outcome import Outcome
from tokcheck.report.formats.text import body_lines
from tokcheck.report.lines import Line, Prose
from tokcheck.report.summary.verdict import verdict

# It fits a terminal of 80 columns, beside a scroll bar.
_WIDTH = 76


class Summary(NamedTuple):
    verdict: Line
    # The report of `lint`, which also has the findings that belong to no single row.
    report: list[Line]


def summarize(outcome: Outcome) -> Summary:
    return Summary(verdict(outcome), [Prose(verdict(outcome)), [], *body_lines(outcome, _WIDTH)])
