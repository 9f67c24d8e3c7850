"""Run rules, and collect their findings so that the counts stay exact while the lists stay short."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec

from tokcheck.analysis.dedup.fingerprints import fingerprint, row_identity
from tokcheck.analysis.secrets import Mask
from tokcheck.core.errors import first_line
from tokcheck.core.finding import Finding, Severity
from tokcheck.core.paths import format_path
from tokcheck.core.row import Reason, Row
from tokcheck.core.rule import CannotCheckError, Rule, Subject, Violation
from tokcheck.core.wording import count, place_in_file, storable
from tokcheck.model.model import Model

FindingKind = tuple[str, Severity]
# A cause that is reported once, and how many rows it touches.
Shared = tuple[str, int]

CRASH_HINT = "This is a fault in tokcheck. Please report it with this input."


def run_rule(rule: Rule[Subject], subject: Subject) -> Iterator[Violation]:
    """Run a rule. One that raises must not pass the data, nor stop the other rules."""
    try:
        yield from rule.check(subject)
    except CannotCheckError:
        raise
    except Exception as error:
        yield crash_violation(error)


def crash_violation(error: Exception, row: Row | None = None) -> Violation:
    message = f"The check failed with {type(error).__name__}: {first_line(error)}"
    return Violation(message, row, severity="error", hint=CRASH_HINT)


def reason_for(rule: Rule[Any], violation: Violation) -> Reason:
    return Reason(rule.id, storable(violation.message), storable(format_path(violation.path)) or None)


class Quoted:
    """This has what the findings of one row share. It is worked out once, and only if one is listed."""

    def __init__(self, row: Row, model: Model | None) -> None:
        self._row, self._model = row, model

    @cached_property
    def mask(self) -> Mask:
        return Mask(self._row, self._model)

    @cached_property
    def identity(self) -> int:
        return row_identity(self._row)


@dataclass
class Findings:
    """These are the findings of a chunk, a file or a run."""

    # How many are listed for each rule and severity; 0 for all.
    cap: int
    # The kinds of which earlier chunks have listed enough, so that these are only counted.
    full: frozenset[FindingKind] = frozenset()
    counts: Counter[FindingKind] = field(default_factory=Counter)
    listed: dict[FindingKind, list[Finding]] = field(default_factory=dict)
    # For the rules that are reported once for each cause: its first finding, and how many rows it touches.
    causes: dict[tuple[FindingKind, str], tuple[Finding, int]] = field(default_factory=dict)

    def add(self, rule: Rule[Any], violation: Violation, path: str | None, row: Quoted | int | None) -> None:
        """Count a violation, and make a finding of it only if it will be listed."""
        kind = rule.id, rule.severity_for(violation)
        self._add(kind, shared_cause(rule, violation), lambda: finding_for(rule, violation, path, row))

    def keep(self, finding: Finding, shared: Shared | None = None) -> None:
        self._add((finding.rule, finding.severity), shared, lambda: finding)

    def _add(self, kind: FindingKind, shared: Shared | None, make: Callable[[], Finding]) -> None:
        if shared:
            first, rows = self.causes.get((kind, shared[0])) or (make(), 0)
            self.causes[kind, shared[0]] = first, rows + shared[1]
            return
        self.counts[kind] += 1
        listed = self.listed.setdefault(kind, [])
        if kind not in self.full and (not self.cap or len(listed) < self.cap):
            listed.append(make())

    def filled(self) -> frozenset[FindingKind]:
        """Give the kinds that have reached the cap."""
        return frozenset(kind for kind, listed in self.listed.items() if 0 < self.cap <= len(listed))

    def merge(self, later: "Findings", rows_before: int = 0, lines_before: int = 0) -> None:
        def rebased(finding: Finding) -> Finding:
            row, line = (
                finding.row and finding.row + rows_before,
                finding.line and finding.line + lines_before,
            )
            return msgspec.structs.replace(finding, row=row, line=line)

        self.counts.update(later.counts)
        for kind, findings in later.listed.items():
            listed = self.listed.setdefault(kind, [])
            listed += map(rebased, findings[: max(0, self.cap - len(listed))] if self.cap else findings)
        for key, (finding, rows) in later.causes.items():
            first, earlier = self.causes.get(key) or (rebased(finding), 0)
            self.causes[key] = first, earlier + rows

    def fold(self, examples: int, rules: Mapping[str, Rule[Any]]) -> None:
        """Report once what is true of a whole file. `examples` is its number of rows that are objects."""

        def folded(first: Finding, rows: int, cause: str) -> Finding:
            first.fingerprint = fingerprint(first.rule, first.severity, cause)
            if rows == examples > 1:
                message = f"{first.message} (all {rows:,} rows, from {place_in_file(first.row, first.line)})"
                return msgspec.structs.replace(first, row=None, line=None, message=message)
            scope = f" ({count(rows, 'row')}, from this one)" if rows > 1 else ""
            return msgspec.structs.replace(first, message=first.message + scope)

        for kind, total in self.counts.items():
            if rules[kind[0]].once and total == examples > 1:
                self.listed[kind], self.counts[kind] = [folded(self.listed[kind][0], total, "")], 1
        for (kind, cause), (first, rows) in self.causes.items():
            self.counts[kind] += 1
            self.listed.setdefault(kind, []).append(folded(first, rows, cause))
        self.causes = {}


def shared_cause(rule: Rule[Any], violation: Violation) -> Shared | None:
    """Give the cause that a violation shares with others, or None if it is a finding of its own."""
    return (
        (violation.cause, violation.rows) if rule.once == "always" and isinstance(violation.at, Row) else None
    )


def finding_for(rule: Rule[Any], violation: Violation, path: str | None, row: Quoted | int | None) -> Finding:
    """Make a finding. `row` is an identity once it has left memory, or None if there is no one row."""
    at, severity, violation = violation.at, rule.severity_for(violation), violation.weighed()
    mask, identity = (row.mask, row.identity) if isinstance(row, Quoted) else (Mask(), row)
    return Finding(
        rule.id,
        severity,
        path=path and storable(path),
        row=at.number if isinstance(at, Row) else at.row if at else None,
        line=(at.line or None) if at else None,
        field=storable(mask.text(format_path(violation.path))) or None,
        message=storable(mask.text(violation.message)),
        hint=storable(mask.text(violation.hint)) if violation.hint else rule.hint,
        fix=rule.safety_for(violation),
        excerpt=violation.excerpt and mask.excerpt(violation.excerpt),
        fingerprint=fingerprint(rule.id, severity, violation.cause if identity is None else identity),
    )
