"""Add up the results of chunks in input order, rebasing their rows and lines."""

from typing import Any, NamedTuple

from tokcheck.batch.checked import Collector
from tokcheck.checks.support.facts import FileFacts
from tokcheck.collectors.counts import RowCounts
from tokcheck.core.rule import Place
from tokcheck.engine.baseline import BaselineFilter
from tokcheck.engine.findings import Findings
from tokcheck.engine.listener import Listener
from tokcheck.engine.plan import Plan
from tokcheck.engine.process import ChunkResult


class LatePart(NamedTuple):
    """A late part has those of a collector's entries that a cluster kept back and sends at the end."""

    collector: type
    before: Place
    part: Any


class RunTotal:
    """A run's total has the findings of each file, and the total of each collector."""

    def __init__(self, plan: Plan, baseline: BaselineFilter | None, listener: Listener | None = None) -> None:
        self._jobs, self.baseline, self._listener = plan.files, baseline, listener
        self.findings = [Findings(plan.cap) for _ in plan.files]
        self._ends = [Place(0, 0, file) for file in range(len(plan.files))]
        self._damage: dict[int, str | None] = {}
        # By the collector's class, and then by the file, the model or None.
        self._totals: dict[type[Collector[Any, Any]], dict[object, Any]] = {}
        for file, job in enumerate(plan.files):
            for each in job.collectors:
                self._totals.setdefault(type(each), {})[self._scope(type(each), file)] = each.start()

    def add(self, result: ChunkResult) -> None:
        file, before = result.file, self._ends[result.file]
        accepted = []
        for finding, shared in result.unfiltered:
            if self.baseline and self.baseline.accepts_row(finding, shared[0] if shared else None):
                accepted.append(finding)
            else:
                result.findings.keep(finding, shared)
        if self._listener:
            self._listener.merged(result, before, accepted)
        self.findings[file].merge(result.findings, before.row, before.line)
        for collector, part in result.parts.items():
            self.add_part(collector, before, part)
        self._ends[file] = Place(before.row + result.rows, before.line + result.lines, file)
        self._damage[file] = result.chunk.damage

    def add_part(self, kind: type, before: Place, part: Any) -> None:
        collector = next(each for each in self._jobs[before.file].collectors if type(each) is kind)
        totals, scope = self._totals[kind], self._scope(kind, before.file)
        totals[scope] = collector.merge(totals[scope], part, before)

    def facts(self, file: int) -> FileFacts:
        """Give a file's totals, with those of every wider scope that it lies in."""
        scopes = ((kind, totals, self._scope(kind, file)) for kind, totals in self._totals.items())
        own = {kind: totals[scope] for kind, totals, scope in scopes if scope in totals}
        return FileFacts(self._jobs[file], own[RowCounts].array, self._damage.get(file), own)

    def _scope(self, kind: type[Collector[Any, Any]], file: int) -> object:
        return {"file": file, "model": self._jobs[file].context.model, "run": None}[kind.scope]
