"""This format is GitLab's Code Quality report."""

from collections import Counter

from tokcheck.commands.outcome import Outcome
from tokcheck.report.annotations import annotations
from tokcheck.report.records import as_json

_SEVERITIES = {"error": "major", "warning": "minor", "info": "info"}


def render(outcome: Outcome) -> str:
    # The format is a bare list, so the first finding of a rule says how many are left out.
    unlisted = outcome.counts - Counter((each.rule, each.severity) for each in outcome.listed)
    issues = []
    for each in annotations(outcome, outcome.listed):
        finding = each.finding
        more = unlisted.pop((finding.rule, finding.severity), 0)
        rest = f" ({more:,} more are not listed)" if more else ""
        issues.append(
            {
                "description": f"{finding.rule}: {each.message}{rest}",
                "check_name": finding.rule,
                "fingerprint": each.fingerprint,
                "severity": _SEVERITIES[finding.severity],
                "location": {"path": each.path, "lines": {"begin": each.line}},
            }
        )
    return as_json(issues)
