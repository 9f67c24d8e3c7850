"""Take rows from parsed to checked: shape, check, fix, encode, check again."""

from collections import defaultdict
from collections.abc import Callable
from copy import copy
from typing import Any

from msgspec import structs

from tokcheck.analysis.control_tokens import colliding_rows
from tokcheck.analysis.recoding import renderable_form
from tokcheck.batch.rows import Batch
from tokcheck.checks.support import stages
from tokcheck.checks.token import special_in_content
from tokcheck.collectors.tally import Tally, tally_of
from tokcheck.core.edit import Edit, Round, apply_edits
from tokcheck.core.example import Preference
from tokcheck.core.row import Cause, Row
from tokcheck.core.rule import Rule, Violation
from tokcheck.engine.findings import crash_violation
from tokcheck.engine.plan import FileJob, Plan
from tokcheck.io.strict_json import lone_surrogates
from tokcheck.io.writers.inplace.formulas import FORMULA_HINT, begins_cell, is_table, makes_formula
from tokcheck.model.encode import encode_rows
from tokcheck.model.limits import stop_oversized
from tokcheck.model.tokenizers.collisions import spell_out

Hits = list[tuple[Rule[Any], Violation]]

# One fix can uncover another, as a no-break space beside a space does. Text settles in a few rounds.
_FIX_ROUNDS = 10
_ENCODED_ROUNDS = 3


