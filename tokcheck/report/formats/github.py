"""This format is GitHub Actions' workflow commands, which become annotations."""

from tokcheck.commands.outcome import Outcome
from tokcheck.core.finding import SEVERITIES
from tokcheck.report.annotations import annotations, closing_words
from tokcheck.report.selection import most_telling
from tokcheck.report.visible import visible

# GitHub shows ten of each kind for a step. The verdict takes one of the notices.
_KINDS = {"error": ("error", 10), "warning": ("warning", 10), "info": ("notice", 9)}


def render(outcome: Outcome) -> str:
    lines = []
    for severity in SEVERITIES:
        kind, most = _KINDS[severity]
        findings = most_telling([each for each in outcome.listed if each.severity == severity], most)
        for each in annotations(outcome, findings):
            place = f"file={_property(each.path)},line={each.line}"
            lines.append(f"::{kind} {place},title={_property(each.finding.rule)}::{_data(each.details)}")
    closing = "\n".join(closing_words(outcome, len(lines)))
    # A run can fail with no error, as under --fail-on-skip.
    kind = "error" if outcome.failed and not outcome.total("error") else "notice"
    return "\n".join([*lines, f"::{kind} title=tokcheck::{_data(closing)}"])


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _property(text: str) -> str:
    return visible(_data(text)).replace(":", "%3A").replace(",", "%2C")
