"""Run rules, and collect their findings so that the counts stay exact while the lists stay short."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from tokcheck.checks.catalogue import RULES
from tokcheck.core.errors import first_line
from tokcheck.core.finding import Finding, Severity
from tokcheck.core.paths import format_path
from tokcheck.core.row import Row
from tokcheck.core.rule import Hit, Rule, Subject
from tokcheck.core.wording import count, place_in_file
from tokcheck.write.spool import Reason

Kind = tuple[str, Severity]


def run_rule(rule: Rule[Subject], subject: Subject) -> Iterator[Hit]:
    """A rule that raises must not pass the data, nor stop the other rules."""
    try:
        yield from rule.check(subject)
    except Exception as error:
        yield crash_hit(error)


def crash_hit(error: Exception, row: Row | None = None) -> Hit:
    message = f"The check failed with {type(error).__name__}: {first_line(error)}"
    return Hit(
        message, row, severity="error", hint="This is a fault in tokcheck. Please report it with this input."
    )


def storable(text: str) -> str:
    """Paths, keys and values can hold lone surrogates, which no output format can."""
    return text.encode("utf-8", "backslashreplace").decode()


def reason_for(rule: Rule[Any], hit: Hit) -> Reason:
    return Reason(rule.id, storable(hit.message), storable(format_path(hit.path)) or None)


@dataclass
class Findings:
    """The findings of a chunk, a file or a run."""

    # How many are listed for each rule and severity; 0 for all.
    cap: int
    counts: Counter[Kind] = field(default_factory=Counter)
    listed: dict[Kind, list[Finding]] = field(default_factory=dict)

    def add(self, rule: Rule[Any], hit: Hit, path: str | None) -> None:
        kind = rule.id, rule.severity_of(hit)
        self.counts[kind] += 1
        listed = self.listed.setdefault(kind, [])
        if self.cap and len(listed) >= self.cap:
            return
        at = hit.at
        row = at.number if isinstance(at, Row) else at.row if at else None
        fixable = hit.edits or hit.rewritten or rule.fix == "unsafe"
        listed.append(
            Finding(
                *kind,
                path=path and storable(path),
                row=row,
                line=(at.line or None) if at else None,
                field=storable(format_path(hit.path)) or None,
                message=storable(hit.message),
                hint=hit.hint or rule.hint,
                fix=rule.fix if fixable else None,
                excerpt=hit.excerpt,
            )
        )

    def merge(self, later: "Findings", rows_before: int = 0, lines_before: int = 0) -> None:
        self.counts.update(later.counts)
        for kind, findings in later.listed.items():
            listed = self.listed.setdefault(kind, [])
            for finding in findings[: self.cap - len(listed)] if self.cap else findings:
                finding.row = finding.row and finding.row + rows_before
                finding.line = finding.line and finding.line + lines_before
                listed.append(finding)

    def fold(self, examples: int) -> None:
        """Report once what is true of a whole file. `examples` is its number of rows that are objects."""
        for kind, total in self.counts.items():
            once = RULES[kind[0]].once
            if once == "always" or (once == "if every row" and total == examples > 1):
                first = self.listed[kind][0]
                scope = f"all {total:,} rows" if total == examples > 1 else count(total, "row")
                message = f"{first.message} ({scope}, from {place_in_file(first.row, first.line)})"
                self.listed[kind] = [msgspec.structs.replace(first, row=None, line=None, message=message)]
                self.counts[kind] = 1
