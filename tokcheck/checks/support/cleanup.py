"""What the rules of prose share: which text they may touch, how safe that is, and how they report it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import dropwhile, groupby, takewhile

from tokcheck.analysis.prose.doubts import (
    Cell,
    has_offsets,
    other_cells,
    why_changes_are_doubted,
    why_row_is_doubted,
)
from tokcheck.analysis.prose.proofreading import differ_only_in_typography, teaches_typography
from tokcheck.analysis.prose.protected import MASK, prose_only
from tokcheck.analysis.prose.running import TextLayout
from tokcheck.analysis.prose.subjects import ENCODINGS, mentions
from tokcheck.batch.rows import Batch
from tokcheck.core.edit import Change, Splice
from tokcheck.core.example import ANSWER_ROLES, Example, Field, Preference
from tokcheck.core.finding import Severity, excerpt_at
from tokcheck.core.row import Row
from tokcheck.core.rule import Violation

# Takes a field's text with all but its prose masked.
Finder = Callable[[str, Field, Example], Iterable[Change]]
Describer = Callable[[str], str]

PROSE_ROLES = ("text", "prompt", "completion", "system", "developer", "user", "assistant")
_ASKING = ("user", "prompt")
# A text says within this many characters what it is, or what it asks for.
_OPENING = 300


def in_prose(layout: TextLayout, changes: list[Change]) -> list[Change]:
    return [change for change in changes if layout.is_prose(change[0], change[1])]


@dataclass(frozen=True)
class Caution:
    """What a rule must be sure of before it calls a fix safe."""

    # The row must not talk about this. See `subjects`.
    subject: str
    # Picks those of a field's changes that clearly mend a slip in running prose.
    clear: Callable[[TextLayout, list[Change]], list[Change]] = in_prose
    # In place of the rule's own, where the text may well be right as it is.
    severity_in_doubt: Severity | None = None


def tidy(
    batch: Batch,
    suspects: Iterable[tuple[Row, Field]],
    find: Finder,
    describe: Describer,
    caution: Caution | None = None,
    fixes: bool = True,
    is_damage: bool = False,
) -> Iterator[Violation]:
    """One hit for each suspect field that `find` has changes for.

    `describe` is given the first stretch of text that is to change. A rule with a safe fix gives a `caution`.
    Without `fixes` no hit has an edit. What `is_damage` is reported even where it may be the lesson,
    though not fixed there.
    """
    for _, pairs in groupby(suspects, lambda pair: pair[0].number):
        around = None
        for row, field in pairs:
            if field.role not in PROSE_ROLES or row.example is None:
                continue
            prose = batch.memo(_masked_prose, field.text)
            changes = list(find(prose, field, row.example)) if prose else []
            if not changes:
                continue
            around = around or _Surroundings(row, row.example, batch)
            if field.joined_start and around.continues_code(field):
                continue
            if is_damage or not around.flaw_is_the_lesson(field):
                around.found.append((field, changes))
        if around:
            yield from _Fixes(around, describe, caution, is_damage).violations(fixes)


class _Fixes:
    """One rule's changes to one row. They are weighed together, since one field may copy another."""

    def __init__(
        self, around: "_Surroundings", describe: Describer, caution: Caution | None, is_damage: bool
    ) -> None:
        self._around = around
        self._describe = describe
        self._caution = caution
        self._is_damage = is_damage

    def violations(self, fixes: bool) -> Iterator[Violation]:
        for field, changes in self._around.found:
            if not fixes:
                yield self._violation(field, changes, has_fix=False)
            elif self._caution and self._caution.severity_in_doubt:
                yield self._weighed(field, changes)  # It is counted by its severity.
            else:
                violation = self._violation(field, changes)
                violation.weigh = partial(self._weighed, field, changes)
                yield violation

    def _violation(self, field: Field, changes: list[Change], has_fix: bool = True) -> Violation:
        start, end, _ = changes[0]
        message = self._describe(field.text[start:end])
        if len(changes) > 1:
            message += f", and {len(changes) - 1:,} more in this field"
        edits = [Splice(field.path, *change) for change in changes] if has_fix else []
        return Violation(message, self._around.row, field.path, excerpt_at(field.text, start, end), edits)

    def _weighed(self, field: Field, changes: list[Change]) -> Violation:
        """Where only some changes are safe, the hit is about those. The rest are found once they are made."""
        if held := self._around.why_held(field, changes, self._is_damage):
            violation = self._violation(field, changes, has_fix=False)
            violation.hint = f"It has no fix here, since {held}."
            return violation
        if self._caution is None:
            return self._violation(field, changes)
        safe, doubt = self._verdict
        if safe.get(id(field)):
            return self._violation(field, safe[id(field)])
        violation = self._violation(field, changes)
        violation.is_unsafe, violation.severity = True, self._caution.severity_in_doubt
        violation.hint = f"Its fix is unsafe here, since {doubt}."
        return violation

    @cached_property
    def _verdict(self) -> tuple[dict[int, list[Change]], str]:
        """The safe changes by the `id` of their field, and why the others are not safe."""
        around, caution = self._around, self._caution
        assert caution is not None
        if around.has_offsets:
            return {}, "another column has offsets into the text"
        if doubt := why_row_is_doubted(around.example, around.cells, caution.subject):
            return {}, doubt
        safe = {
            id(field): caution.clear(
                TextLayout(field, around.prose(field), caution.subject, around.request), changes
            )
            for field, changes in around.found
            if not around.why_held(field, changes, self._is_damage)
        }
        if doubt := why_changes_are_doubted(around.example, around.cells, safe):
            return {}, doubt
        return safe, "it is not clearly a slip in running prose"


