"""--statistics gives a line for each rule in place of its findings."""

from collections.abc import Iterator

from tokcheck.commands.outcome import Outcome
from tokcheck.report.groups import Group, group_findings
from tokcheck.report.lines import SEVERITY_STYLES, Line


def fix_kind(group: Group, outcome: Outcome) -> str:
    """Say whether the rule's findings have a "safe" fix, an "unsafe" one, or none."""
    return outcome.rules[group.rule].fix or "" if any(each.fix for each in group.findings) else ""


def statistics_lines(outcome: Outcome) -> Iterator[Line]:
    groups = group_findings(outcome)
    count_width = max((len(f"{group.total:,}") for group in groups), default=0)
    rule_width = max((len(group.rule) for group in groups), default=0)
    for group in groups:
        fix = fix_kind(group, outcome)
        yield [
            f"{group.total:>{count_width},}  ",
            (f"{group.severity:<7}", SEVERITY_STYLES[group.severity]),
            (f"  {group.rule:<{rule_width}}  ", "bold"),
            group.summary.removesuffix("."),
            (f" ({fix} fix)" if fix else "", "green"),
        ]
    if groups:
        yield []
