"""Findings grouped by rule, worst first, and the lines that show one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rich.cells import cell_len

from tokcheck.core.finding import SEVERITIES, Finding, Severity
from tokcheck.core.rule import Rule
from tokcheck.core.wording import place_in_run
from tokcheck.pipeline.outcome import Outcome
from tokcheck.report.lines import SEVERITY_STYLES, Line, Prose
from tokcheck.report.visible import clip
from tokcheck.write.inplace.patches import why_not_in_place


@dataclass
class Group:
    rule: str
    severity: Severity
    summary: str
    total: int
    findings: list[Finding]
    # What becomes of its findings that have a fix, as a sentence.
    remedy: str | None
    # How many are shown in full. With none, the group takes one line.
    shown: int = 0


def groups_of(outcome: Outcome) -> list[Group]:
    groups = {
        kind: Group(
            *kind, outcome.rules[kind[0]].summary, total, [], _remedy(outcome.rules[kind[0]], outcome)
        )
        for kind, total in outcome.counts.items()
    }
    for finding in outcome.findings:
        groups[finding.rule, finding.severity].findings.append(finding)
    order = list(outcome.rules)

    def rank(group: Group) -> tuple[int, bool, int]:
        # What is wrong with the model comes before the rows that it affects.
        return SEVERITIES.index(group.severity), group.findings[0].path is not None, order.index(group.rule)

    return sorted(groups.values(), key=rank)


def _remedy(rule: Rule[Any], outcome: Outcome) -> str | None:
    if outcome.written:
        return "These rows were left out." if rule.drops_row and outcome.written.folder else None
    fixed, is_unsafe = outcome.fixed, rule.fix == "unsafe"
    # What `fix` has left, its file has no room for.
    is_left = fixed and (fixed.is_unsafe or not is_unsafe)
    in_place = not is_left and not any(why_not_in_place(file.source) for file in outcome.files)
    if rule.drops_row and not in_place:
        return "`tokcheck prepare` leaves these rows out."
    command = f"`tokcheck {'fix' if in_place else 'prepare'}{' --unsafe' * is_unsafe}`"
    return f"{command}{' with this model' * bool(rule.needs)} fixes this."


def finding_lines(finding: Finding, width: int) -> Iterator[Line]:
    field: Line = [" ", (finding.field[:80], "magenta")] if finding.field else []
    yield Prose(["  ", (place_of(finding), "cyan"), *field, f"  {finding.message}"])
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
