"""Build the page's tables of held-out data, sources and classes."""

from collections.abc import Iterator
from dataclasses import dataclass

from tokcheck.analysis.classes import Classes
from tokcheck.analysis.secrets import secrets_masked
from tokcheck.collectors.counts import tally_counts
from tokcheck.commands.outcome import Outcome
from tokcheck.io.manifest import Mixed

_MOST_ROWS = 100


@dataclass(frozen=True)
class TableRow:
    name: str
    # None stands for a figure that is not known.
    figures: list[int | None]
    # From 0 to 1. It is drawn as a bar.
    share: float | None


@dataclass(frozen=True)
class Table:
    id: str
    title: str
    # Those of the name, of each figure, and of the share.
    headings: list[str]
    rows: list[TableRow]

    @property
    def shown(self) -> list[TableRow]:
        return self.rows[:_MOST_ROWS]


def tables(outcome: Outcome) -> Iterator[Table]:
    if outcome.benchmarks:
        yield _held_out(outcome)
    if outcome.written and outcome.written.mix:
        yield _mix(outcome.written.mix)
    elif len(outcome.files) > 1:
        yield _sources(outcome)
    if outcome.classes:
        yield _classes(outcome.classes, is_tagging=any(task.name == "tagging" for task in outcome.tasks))


def _held_out(outcome: Outcome) -> Table:
    rows = [
        TableRow(
            each.path,
            [each.rows, each.training_rows, each.rows_found],
            None if each.rows_found is None else each.rows_found / max(each.rows, 1),
        )
        for each in sorted(outcome.benchmarks, key=lambda each: -(each.rows_found or 0))
    ]
    headings = ["Held-out file", "Rows", "Training rows that leak it", "Rows leaked", "Share leaked"]
    return Table("held-out", "Contamination", headings, rows)


def _mix(mix: Mixed) -> Table:
    rows = [
        TableRow(
            each.path,
            [each.available, each.rows, each.repeats, each.tokens, each.supervised_tokens],
            each.share,
        )
        for each in mix.sources
    ]
    headings = ["Source", "Rows available", "Rows taken", "Repeats", "Tokens", "Supervised"]
    return Table("mix", "Mix" if len(rows) > 1 else "Sample", [*headings, _share_heading(mix.by)], rows)


def _sources(outcome: Outcome) -> Table:
    """Give each file's part of what would be trained on, in the unit that says most about it."""
    units = ["rows", *["tokens"] * bool(outcome.as_read), *["supervised"] * outcome.counts_loss]
    figures = [[len(file.rows), *tally_counts(file.rows)[1:]][: len(units)] for file in outcome.files]
    total = sum(each[-1] for each in figures)
    rows = [
        TableRow(file.source.path, [*own], own[-1] / total if total else None)
        for file, own in zip(outcome.files, figures, strict=True)
    ]
    headings = ["File", "Rows read", *map(str.capitalize, units[1:]), _share_heading(units[-1])]
    return Table("sources", "Sources", headings, rows)


def _share_heading(unit: str) -> str:
    return "Share of supervised tokens" if unit == "supervised" else f"Share of {unit}"


def _classes(classes: Classes, is_tagging: bool) -> Table:
    total = max(sum(classes.counts), 1)
    rows = [
        TableRow(secrets_masked(name), [number, times], times / total)
        for number, (name, times) in enumerate(zip(classes.names, classes.counts, strict=True))
    ]
    rows.sort(key=lambda row: -(row.share or 0))
    title, name, unit = ("Tags", "Tag", "Words") if is_tagging else ("Classes", "Class", "Rows")
    return Table("classes", title, [name, "Id", unit, "Share"], rows)
