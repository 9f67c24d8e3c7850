"""Run rules, and collect their findings so that the counts stay exact while the lists stay short."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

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
    # For the rules that are reported once for each cause: its first finding, and how many rows it touches.
    causes: dict[tuple[Kind, str], tuple[Finding, int]] = field(default_factory=dict)

    def add(self, rule: Rule[Any], hit: Hit, path: str | None) -> None:
        kind = rule.id, rule.severity_of(hit)
        if rule.once == "always" and isinstance(hit.at, Row):
            first, rows = self.causes.get((kind, hit.cause)) or (finding_for(rule, hit, path), 0)
            self.causes[kind, hit.cause] = first, rows + hit.rows
            return
        self.counts[kind] += 1
        listed = self.listed.setdefault(kind, [])
        if not self.cap or len(listed) < self.cap:
            listed.append(finding_for(rule, hit, path))

    def merge(self, later: "Findings", rows_before: int = 0, lines_before: int = 0) -> None:
        def rebased(finding: Finding) -> Finding:
            finding.row = finding.row and finding.row + rows_before
            finding.line = finding.line and finding.line + lines_before
            return finding

        self.counts.update(later.counts)
        for kind, findings in later.listed.items():
            listed = self.listed.setdefault(kind, [])
            listed += map(rebased, findings[: max(0, self.cap - len(listed))] if self.cap else findings)
        for key, (finding, rows) in later.causes.items():
            first, earlier = self.causes.get(key) or (rebased(finding), 0)
            self.causes[key] = first, earlier + rows

    def fold(self, examples: int, rules: Mapping[str, Rule[Any]]) -> None:
        """Report once what is true of a whole file. `examples` is its number of rows that are objects."""

        def folded(first: Finding, rows: int) -> Finding:
            if rows == examples > 1:
                message = f"{first.message} (all {rows:,} rows, from {place_in_file(first.row, first.line)})"
                return msgspec.structs.replace(first, row=None, line=None, message=message)
            scope = f" ({count(rows, 'row')}, from this one)" if rows > 1 else ""
            return msgspec.structs.replace(first, message=first.message + scope)

        for kind, total in self.counts.items():
            if rules[kind[0]].once and total == examples > 1:
                self.listed[kind], self.counts[kind] = [folded(self.listed[kind][0], total)], 1
        for (kind, _), cause in self.causes.items():
            self.counts[kind] += 1
            self.listed.setdefault(kind, []).append(folded(*cause))
        self.causes = {}


def finding_for(rule: Rule[Any], hit: Hit, path: str | None) -> Finding:
    at = hit.at
    fixable = hit.edits or hit.rewritten or rule.drops_row
    return Finding(
        rule.id,
        rule.severity_of(hit),
        path=path and storable(path),
        row=at.number if isinstance(at, Row) else at.row if at else None,
        line=(at.line or None) if at else None,
        field=storable(format_path(hit.path)) or None,
        message=storable(hit.message),
        hint=hit.hint or rule.hint,
        fix=rule.fix if fixable else None,
        excerpt=hit.excerpt,
    )
