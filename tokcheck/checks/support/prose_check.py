"""Find flaws in the prose of each field, and decide how safe their fixes are."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import dropwhile, groupby, product, takewhile

from tokcheck.analysis.prose import doubts
from tokcheck.analysis.prose.proofreading import differ_only_in_typography, teaches_typography
from tokcheck.analysis.prose.protected import MASK, prose_only
from tokcheck.analysis.prose.running import TextLayout
from tokcheck.analysis.prose.subjects import ENCODINGS, mentions
from tokcheck.batch.rows import Batch
from tokcheck.checks.support.violations import in_field
from tokcheck.core.edit import Change, Splice
from tokcheck.core.example import ANSWER_ROLES, Example, Field, Preference
from tokcheck.core.finding import Severity
from tokcheck.core.row import Row
from tokcheck.core.rule import Violation

PROSE_ROLES = ("text", "prompt", "completion", "system", "developer", "user", "assistant")
_ASKING = ("user", "prompt")
# A text says within this many characters what it is, or what it asks for.
_OPENING = 300
_HAS_OFFSETS = "another column has offsets into the text"


@dataclass(frozen=True)
class ProseCheck:
    """A prose check describes one rule's flaw, and what must hold before its fix is called safe."""

    # Lists the changes to a field, given its text with all but the prose masked.
    find: Callable[[str, Field, Example], Iterable[Change]]
    # Words the message, given the first stretch of text that is to change.
    describe: Callable[[str], str]
    # A rule with a safe fix names what the row must not talk about. See `subjects`.
    subject: str | None = None
    # Picks those of a field's changes that clearly mend a slip in running prose.
    clear: Callable[[TextLayout, list[Change]], list[Change]] = TextLayout.in_prose
    # In place of the rule's own, where the text may well be right as it is.
    severity_in_doubt: Severity | None = None
    has_fix: bool = True
    # Damage is reported even where it may be the lesson, though it is not fixed there.
    is_damage: bool = False

    def run(self, batch: Batch, suspects: Iterable[tuple[Row, Field]]) -> Iterator[Violation]:
        """Yield one violation for each suspect field that `find` has changes for."""
        for _, pairs in groupby(suspects, lambda pair: pair[0].number):
            flaws = None
            for row, field in pairs:
                if field.role not in PROSE_ROLES or row.example is None:
                    continue
                prose = batch.memo(_masked_prose, field.text)
                if prose and (changes := list(self.find(prose, field, row.example))):
                    flaws = flaws or _RowFlaws(self, batch, row, row.example)
                    flaws.add(field, changes)
            if flaws:
                yield from flaws.violations()