class Examination:
    """What the rules made of a chunk's rows. The tables are keyed by row number."""

    def __init__(
        self,
        rows: list[Row],
        job: FileJob,
        plan: Plan,
        rows_before: int | None = None,
        can_hold: Callable[[Row, Edit], bool] = lambda row, edit: True,
    ) -> None:
        """`can_hold` says whether the place that a row is written to has room for an edit."""
        self._can_hold = can_hold
        self._job = job
        self._plan = plan
        self._rows_before = rows_before
        self.violations: dict[int, Hits] = defaultdict(list)
        self.rounds: dict[int, list[Round]] = {}
        self._unfixed: dict[int, Tally] = {}

        self.batch = self._check_examples(rows)
        if job.context.model:
            self._check_tokens(self.batch)
            # A fix found after encoding gets another run, and the last run decides the row's fate.
            pending = rows
            for _ in range(_ENCODED_ROUNDS):
                if not (pending := self._fix(pending)):
                    break
                self._check_tokens(self._check_examples(pending))
                self.batch = Batch(rows, job.context)

    def is_reported(self, rule: Rule[Any], number: int) -> bool:
        return self._job.reports(rule, None if self._rows_before is None else self._rows_before + number)

    def rules_applied(self, number: int) -> list[str]:
        """The id of the rule behind each edit of the row."""
        return [applied.rule for each in self.rounds[number] for applied in each]

    def as_read(self, row: Row) -> Tally:
        """Its tokens before any fix."""
        return self._unfixed.get(row.number) or tally_of(row.tokens)

    def _check_examples(self, rows: list[Row]) -> Batch:
        pending, rounds = rows, 0
        while True:
            for row in pending:
                self.violations.pop(row.number, None)
            self._job.converter.convert_rows(pending)
            stop_oversized(pending)
            batch = Batch(pending, self._job.context)
            self._run(stages.examples, batch)
            rounds += 1
            if rounds > _FIX_ROUNDS or not (pending := self._fix(pending)):
                return batch if rounds == 1 else Batch(rows, self._job.context)

    def _check_tokens(self, batch: Batch) -> None:
        self._encode(batch)
        self._keep_collisions_as_text(batch)
        self._run(stages.tokens, batch)

    def _keep_collisions_as_text(self, batch: Batch) -> None:
        """Whoever ignores the rule means the control tokens."""
        context = batch.context
        rows = [row for row in colliding_rows(batch) if self.is_reported(special_in_content, row.number)]
        if rows:
            self._unfixed |= {row.number: self.as_read(row) for row in rows}
            spell_out(rows, batch.model, context.settings.train_on, context.target.appends_eos)

    def _encode(self, batch: Batch) -> None:
        model, context = batch.model, self._job.context
        engine = model.engine(self._plan.fast)
        if context.target.upload and not model.hosted:
            # The service fixes how arguments are written in the file, and itself fits them to the template.
            for _, chat in batch.conversations:
                chat.messages = (
                    not chat.plain and model.templates and renderable_form(chat, model)
                ) or chat.messages
        encode_rows(batch.rows, model, engine, context.settings.train_on, context.target.appends_eos)

    def _run(self, stage: stages.Stage[Batch], batch: Batch) -> None:
        for rule in self._job.rules(stage):
            causes = self._job.reported.intersection(rule.follows)
            for violation in _hits_of(rule, batch):
                assert isinstance(violation.at, Row)
                earlier = self.violations[violation.at.number]
                if isinstance(violation.at.example, Preference) and any(
                    _are_alike(violation, each) for _, each in earlier
                ):
                    continue  # The two sides share their prompt.
                if not causes or not any(
                    self._explains(*pair, rule) for pair in earlier if pair[0].id in causes
                ):
                    earlier.append((rule, violation))
        if is_table(self._job.source.reader):
            for row in batch.rows:
                if row.number in self.violations:
                    self._withhold_formulas(row)

    def _explains(self, cause: Rule[Any], violation: Violation, rule: Rule[Any]) -> bool:
        """Only an error can stand in for a rule that says why its row stopped."""
        assert isinstance(violation.at, Row)
        is_enough = not rule.blocking or cause.severity_for(violation) == "error"
        return is_enough and self.is_reported(cause, violation.at.number)

    def _fix(self, rows: list[Row]) -> list[Row]:
        """Apply the job's fixes, and return the rows that changed."""
        if not self._job.fixes:
            return []
        due = [(row, edits) for row in rows if row.number in self.violations and (edits := self._edits(row))]
        self._count_unfixed([row for row, _ in due if row.number not in self._unfixed])
        changed = []
        for row, edits in due:
            if row.record is not None and (applied := apply_edits(row.record, edits)):
                self.rounds.setdefault(row.number, []).append(applied)
                changed.append(row)
                if row.has(Cause.SURROGATE):
                    others = (each for each in row.parse_errors if each.cause is not Cause.SURROGATE)
                    row.parse_errors = (*others, *lone_surrogates(row.record))
        return changed

    def _edits(self, row: Row) -> list[tuple[str, Edit]]:
        fixes = self._job.fixes
        due = (
            (rule, violation.weighed())
            for rule, violation in self.violations[row.number]
            if rule.fix in fixes and self.is_reported(rule, row.number)
        )
        return [
            (rule.id, edit)
            for rule, violation in due
            if rule.safety_for(violation) in fixes
            for edit in violation.edits
            if self._can_hold(row, edit)
        ]

    def _withhold_formulas(self, row: Row) -> None:
        """Take the fix from each hit that, with those before it, would make a formula of a cell.

        Every round is held to this, so the final cell is too. So is `lint`, which then promises no such fix.
        """
        violations = self.violations[row.number]
        if row.record is None or not any(
            begins_cell(edit) for _, violation in violations for edit in violation.edits
        ):
            return
        # The edits that a round would make without --unsafe, and with it.
        safe: list[Edit] = []
        every: list[Edit] = []
        for at, (rule, found) in enumerate(violations):
            if self.is_reported(rule, row.number):
                violation = found.weighed()
                rounds = (safe, every) if rule.safety_for(violation) == "safe" else (every,)
                if any(makes_formula(row.record, [*edits, *violation.edits]) for edits in rounds):
                    violations[at] = rule, structs.replace(violation, edits=(), hint=FORMULA_HINT)
                else:
                    for edits in rounds:
                        edits += violation.edits

    def _count_unfixed(self, rows: list[Row]) -> None:
        if rows and self._job.context.model:
            # Encoding leaves faults on a row, which its own turn would then repeat.
            copies = list(map(copy, rows))
            self._encode(Batch(copies, self._job.context))
            self._unfixed |= {row.number: tally_of(row.tokens) for row in copies}


def _are_alike(one: Violation, other: Violation) -> bool:
    return one.message == other.message and (one.path == other.path or bool(one.cause))


def _hits_of(rule: Rule[Batch], batch: Batch) -> list[Violation]:
    """When a rule raises, the row at fault gets an error, and the others are still checked."""
    try:
        return list(rule.check(batch))
    except Exception as error:
        if len(batch.rows) == 1:
            return [crash_violation(error, batch.rows[0])]
        return [violation for row in batch.rows for violation in _hits_of(rule, Batch([row], batch.context))]
