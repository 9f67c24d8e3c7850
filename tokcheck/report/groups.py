"""Findings grouped by rule, worst first, and the lines that show one."""

from collections.abc import Iterator
from dataclasses import dataclass

from rich.cells import cell_len

from tokcheck.core.finding import SEVERITIES, Finding, Safety, Severity
from tokcheck.core.wording import place_in_run
from tokcheck.pipeline.outcome import Outcome
from tokcheck.report.lines import SEVERITY_STYLES, Line
from tokcheck.report.visible import clip
from tokcheck.write.inplace.patches import why_not_in_place


@dataclass
class Group:
    rule: str
    severity: Severity
    summary: str
    total: int
    findings: list[Finding]
    # The command that would fix its findings of each safety.
    fixer: dict[Safety | None, str]
    # How many are shown in full. With none, the group takes one line.
    shown: int = 0


def groups_of(outcome: Outcome) -> list[Group]:
    fixer = _fixers(outcome)
    groups = {
        kind: Group(*kind, outcome.rules[kind[0]].summary, total, [], fixer)
        for kind, total in outcome.counts.items()
    }
    for finding in outcome.findings:
        groups[finding.rule, finding.severity].findings.append(finding)
    order = list(outcome.rules)

    def rank(group: Group) -> tuple[int, bool, int]:
        # What is wrong with the model comes before the rows that it affects.
        return SEVERITIES.index(group.severity), group.findings[0].path is not None, order.index(group.rule)

    return sorted(groups.values(), key=rank)


def _fixers(outcome: Outcome) -> dict[Safety | None, str]:
    if outcome.written:
        return {}
    fixed = outcome.fixed
    in_place = not any(why_not_in_place(file.source) for file in outcome.files)
    # What `fix` has left, its file has no room for.
    return {
        "safe": "fix" if in_place and not fixed else "prepare",
        "unsafe": f"{'fix' if in_place and not (fixed and fixed.is_unsafe) else 'prepare'} --unsafe",
    }


def finding_lines(finding: Finding, width: int) -> Iterator[Line]:
    field: Line = [" ", (finding.field[:80], "magenta")] if finding.field else []
    yield ["  ", (place_of(finding), "cyan"), *field, f"  {finding.message}"]
    if finding.excerpt:
        before, culprit, after = clip(finding.excerpt, width - 8)
        style = SEVERITY_STYLES[finding.severity]
        yield [("    | ", "dim"), before, (culprit, style), after]
        if culprit:
            yield [("    | ", "dim"), " " * cell_len(before), ("^" * max(1, cell_len(culprit)), style)]


def place_of(finding: Finding) -> str:
    if finding.path is None:
        return "job" if finding.rule.startswith(("target/", "cost/")) else "model"
    place = place_in_run(finding.path, finding.row, finding.line)
    # `show` and the config take the row.
    return f"{place} (row {finding.row})" if finding.line and finding.line != finding.row else place
