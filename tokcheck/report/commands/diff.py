"""Report what `diff` found: as text, as Markdown for a pull request, or as JSON."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, groupby
from typing import Any

from tokcheck.commands.diff import Difference, Listed
from tokcheck.commands.outcome import Outcome
from tokcheck.core.finding import SEVERITIES
from tokcheck.core.wording import count, dollars, listed, storable
from tokcheck.report.formats.markdown import MOST_BYTES, fenced
from tokcheck.report.formats.text import findings_lines
from tokcheck.report.groups import hunk_lines, place_and_field, row_location
from tokcheck.report.layout import Entry, entry_lines
from tokcheck.report.lines import PIPED_WIDTH, Line, Prose, plain
from tokcheck.report.records import as_json, finding_record, model_record
from tokcheck.report.selection import fitted
from tokcheck.report.summary.changes import by_rule
from tokcheck.report.summary.verdict import skipped_texts
from tokcheck.report.visible import visible

_USUALLY_SHOWN = 5


def _shown(difference: Difference) -> int:
    most = difference.new.settings.max_findings
    return _USUALLY_SHOWN if most is None else most or 2**31


def diff_lines(difference: Difference, width: int) -> Iterator[Line]:
    yield from entry_lines(_entries(difference), width)
    yield []
    yield from _row_lines(difference, _shown(difference), width)
    yield from findings_lines(difference.new, width)
    yield Prose(diff_verdict(difference))


def diff_verdict(difference: Difference) -> Line:
    new, rows = difference.new, difference.rows
    found = ", ".join(count(new.total(each), f"new {each}") for each in SEVERITIES if new.total(each))
    counts = f"{rows.added:,} added, {rows.removed:,} removed, {rows.edited:,} edited"
    word = ("Failed", "bold red") if difference.failed else ("Passed", "bold green")
    return [word, f": {counts}; {found or 'no new findings'}."]


def _entries(difference: Difference) -> Iterator[Entry]:
    old, new, rows = difference.old, difference.new, difference.rows
    yield "Old", [f"{difference.old_name}: {_described(old) if old else 'not there'}"]
    yield "New", [f"{listed((file.source.path for file in new.files), 3)}: {_described(new)}"]
    others = f", of which {rows.other_columns:,} differ in columns that are not trained on" * bool(
        rows.other_columns
    )
    yield (
        "Rows",
        [
            f"{rows.added:,} added, {rows.removed:,} removed, {rows.edited:,} edited, "
            f"{rows.unchanged:,} unchanged{others}"
        ],
    )
    if rows.ids_changed or rows.loss_changed:
        yield (
            "Encoding",
            [
                f"of the unchanged rows, {rows.ids_changed:,} have different token ids and "
                f"{rows.loss_changed:,} differ only in the label mask"
            ],
        )
    before, after = _figures(old), _figures(new)

    def change(name: str, show: Callable[[Any], str] = "{:,}".format) -> str:
        one, other = before[name], after[name]
        if other is None or one in (None, other):
            return "" if other is None else show(other)
        return f"{show(one)} -> {show(other)}" + (f" ({(other - one) / one:+.1%})" if one else "")

    if after["tokens"] is not None:
        yield "Tokens", [change("tokens") + f"; supervised {change('supervised_tokens')}" * new.counts_loss]
    if new.lengths:
        names = {"p50": "median", "p99": "p99", "max": "max", "over_limit": "over the limit"}
        yield (
            "Length",
            ["; ".join(f"{title} {change(name).partition(' (')[0]}" for name, title in names.items())],
        )
    yield "Cost", [change("cost_usd", dollars)]
    yield (
        "Findings",
        [f"new: {by_rule(new.by_rule) or 'none'}", f"gone: {by_rule(difference.gone) or 'none'}"],
    )
    yield "Skipped", list(skipped_texts(new))


def _described(outcome: Outcome) -> str:
    models = (
        f"{each.model.name}{f' with {each.settings.chat_template}' * bool(each.settings.chat_template)}"
        for each in outcome.contexts
        if each.model
    )
    return ", ".join([count(outcome.rows, "row"), *dict.fromkeys(models)])


def _figures(outcome: Outcome | None) -> dict[str, Any]:
    tally, lengths = (outcome.as_read, outcome.lengths) if outcome else (None, None)
    return {
        "rows": outcome.rows if outcome else 0,
        "tokens": tally.tokens if tally else None,
        "supervised_tokens": outcome.supervised(tally) if outcome else None,
        **{name: getattr(lengths, name, None) for name in ("p50", "p90", "p99", "max", "over_limit")},
        "cost_usd": outcome.cost.usd if outcome and outcome.cost else None,
    }


def _row_lines(difference: Difference, most: int, width: int) -> Iterator[Line]:
    rows = difference.rows

    def section(title: str, total: int, lines: list[list[Line]]) -> Iterator[Line]:
        if total and most:
            yield [(title, "bold"), f" ({total:,})"]
            yield from (line for own in lines for line in own)
            if total > len(lines):
                yield [(f"  and {total - len(lines):,} more", "dim")]
            yield []

    def whole(sign: str, colour: str, row: Listed) -> list[Line]:
        place = row_location(*row.place)
        room = max(20, width - len(place) - 9)
        return [
            [(f"  {sign} ", colour), (place, "cyan"), f"  {row.text[:room]}{'...' * (len(row.text) > room)}"]
        ]

    edits = []
    for old, new, hunks in rows.edited_rows[:most]:
        was = f"  (was {row_location(*old)})" * (old[1:] != new[1:])
        lines: list[Line] = []
        for name, own in groupby(hunks, lambda hunk: hunk.field):
            lines.append(["  ", *place_and_field(row_location(*new), name), (was, "dim")])
            lines += chain.from_iterable(map(hunk_lines, own))
        edits.append(lines)
    encodings: list[list[Line]] = [
        [
            ["  ", (row_location(*place), "cyan"), f"  different {change.kind} from token {change.token:,}"],
            [("  - ", "red"), change.old],
            [("  + ", "green"), change.new],
        ]
        for place, change in rows.retokenized_rows[:most]
    ]
    yield from section("Added", rows.added, [whole("+", "green", each) for each in rows.added_rows[:most]])
    yield from section(
        "Removed", rows.removed, [whole("-", "red", each) for each in rows.removed_rows[:most]]
    )
    yield from section("Edited", rows.edited, edits)
    yield from section(
        "Encoded differently, with loss in [brackets]", rows.ids_changed + rows.loss_changed, encodings
    )


def _markdown(difference: Difference) -> str:
    def page(most: int) -> str:
        lines = [f"## tokcheck diff: {'failed' if difference.failed else 'passed'}", ""]
        lines += fenced([diff_verdict(difference), [], *entry_lines(_entries(difference), PIPED_WIDTH)])
        # GitHub colours a line by its first character.
        rows = [
            re.sub(r"\A  ([-+] )", r"\1", plain(line)) for line in _row_lines(difference, most, PIPED_WIDTH)
        ]
        lines += ["### Rows", "", *fenced([[row] for row in rows[:-1]], "diff")] if rows else []
        findings = list(findings_lines(difference.new, PIPED_WIDTH))[: 20 * most]
        return "\n".join(lines + (["### New findings", "", *fenced(findings[:-1])] if findings else []))

    return fitted(page, min(_shown(difference), 1000), MOST_BYTES)


def diff_record(difference: Difference) -> dict[str, Any]:
    old, new, rows = difference.old, difference.new, difference.rows

    def version(outcome: Outcome | None) -> dict[str, Any]:
        paths = [storable(file.source.path) for file in outcome.files] if outcome else []
        return {
            "paths": paths,
            "model": outcome and model_record(outcome.files[0].context),
            **_figures(outcome),
        }

    def text(pieces: list[str]) -> str | None:
        return visible("".join(pieces)) if pieces else None

    counts = ("added", "removed", "edited", "unchanged", "other_columns", "ids_changed", "loss_changed")
    summary = {name: getattr(rows, name) for name in counts}
    summary |= {f"new_{each}s": new.total(each) for each in SEVERITIES}
    summary |= {"new_by_rule": new.by_rule, "gone_by_rule": dict(sorted(difference.gone.items()))}
    return {
        "version": 1,
        "old": version(old),
        "new": version(new),
        "summary": summary | {"passed": not difference.failed},
        "added": [each.place._asdict() | {"text": visible(each.text)} for each in rows.added_rows],
        "removed": [each.place._asdict() | {"text": visible(each.text)} for each in rows.removed_rows],
        "edited": [
            {
                "old": one._asdict(),
                "new": other._asdict(),
                "edits": [
                    {"field": each.field, "before": text(each.before), "after": text(each.after)}
                    for each in hunks
                ],
            }
            for one, other, hunks in rows.edited_rows
        ],
        "encoded_otherwise": [place._asdict() | change._asdict() for place, change in rows.retokenized_rows],
        "findings": list(map(finding_record, new.findings)),
        "skipped": new.skipped,
    }


def render_diff(difference: Difference, format: str) -> str:
    if format == "json":
        return as_json(diff_record(difference)) + "\n"
    if format == "markdown":
        return _markdown(difference) + "\n"
    return "".join(f"{plain(line)}\n" for line in diff_lines(difference, PIPED_WIDTH))
