"""Group findings by rule, worst first, and lay out a single finding."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rich.cells import cell_len

from tokcheck.analysis.secrets import secrets_masked
from tokcheck.commands.outcome import Outcome
from tokcheck.core.finding import SEVERITIES, Finding, Safety, Severity
from tokcheck.core.rule import Rule
from tokcheck.core.wording import place_in_run
from tokcheck.dataset.inplace.hunks import Hunk
from tokcheck.io.writers.inplace.patches import why_not_in_place
from tokcheck.report.lines import SEVERITY_STYLES, Line, Prose
from tokcheck.report.visible import clip

_LONGEST_COMMAND = 160
# The rules about typography, by how their ids begin, and what each is about.
STYLE = {
    "whitespace/": "spaces",
    "punctuation/quotes": "quotes",
    "punctuation/": "punctuation",
    "text/invisible-character": "invisible characters",
    "text/ligature": "ligatures",
    "text/not-nfc": "accents",
}


@dataclass
class Group:
    """A group holds the findings of one rule and severity. `total` counts those that are not listed too."""

    rule: str
    severity: Severity
    summary: str
    total: int
    findings: list[Finding]
    # What becomes of a finding with each kind of fix, as a sentence.
    remedies: dict[Safety | None, str]
    # How many are shown in full. With none, the group takes one line.
    shown: int = 0
    # It is about typography, and does not fail the run.
    is_style: bool = False


def group_findings(outcome: Outcome) -> list[Group]:
    """Group the findings that are listed, starting with what would hurt training most."""
    groups = {
        kind: Group(*kind, outcome.rules[kind[0]].summary, total, [], {})
        for kind, total in outcome.counts.items()
        if outcome.settings.lists(kind[1])
    }
    for finding in outcome.listed:
        groups[finding.rule, finding.severity].findings.append(finding)
    for group in groups.values():
        fixes = {finding.fix for finding in group.findings}
        for fix in filter(None, fixes):
            if remedy := _remedy(outcome.rules[group.rule], fix, len(fixes) > 1, outcome):
                group.remedies[fix] = remedy
    order = list(outcome.rules)

    def rank(group: Group) -> tuple[int, ...]:
        first, rule = group.findings[0], outcome.rules[group.rule]
        # A fault of the model comes before one of a whole file, and that before those of single rows.
        reach = 0 if first.path is None else 1 if first.row is None or rule.once == "always" else 2
        return SEVERITIES.index(group.severity), group.is_style, reach, -group.total, order.index(rule.id)

    for group in groups.values():
        is_harmless = group.severity not in ("error", *outcome.settings.failing_severities)
        group.is_style = is_harmless and group.rule.startswith(tuple(STYLE))
    return sorted(groups.values(), key=rank)


def _remedy(rule: Rule[Any], fix: Safety, is_mixed: bool, outcome: Outcome) -> str | None:
    """Say which command deals with a finding. A group `is_mixed` if some have another kind of fix."""
    if outcome.written:
        return "These rows were left out." if rule.drops_row and outcome.written.folder else None
    fixed, is_unsafe = outcome.fixed, fix == "unsafe"
    # What `fix` has left, its file has no room for.
    is_left = fixed and (fixed.is_unsafe or not is_unsafe)
    in_place = not is_left and can_fix_in_place(outcome)
    if rule.drops_row and not in_place:
        return "`tokcheck prepare` leaves these rows out."
    scope = " where that is safe" * (is_mixed and not is_unsafe)
    return f"{fixing_command(outcome, in_place, is_unsafe)} fixes this{scope}."


def fixing_command(outcome: Outcome, in_place: bool, is_unsafe: bool = False) -> str:
    """Name the command that applies fixes to the same data, ready to paste where it is short enough."""
    name = f"tokcheck {'fix' if in_place else 'prepare'}{' --unsafe' * is_unsafe}"
    command = f"{name} {shlex.join(outcome.arguments or ())}".rstrip() + " -o prepared" * (not in_place)
    # A URL may carry a password or a signature.
    is_private = "://" in command or secrets_masked(command) != command
    if (
        outcome.arguments is None
        or is_private
        or len(command) > _LONGEST_COMMAND
        or not command.isprintable()
    ):
        return f"`{name}` with the same paths and settings"
    return f"`{command}`"


def can_fix_in_place(outcome: Outcome) -> bool:
    return not any(why_not_in_place(file.source) for file in outcome.files)


def place_and_field(place: str, field: str | None) -> Line:
    return [(place, "cyan"), " ", (field[:80], "magenta")] if field else [(place, "cyan")]


def rule_heading(severity: Severity, rule: str) -> Line:
    return [(severity, SEVERITY_STYLES[severity]), " ", (rule, "bold")]


def finding_lines(finding: Finding, width: int) -> Iterator[Line]:
    yield Prose(["  ", *place_and_field(location(finding), finding.field), f"  {finding.message}"])
    yield from excerpt_lines(finding, width)


def excerpt_lines(finding: Finding, width: int, with_carets: bool = True) -> Iterator[Line]:
    if finding.excerpt:
        before, culprit, after = clip(finding.excerpt, width - 8)
        style = SEVERITY_STYLES[finding.severity]
        yield [("    | ", "dim"), before, (culprit, style), after]
        if culprit and with_carets:
            yield [("    | ", "dim"), " " * cell_len(before), ("^" * max(1, cell_len(culprit)), style)]


def location(finding: Finding) -> str:
    if finding.path is None:
        return "job" if finding.rule.startswith(("target/", "cost/")) else "model"
    return row_location(finding.path, finding.row, finding.line)


def row_location(path: str, row: int | None, line: int | None) -> str:
    """Name a row by its line, and also by its number if that differs, since `show` and configs take that."""
    return place_in_run(path, row, line) + (f" (row {row})" if line and line != row else "")


def hunk_lines(hunk: Hunk) -> Iterator[Line]:
    """Show an edit in the text around it, before and after."""
    for sign, texts, colour in (("-", hunk.before, "red"), ("+", hunk.after, "green")):
        if texts:
            yield _side(sign, texts, colour)


def _side(sign: str, texts: list[str], colour: str) -> Line:
    line: Line = [(f"  {sign} ", colour)]
    for at, text in enumerate(texts):
        is_spacing = len(text.strip()) <= 1
        line.append((text.replace(" ", "·") if is_spacing else text, f"reverse {colour}") if at % 2 else text)
    return line
