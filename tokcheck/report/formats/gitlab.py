"""GitLab's Code Quality report."""

from collections import Counter

from tokcheck.commands.outcome import Outcome
from tokcheck.report.annotations import annotations
from tokcheck.report.records import as_json

HASH_SIGN = "\\u0023"

_SEVERITIES = {"error": "major", "warning": "minor", "info": "info"}


def render(outcome: Outcome) -> str:
    # The format is a bare list, so the first finding of a rule says how many are left out.
    unlisted = outcome.counts - Counter((each.rule, each.severity) for each in outcome.findings)
    issues = []
    for each in annotations(outcome, outcome.findings):
        finding = each.finding
        more = unlisted.pop((finding.rule, finding.severity), 0)
        issues.append(
            {
                "description": f"{finding.rule}: {each.message}"
                + f" ({more:,} more are not listed)" * bool(more),
                "check_name": finding.rule,
                "fingerprint": each.fingerprint,
                "severity": _SEVERITIES[finding.severity],
                "location": {"path": each.path, "lines": {"begin": each.line}},
            }
        )
    return as_json(issues)