def _masked_prose(text: str) -> str:
    """Mask all but the text's prose, or give "" when it has none."""
    masked = prose_only(text)
    return "" if masked == MASK * len(masked) or masked.isspace() else masked


class _Surroundings:
    """What the rest of a row says about changing one of its fields."""

    def __init__(self, row: Row, example: Example, batch: Batch) -> None:
        self._batch = batch
        self.row = row
        self.example = example
        # The fields that a rule has changes for.
        self.found: list[tuple[Field, list[Change]]] = []
        self._places = {
            field.path: (side.fields, at) for side in example.sides for at, field in enumerate(side.fields)
        }

    def prose(self, field: Field) -> str:
        return self._batch.memo(_masked_prose, field.text)

    @cached_property
    def cells(self) -> list[Cell]:
        return other_cells(self.row.record, self.example)

    @cached_property
    def has_offsets(self) -> bool:
        return has_offsets(self.cells)

    @cached_property
    def request(self) -> str:
        return "\n".join(each.text[:_OPENING] for each in self.example.fields[:20])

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

    def why_held(self, field: Field, changes: list[Change], is_damage: bool) -> str | None:
        """Why the field must stay as it is, even with --unsafe, although it has a flaw."""
        if self.has_offsets and any(len(text) != end - start for start, end, text in changes):
            return "another column has offsets into the text"
        if field.text in self._choices:
            return "the text must go on matching one of the row's choices"
        if any(pair.implicit for pair in self.example.find(Preference)):
            return "the two sides of the pair must go on beginning alike"
        is_subject = is_damage and (self.flaw_is_the_lesson(field) or self._speaks_of_encodings)
        return "the row may be about it" if is_subject else None

    def continues_code(self, field: Field) -> bool:
        """Whether the text that this field is joined to ends in code, as a prompt with an open fence does."""
        fields, at = self._places[field.path]
        earlier = fields[max(0, at - 1)]
        return at > 0 and bool(earlier.text.strip()) and (self.prose(earlier) or MASK).rstrip().endswith(MASK)

    def flaw_is_the_lesson(self, field: Field) -> bool:
        """Whether the field is one side of an exchange that is about its own typography."""
        if len(self.example.sides) == 2 and field.role in ANSWER_ROLES and self._sides_are_alike:
            return True
        fields, at = self._places[field.path]
        if len(fields) == 2 and fields[0].role in _ASKING and fields[1].role in ANSWER_ROLES:  # Most rows.
            return self._batch.memo(teaches_typography, fields[0].text, fields[1].text)
        # A request may be several fields, as an instruction and its input are.
        near, at = fields[max(0, at - 4) : at + 5], min(at, 4)
        if field.role in ANSWER_ROLES:
            earlier = dropwhile(lambda other: other.role not in _ASKING, reversed(near[:at]))
            prompts, answers = _while(earlier, _ASKING), [field]
        elif field.role in _ASKING:
            prompts = _while(reversed(near[:at]), _ASKING) + (later := _while(near[at:], _ASKING))
            answers = _while(near[at + len(later) :], ANSWER_ROLES)
        else:
            return False
        return any(teaches_typography(prompt.text, answer.text) for prompt in prompts for answer in answers)


def _while(fields: Iterable[Field], roles: tuple[str, ...]) -> list[Field]:
    return list(takewhile(lambda field: field.role in roles, fields))
