"""Lay out the chosen row: its place, its passages, its findings, and their fixes."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from rich.text import Text

from tokcheck.commands.view.details import Detail
from tokcheck.core.finding import Finding
from tokcheck.core.paths import format_path
from tokcheck.core.row import Ids, Row, Span
from tokcheck.core.wording import count, listed
from tokcheck.report.groups import excerpt_lines, hunk_lines, rule_heading
from tokcheck.report.lines import Line, Prose
from tokcheck.report.tokens import caveats, sequence_facts, titled_sequences
from tokcheck.viewer.fitting import FindingStart, column_width, fitted, side_by_side
from tokcheck.viewer.passages import Passage, passage_lines, text_pieces, token_pieces
from tokcheck.viewer.placing import place_findings

_NARROWEST_COLUMN = 34
_MOST_PASSAGES, _MOST_HUNKS, _LONGEST_NOTE = 60, 3, 5000
# Two sequences that begin with as many equal tokens have a prompt in common.
_LEAST_SHARED = 4

# Passages that stand side by side, where there is room.
Band = list[Passage]


class RowPage:
    """A row page does the decoding once, and can then be laid out at any width."""

    def __init__(self, detail: Detail) -> None:
        self.detail, self._context = detail, detail.job.context
        self._bands = list(islice(_bands(detail), _MOST_PASSAGES))
        passages = [passage for band in self._bands for passage in band]
        fields = detail.row.example.fields if detail.row.example else []
        self._unplaced = place_findings(detail.findings, passages, fields)

    def lines(self, width: int, with_ids: bool) -> Iterator[Text]:
        yield from fitted(self._opening(width), width)
        for band in self._bands:
            across = max(1, min(len(band), width // _NARROWEST_COLUMN))
            own = column_width(width, across)
            for start in range(0, len(band), across):
                yield Text()
                passages = band[start : start + across]
                yield from side_by_side(
                    [list(fitted(self._passage(each, own, with_ids), own)) for each in passages], own
                )

    def _opening(self, width: int) -> Iterator[Line]:
        detail, row = self.detail, self.detail.row
        line = f", line {row.line:,}" if row.line and row.line != row.number else ""
        found = listed(dict.fromkeys(each.rule for each in detail.findings), 3) or "no findings"
        fixed = (", after the safe fixes" * detail.is_fixed, "bold green")
        yield Prose(
            [(f"{detail.job.source.path} row {row.number:,}", "bold cyan"), line, fixed, f": {found}"]
        )
        for each in caveats(row.tokens, self._context, detail.doubts) if row.tokens else ():
            yield Prose([(each, "yellow")])
        if row.example and not self._context.model:
            yield [("Add --model to see the tokens and the loss.", "dim")]
        for title, text in row.example.notes() if row.example else ():
            yield Prose([(f"{title}: ", "bold"), text[:_LONGEST_NOTE]])
        for finding in self._unplaced:
            yield from self._finding(finding, "", list(excerpt_lines(finding, width)))

    def _passage(self, passage: Passage, width: int, with_ids: bool) -> Iterator[Line]:
        yield Prose([(passage.title, "bold"), (f": {passage.facts}" * bool(passage.facts), "dim")])
        for each in passage_lines(passage, width, self._context, with_ids):
            yield from self._finding(each, "  ", []) if isinstance(each, Finding) else [each]

    def _finding(self, finding: Finding, indent: str, excerpt: list[Line]) -> Iterator[Line]:
        """Give a finding with its hint, and the text before and after its fix."""
        field = (f" {finding.field}" * bool(finding.field), "magenta")
        yield FindingStart(
            [indent, *rule_heading(finding.severity, finding.rule), field, f": {finding.message}"]
        )
        yield from excerpt
        hunks = [
            each
            for each in self.detail.hunks
            if finding.fix and finding.rule in each.rules and _lies_in(each.field, finding.field)
        ]
        if not hunks or finding.severity == "error":
            yield Prose([f"{indent}  ", ("hint:", "green"), f" {finding.hint}"])
        if hunks:
            yield [f"{indent}  ", (f"{finding.fix} fix:", "green" if finding.fix == "safe" else "yellow")]
        for hunk in hunks[:_MOST_HUNKS]:
            yield from (Prose([indent, *line]) for line in hunk_lines(hunk))
        if rest := len(hunks[_MOST_HUNKS:]):
            yield [(f"{indent}  and {count(rest, 'more edit')}", "dim")]


def _bands(detail: Detail) -> Iterator[Band]:
    context, row = detail.job.context, detail.row
    if not (context.model and any(part.tokens for part in detail.parts)):
        yield from _text_bands(row)
        return
    for number, part in enumerate(detail.parts, 1):
        lead = f"Part {number} of {len(detail.parts)}" * (len(detail.parts) > 1)
        sequences = list(islice(titled_sequences(part.sequences), _MOST_PASSAGES))
        shared = _shared_prompt(sequences)
        pieces = token_pieces(sequences[0][1], [], context, 0, shared) if shared else []
        if (prompt := Passage("Shared prompt", count(shared, "token"), pieces)).pieces:
            yield [prompt]
        yield [
            Passage(
                lead or title.replace("Row", "As the model sees it"),
                sequence_facts(ids, loss, context),
                token_pieces(ids, loss, context, shared, len(ids)),
                prompt.text,
            )
            for title, ids, loss in sequences
        ]


def _shared_prompt(sequences: list[tuple[str, Ids, list[Span]]]) -> int:
    """Count the tokens that every sequence begins with, up to the first that has loss."""
    if len(sequences) < 2 or not all(loss for _, _, loss in sequences):
        return 0
    most, first = min(loss[0][0] for _, _, loss in sequences), sequences[0][1]
    differs = np.flatnonzero(np.any([ids[:most] != first[:most] for _, ids, _ in sequences], axis=0))
    shared = int(differs[0]) if len(differs) else most
    return shared if shared >= _LEAST_SHARED else 0


def _text_bands(row: Row) -> Iterator[Band]:
    """Give the fields of a row that has no tokens. Those that only one side has stand side by side."""
    example = row.example
    if not (example and example.fields):
        yield [Passage("As saved", "", text_pieces(row.raw.decode(errors="backslashreplace").rstrip("\r\n")))]
        return
    passages = [Passage(format_path(each.path), each.role, text_pieces(each.text)) for each in example.fields]
    sides = len(example.sides)
    is_paired = (
        1 < sides <= len(passages) and len({each.path[:1] for each in example.fields[-sides:]}) == sides
    )
    yield from ([each] for each in passages[: -sides if is_paired else None])
    if is_paired:
        yield passages[-sides:]


def _lies_in(field: str | None, outer: str | None) -> bool:
    return not outer or f"{field}.".startswith((f"{outer}.", f"{outer}["))
