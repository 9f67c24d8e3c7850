"""The report for people: findings grouped by rule, errors first, then the summary."""

from collections.abc import Iterator

from tokcheck.commands.outcome import Outcome
from tokcheck.report.diff import diff_lines
from tokcheck.report.groups import Group, finding_lines, group_findings, location
from tokcheck.report.lines import PIPED_WIDTH, SEVERITY_STYLES, Line, Prose, height, plain
from tokcheck.report.summary import summary_lines

ENDINGS = (".txt",)

# With the summary, about two screens.
_FINDING_LINES = 66
_MOST_SHOWN = {"error": 5, "warning": 3, "info": 2}
# The summary lists these with their pieces.
_IN_SUMMARY = "vocab/fragmented-term"


def render(outcome: Outcome) -> str:
    return "\n".join(map(plain, text_lines(outcome, PIPED_WIDTH)))


def text_lines(outcome: Outcome, width: int) -> Iterator[Line]:
    if outcome.fixed:
        yield from diff_lines(outcome.fixed)
    groups = group_findings(outcome)
    if outcome.settings.max_findings is None:
        groups = [group for group in groups if (group.rule, group.severity) != (_IN_SUMMARY, "info")]
        _share_the_screen(groups, width)
    else:
        for group in groups:
            group.shown = len(group.findings)
    for group in groups:
        yield from _group_lines(group, width)
    if groups and not groups[-1].shown:
        yield []
    yield from summary_lines(outcome, width, some_hidden=any(group.shown < group.total for group in groups))


def _share_the_screen(groups: list[Group], width: int) -> None:
    """Every rule gets a line. While there is room each gets a finding in full, worst first, then another."""
    for shown in range(1, max(_MOST_SHOWN.values()) + 1):
        for group in groups:
            if shown <= min(len(group.findings), _MOST_SHOWN[group.severity]):
                group.shown = shown
                lines = (line for each in groups for line in _group_lines(each, width))
                if sum(height(line, width) for line in lines) > _FINDING_LINES:
                    group.shown -= 1
                    return


def _group_lines(group: Group, width: int) -> Iterator[Line]:
    heading: Line = [(group.severity, SEVERITY_STYLES[group.severity]), " ", (group.rule, "bold")]
    if group.total > 1:
        heading.append(f" ({group.total:,})")
    if not group.shown:
        yield [*heading, ", first at " if group.total > 1 else " at ", (location(group.findings[0]), "cyan")]
        return

    yield Prose([*heading, f": {group.summary.removesuffix('.')}"])
    shown = group.findings[: group.shown]
    for finding in shown:
        yield from finding_lines(finding, width)
    if group.total > len(shown):
        yield [(f"  and {group.total - len(shown):,} more", "dim")]
    for hint, remedy in dict.fromkeys((each.hint, group.remedies.get(each.fix)) for each in shown):
        yield Prose(["  ", ("hint:", "green"), f" {hint} {remedy}" if remedy else f" {hint}"])
    yield []
