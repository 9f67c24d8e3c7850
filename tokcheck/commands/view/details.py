"""Check the chosen row again, to get its tokens, its findings, and what the fixes would make of it."""

from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

from tokcheck.batch.job import FileJob
from tokcheck.commands.show import check_alone, trainer_doubts
from tokcheck.commands.view.pages import is_about_file, read_part
from tokcheck.commands.view.rows import RowTable
from tokcheck.core.finding import SEVERITIES, Finding, fixes_for
from tokcheck.core.row import Row
from tokcheck.dataset.inplace.hunks import Hunk, make_hunks
from tokcheck.engine.plan import Plan

_PAGES_KEPT = 2


@dataclass(frozen=True)
class Detail:
    job: FileJob
    # Its number and line count from the start of the file.
    row: Row
    # What is trained on: the row itself, or the rows that --unroll makes of it.
    parts: list[Row]
    # The worst come first.
    findings: list[Finding]
    # The edits of every fix, safe or not.
    hunks: list[Hunk]
    # The safe fixes have changed the row.
    is_fixed: bool
    doubts: list[str]


class DetailReader:
    def __init__(self, plan: Plan, folder: Path, table: RowTable) -> None:
        self._plan, self._folder, self._table = plan, folder, table
        self._rules, self._doubts = plan.rules, trainer_doubts(plan)
        self._parsed = lru_cache(_PAGES_KEPT)(self._parse)

    def read(self, position: int, applies_fixes: bool = False) -> Detail:
        number, at = self._table.locate(position)
        _, before, accepted = self._table.pages[number]
        saved = copy(self._parsed(number)[at])
        saved.number, saved.line = saved.number + before.row, saved.line and saved.line + before.line
        hidden = {rule for row, rule in accepted if row == at}
        return self._detail(before.file, saved, hidden, applies_fixes)

    def read_first(self) -> Detail | None:
        """Read the first row from its file, so that it can be shown before the check has written a page."""
        source = self._plan.files[0].source
        rows = (row for chunk in islice(source.cut(), 1) for row in source.parse(chunk)[0])
        return next((self._detail(0, row, set(), False) for row in rows), None)

    def _detail(self, file: int, saved: Row, hidden: set[str], applies_fixes: bool) -> Detail:
        job, row = self._plan.files[file], copy(saved)
        checked, findings = check_alone(row, replace(job, fixes=fixes_for(False)) if applies_fixes else job)
        findings = [
            each
            for each in (*findings, *self._table.late.get((file, row.number), ()))
            if self._plan.settings.lists(each.severity)
            and each.rule not in hidden
            and not is_about_file(self._rules[each.rule], each.severity)
        ]
        findings.sort(key=lambda each: SEVERITIES.index(each.severity))
        hunks = []
        if any(each.fix for each in findings):
            fixed, _ = check_alone(copy(row if applies_fixes else saved), replace(job, fixes=fixes_for(True)))
            hunks = list(make_hunks(fixed.edits.get(row.number, [])))
        return Detail(job, row, checked.parts or [row], findings, hunks, bool(checked.edits), self._doubts)

    def _parse(self, number: int) -> list[Row]:
        source = self._plan.files[self._table.pages[number].before.file].source
        return source.parse(read_part(self._folder, number, "chunk"))[0]