class _RowFlaws:
    """One rule's changes to one row are weighed here together, since one field may copy another."""

    def __init__(self, check: ProseCheck, batch: Batch, row: Row, example: Example) -> None:
        self.check, self.batch, self.row, self.example = check, batch, row, example
        self._found: list[tuple[Field, list[Change]]] = []
        self._places = {
            field.path: (side.fields, at) for side in example.sides for at, field in enumerate(side.fields)
        }

    def add(self, field: Field, changes: list[Change]) -> None:
        """Keep a field's changes, unless the rest of the row shows that its text is meant."""
        if field.joined_start and self._continues_code(field):
            return
        if self.check.is_damage or not self._flaw_is_the_lesson(field):
            self._found.append((field, changes))

    def violations(self) -> Iterator[Violation]:
        for field, changes in self._found:
            if self.check.severity_in_doubt:
                yield self._weighed(field, changes)  # It is counted by its severity.
            else:
                violation = self._violation(field, changes, self.check.has_fix)
                violation.weigh = partial(self._weighed, field, changes) if self.check.has_fix else None
                yield violation

    def _violation(self, field: Field, changes: list[Change], has_fix: bool = True) -> Violation:
        start, end, _ = changes[0]
        more = f", and {len(changes) - 1:,} more in this field" if len(changes) > 1 else ""
        violation = in_field(self.check.describe(field.text[start:end]) + more, self.row, field, start, end)
        violation.edits = [Splice(field.path, *change) for change in changes] if has_fix else []
        return violation

    def _weighed(self, field: Field, changes: list[Change]) -> Violation:
        """Report only the safe changes, if there are any. The rest are found once those are made."""
        if held := self._why_held(field, changes):
            violation = self._violation(field, changes, has_fix=False)
            violation.hint = (
                f"Correct it by hand, or ignore this rule. It has no automatic fix, since {held}."
            )
            return violation
        if self.check.subject is None:
            return self._violation(field, changes)
        safe, doubt = self._verdict
        if safe.get(id(field)):
            return self._violation(field, safe[id(field)])
        violation = self._violation(field, changes)
        violation.is_unsafe, violation.severity = True, self.check.severity_in_doubt
        violation.hint = f"Review the change first: the fix is unsafe here, since {doubt}."
        return violation

    @cached_property
    def _verdict(self) -> tuple[dict[int, list[Change]], str]:
        """Give the safe changes by the `id` of their field, and why the others are not safe."""
        subject = self.check.subject
        assert subject is not None
        if self._has_offsets:
            return {}, _HAS_OFFSETS
        if doubt := doubts.why_row_is_doubted(self.example, self._cells, subject):
            return {}, doubt
        request = "\n".join(each.text[:_OPENING] for each in self.example.fields[:20])
        safe = {
            id(field): self.check.clear(TextLayout(field, self._prose(field), subject, request), changes)
            for field, changes in self._found
            if not self._why_held(field, changes)
        }
        if doubt := doubts.why_changes_are_doubted(self.example, self._cells, safe):
            return {}, doubt
        return safe, "the text may be deliberate"

    def _why_held(self, field: Field, changes: list[Change]) -> str | None:
        """Say why the field must stay as it is, even with --unsafe, although it has a flaw."""
        if self._has_offsets and any(len(text) != end - start for start, end, text in changes):
            return _HAS_OFFSETS
        if field.text in self._choices:
            return "the text must still match one of the row's choices"
        if any(pair.implicit for pair in self.example.find(Preference)):
            return "the two sides of the pair must still begin with the same text"
        is_subject = self.check.is_damage and (self._flaw_is_the_lesson(field) or self._speaks_of_encodings)
        return "the row may be about it" if is_subject else None

    def _continues_code(self, field: Field) -> bool:
        """Tell whether the field is joined to text that ends in code, such as a prompt's open fence."""
        fields, at = self._places[field.path]
        if not at or not fields[at - 1].text.strip():
            return False
        return (self._prose(fields[at - 1]) or MASK).rstrip().endswith(MASK)

    def _flaw_is_the_lesson(self, field: Field) -> bool:
        """Tell whether the field is one side of an exchange that is about its own typography."""
        if len(self.example.sides) == 2 and field.role in ANSWER_ROLES and self._sides_are_alike:
            return True
        fields, at = self._places[field.path]
        if len(fields) == 2 and fields[0].role in _ASKING and fields[1].role in ANSWER_ROLES:  # Most rows.
            return self.batch.memo(teaches_typography, fields[0].text, fields[1].text)
        exchanges = _exchanges(field, fields, at)
        return any(
            self.batch.memo(teaches_typography, prompt.text, answer.text) for prompt, answer in exchanges
        )

    def _prose(self, field: Field) -> str:
        return self.batch.memo(_masked_prose, field.text)

    @cached_property
    def _cells(self) -> list[doubts.Cell]:
        return doubts.other_cells(self.row.record, self.example)

    @cached_property
    def _has_offsets(self) -> bool:
        return doubts.has_offsets(self._cells)

    @cached_property
    def _choices(self) -> set[str]:
        trained = {field.path[0] for field in self.example.fields}
        columns = (self.row.record or {}).items()
        lists = (value for key, value in columns if key not in trained and type(value) is list)
        return {item for each in lists for item in each if type(item) is str}

    @cached_property
    def _speaks_of_encodings(self) -> bool:
        return any(mentions(ENCODINGS, each.text) for each in self.example.fields[:20])

    @cached_property
    def _sides_are_alike(self) -> bool:
        answers = (
            (each.text for each in side.fields if each.role in ANSWER_ROLES) for side in self.example.sides
        )
        return differ_only_in_typography(*map(" ".join, answers))


def _exchanges(field: Field, fields: list[Field], at: int) -> Iterable[tuple[Field, Field]]:
    """Pair the prompts and answers around a field. An instruction and its input are two prompts."""
    near, at = fields[max(0, at - 4) : at + 5], min(at, 4)
    if field.role in ANSWER_ROLES:
        earlier = dropwhile(lambda other: other.role not in _ASKING, reversed(near[:at]))
        return product(_leading(earlier, _ASKING), [field])
    if field.role in _ASKING:
        prompts = _leading(reversed(near[:at]), _ASKING) + (later := _leading(near[at:], _ASKING))
        return product(prompts, _leading(near[at + len(later) :], ANSWER_ROLES))
    return ()


def _leading(fields: Iterable[Field], roles: tuple[str, ...]) -> list[Field]:
    return list(takewhile(lambda field: field.role in roles, fields))


def _masked_prose(text: str) -> str:
    """Mask all but the text's prose, or give "" when it has none."""
    masked = prose_only(text)
    return "" if masked == MASK * len(masked) or masked.isspace() else masked
