"""The report of `tokcheck show` is one row as the model sees it. It reads the same without colour."""

import json
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from rich.cells import cell_len

from tokcheck.commands.show import Shown
from tokcheck.core.paths import format_path
from tokcheck.core.row import Ids, Span
from tokcheck.core.wording import count, storable
from tokcheck.model.model import Model
from tokcheck.model.tokenizers.pieces import TokenText, token_texts
from tokcheck.report.groups import excerpt_lines, rule_heading
from tokcheck.report.lines import Line, Prose
from tokcheck.report.records import VERSION, finding_record
from tokcheck.report.tokens import caveats, sequence_facts, titled_sequences, token_state, without_runs
from tokcheck.report.visible import visible, without_log_commands

_GUTTER = 13
# What is past the limit is not trained on, and may be a whole genome.
_SHOWN_PAST_LIMIT = 200
_SHOWN_CHARACTERS = 20_000
_STYLES = {"loss": "green", "": "", "cut": "red"}


def shown_lines(shown: Shown, width: int, with_ids: bool) -> Iterator[Line]:
    row, context = shown.row, shown.context
    model = context.model
    line = f", line {row.line}" if row.line and row.line != row.number else ""
    yield [(f"{shown.path} row {row.number}", "cyan"), line, f", read as {shown.shape}" * bool(row.example)]
    if shown.row_on_line:
        other = f"Line {row.number} is in row {shown.row_on_line}: add --line to see that one."
        yield Prose([(other, "yellow")])
    if model and row.tokens:
        yield from (Prose([(each, "yellow")]) for each in caveats(row.tokens, context, shown.doubts))
        for title, ids, loss in titled_sequences(row.sequences):
            facts = sequence_facts(ids, loss, context)
            yield from _sequence_lines(title, facts, ids, loss, model, context.limit, width, with_ids)
    else:
        yield from _unencoded_lines(shown)
    for title, text in row.example.notes() if row.example else ():
        yield []
        yield Prose([(f"{title}: ", "bold"), text[:_SHOWN_CHARACTERS]])
    yield []
    for finding in shown.findings:
        field = f" {finding.field}" if finding.field else ""
        yield Prose(
            [*rule_heading(finding.severity, finding.rule), (field, "magenta"), f": {finding.message}"]
        )
        yield from excerpt_lines(finding, width, with_carets=False)
        if finding.severity != "info":
            yield Prose(["  ", ("hint:", "green"), f" {finding.hint}"])
    if not shown.findings:
        yield ["No findings in this row."]


def _sequence_lines(
    title: str,
    facts: str,
    ids: Ids,
    loss: list[Span],
    model: Model,
    limit: int | None,
    width: int,
    with_ids: bool,
) -> Iterator[Line]:
    yield []
    yield [(f"{title}: ", "bold"), facts]
    texts = token_texts(ids, model, 0, (limit or _SHOWN_CHARACTERS) + _SHOWN_PAST_LIMIT)
    hidden = len(ids) - sum(len(token.ids) for token in texts)
    views = (("Text", "", False), ("Tokens, separated by ¦, with special ones in ⟦ ⟧", "¦", with_ids))
    is_made_up = bool(model.hosted and not model.hosted.encoding)  # By another model's tokenizer.
    for heading, separator, numbered in views[: 2 - is_made_up]:
        yield []
        yield [(heading, "dim")]
        for state, run in groupby(texts, lambda token: token_state(token, loss, limit)):
            if state == "cut":
                yield [(f"{'':>{_GUTTER - 2}}✂ the limit of {limit:,} tokens", "bold red")]
            yield from _run_lines(state, run, separator, numbered, width - _GUTTER)
        if hidden:
            yield [(f"{'':>{_GUTTER}}and {count(hidden, 'more token')}", "dim")]


def _run_lines(
    state: str, run: Iterable[TokenText], separator: str, numbered: bool, room: int
) -> Iterator[Line]:
    line: Line = []
    used = 0
    for token, times in without_runs(run):
        text = visible(token.text.replace("\n", "↵"))
        text = f"⟦{text}⟧" if token.is_special and separator else text
        text += f"={'+'.join(map(str, token.ids))}" if numbered else ""
        text += f"×{times:,}" * (times > 1)
        # Readable text is wrapped between words, where it has any.
        if line and used + cell_len(text) + 1 > room - (0 if separator or not text.startswith(" ") else 12):
            yield line
            line = []
        if not line:
            line, used = [(f"{token.start + 1:>6,} {state:<4}│ ", _STYLES[state] or "dim")], 0
        line += [(text, f"bold {_STYLES[state]}" if token.is_special else _STYLES[state]), (separator, "dim")]
        used += cell_len(text) + len(separator)
        if "\n" in token.text:
            yield line
            line = []
    if line:
        yield line


def _unencoded_lines(shown: Shown) -> Iterator[Line]:
    example = shown.row.example
    texts = [("raw", shown.row.raw.decode(errors="backslashreplace"))]
    if example and example.fields:
        texts = [(f"{field.role}: {format_path(field.path)}", field.text) for field in example.fields]
    for title, text in texts:
        yield []
        yield [(title, "magenta")]
        for line in text[:_SHOWN_CHARACTERS].split("\n"):
            yield Prose(["  ", line])
        if len(text) > _SHOWN_CHARACTERS:
            yield [(f"  and {count(len(text) - _SHOWN_CHARACTERS, 'more character')}", "dim")]
    if example and not shown.context.model:
        yield []
        yield [("Add --model to see the tokens.", "dim")]


def shown_json(shown: Shown) -> str:
    row, model = shown.row, shown.context.model
    sequences = titled_sequences(row.sequences) if row.tokens else ()
    document = {
        "version": VERSION,
        "path": storable(shown.path),
        "row": row.number,
        "line": row.line or None,
        "task": shown.context.task_name if row.example else None,
        "shape": shown.shape,
        "notes": {title.lower(): text for title, text in (row.example.notes() if row.example else ())},
        "max_length": shown.context.limit,
        "tokens_are_estimates": shown.context.is_estimate,
        "sequences": [_sequence_record(*each, model) for each in sequences] if model else [],
        "findings": list(map(finding_record, shown.findings)),
    }
    return without_log_commands(json.dumps(document), "\\u0023")


def _sequence_record(title: str, ids: Ids, loss: list[Span], model: Model) -> dict[str, Any]:
    tokens = [
        {
            "ids": each.ids,
            "text": each.text,
            "special": each.is_special,
            "loss": bool(token_state(each, loss, None)),
        }
        for each in token_texts(ids, model, 0, len(ids))
    ]
    return {"name": title.lower(), "input_ids": ids.tolist(), "tokens": tokens}
