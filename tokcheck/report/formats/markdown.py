"""Markdown is for a pull request or a job's summary. Whatever came from the data stands in a code block."""

import re
from collections.abc import Iterable, Iterator

from tokcheck.commands.outcome import Outcome
from tokcheck.report.commands.rules import escaped
from tokcheck.report.folding import divided, style_summary
from tokcheck.report.groups import finding_lines
from tokcheck.report.layout import entry_lines
from tokcheck.report.lines import PIPED_WIDTH, Line, plain
from tokcheck.report.selection import fitted
from tokcheck.report.summary.entries import entries
from tokcheck.report.summary.verdict import lacks_a_model, verdict

ENDINGS = (".md",)

# GitHub takes no more characters in a comment.
MOST_BYTES = 65_000
_USUALLY_SHOWN = 5


def render(outcome: Outcome) -> str:
    shown = _USUALLY_SHOWN if outcome.settings.max_findings is None else min(len(outcome.listed), 1000)
    return fitted(lambda most: "\n".join(_lines(outcome, most)), shown, MOST_BYTES)


def _lines(outcome: Outcome, shown: int) -> Iterator[str]:
    groups, folded = divided(outcome)
    passed = "passed the text checks" if lacks_a_model(outcome) else "passed"
    yield from (f"## tokcheck: {'failed' if outcome.failed else passed}", "")
    yield from fenced([verdict(outcome), [], *entry_lines(entries(outcome), PIPED_WIDTH)])
    if groups:
        yield from ("| Severity | Rule | Findings | Meaning |", "|---|---|--:|---|")
        for each in groups:
            yield f"| {each.severity} | `{each.rule}` | {each.total:,} | {escaped(each.summary)} |"
        yield ""
    if folded:
        yield from fenced([[f"style: {style_summary(folded, outcome)}"]])
    for group in groups if shown else ():
        findings = group.findings[:shown]
        lines = [line for finding in findings for line in finding_lines(finding, PIPED_WIDTH)]
        lines += [[f"  and {group.total - len(findings):,} more"]] * (group.total > len(findings))
        lines += [[f"  hint: {hint}"] for hint in dict.fromkeys(finding.hint for finding in findings)]
        yield from (f"### {group.severity} `{group.rule}`", "")
        yield from fenced(lines)


def fenced(lines: Iterable[Line], language: str = "text") -> list[str]:
    text = "\n".join(map(plain, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return [fence + language, text, fence, ""]
