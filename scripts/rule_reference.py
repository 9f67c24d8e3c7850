"""Print docs/reference/rules.md."""

from typing import Any

from tokcheck.core.rule import Rule
from tokcheck.engine.rules import RULES
from tokcheck.report.commands.rules import escaped, sample_lines, traits
from tokcheck.report.lines import plain


def rule_reference(rules: list[Rule[Any]]) -> str:
    lines = ["# Rules", "", "`make docs` writes this page from the rules themselves.", ""]
    lines += ["| Rule | Severity | Fires when |", "|---|---|---|"]
    for rule in rules:
        link = f"[`{rule.id}`](#{rule.id.replace('/', '')})"
        lines.append(f"| {link} | {rule.severity} | {escaped(rule.summary)} |")
    for rule in rules:
        lines += ["", f"## {rule.id}", "", f"{escaped(rule.summary)} ({rule.severity}, {traits(rule)})"]
        lines += ["", escaped(rule.explanation), "", f"What to do: {escaped(rule.hint)}", "", "````text"]
        samples = (*sample_lines("Fails", rule.failing), *sample_lines("Passes", rule.passing))
        lines += [*map(plain, samples[1:]), "````"]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(rule_reference(list(RULES.values())), end="")
