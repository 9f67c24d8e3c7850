"""Take rows from parsed to checked: shape, check, fix, encode, check again."""

from collections import defaultdict
from typing import Any

from tokcheck.checks import stages
from tokcheck.checks.subjects import Batch
from tokcheck.core.edit import apply_edits
from tokcheck.core.example import Preference
from tokcheck.core.row import Row
from tokcheck.core.rule import Hit, Rule
from tokcheck.model.encode import encode_rows
from tokcheck.pipeline.findings import crash_hit
from tokcheck.pipeline.plan import FileJob, Plan

Hits = list[tuple[Rule[Any], Hit]]

# One fix can uncover another, as a no-break space beside a space does. Text settles in a few rounds.
_FIX_ROUNDS = 10


class Examination:
    """What the rules made of a chunk's rows. Both tables are keyed by row number."""

    def __init__(self, rows: list[Row], job: FileJob, plan: Plan, rows_before: int | None = None) -> None:
        self._job = job
        self._plan = plan
        self._rows_before = rows_before
        self.hits: dict[int, Hits] = defaultdict(list)
        self.fixes: dict[int, list[str]] = defaultdict(list)

        self.batch = self._check_examples(rows)
        if job.setup.model:
            self._check_tokens(self.batch)
            # A fix found after encoding gets one more run, and that run decides the row's fate.
            if refixed := self._fix(rows):
                self._check_tokens(self._check_examples(refixed))
                self.batch = Batch(rows, job.setup)

    def is_reported(self, rule: Rule[Any], number: int) -> bool:
        return self._job.reports(rule, None if self._rows_before is None else self._rows_before + number)

    def _check_examples(self, rows: list[Row]) -> Batch:
        pending, rounds = rows, 0
        while True:
            for row in pending:
                self.hits.pop(row.number, None)
            self._job.shaping.shape_rows(pending)
            batch = Batch(pending, self._job.setup)
            self._run(stages.examples, batch)
            rounds += 1
            if rounds > _FIX_ROUNDS or not (pending := self._fix(pending)):
                return batch if rounds == 1 else Batch(rows, self._job.setup)

    def _check_tokens(self, batch: Batch) -> None:
        model, setup = batch.model, self._job.setup
        engine = model.engine(self._plan.fast)
        encode_rows(batch.rows, model, engine, setup.settings.train_on, setup.target.appends_eos)
        self._run(stages.tokens, batch)

    def _run(self, stage: stages.Stage[Batch], batch: Batch) -> None:
        for rule in self._job.rules(stage):
            causes = self._job.reported.intersection(rule.follows)
            for hit in _hits_of(rule, batch):
                assert isinstance(hit.at, Row)
                earlier = self.hits[hit.at.number]
                if isinstance(hit.at.example, Preference) and any(
                    _are_alike(hit, each) for _, each in earlier
                ):
                    continue  # The two sides share their prompt.
                if not causes or not any(
                    self._explains(*pair, rule) for pair in earlier if pair[0].id in causes
                ):
                    earlier.append((rule, hit))

    def _explains(self, cause: Rule[Any], hit: Hit, rule: Rule[Any]) -> bool:
        """Only an error can stand in for a rule that says why its row stopped."""
        assert isinstance(hit.at, Row)
        is_enough = not rule.blocking or cause.severity_of(hit) == "error"
        return is_enough and self.is_reported(cause, hit.at.number)

    def _fix(self, rows: list[Row]) -> list[Row]:
        """Apply the safe fixes, and return the rows that changed."""
        changed = []
        for row in rows if self._plan.fix else ():
            if row.number in self.hits and row.record is not None:
                reported = (pair for pair in self.hits[row.number] if self.is_reported(pair[0], row.number))
                if applied := apply_edits(
                    row.record, [(rule.id, edit) for rule, hit in reported for edit in hit.edits]
                ):
                    self.fixes[row.number] += applied
                    changed.append(row)
        return changed


def _are_alike(one: Hit, other: Hit) -> bool:
    return one.message == other.message and (one.path == other.path or bool(one.cause))


def _hits_of(rule: Rule[Batch], batch: Batch) -> list[Hit]:
    """When a rule raises, the row at fault gets an error, and the others are still checked."""
    try:
        return list(rule.check(batch))
    except Exception as error:
        if len(batch.rows) == 1:
            return [crash_hit(error, batch.rows[0])]
        return [hit for row in batch.rows for hit in _hits_of(rule, Batch([row], batch.setup))]
