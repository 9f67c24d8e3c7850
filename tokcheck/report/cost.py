"""The report of `tokcheck cost`."""

from collections.abc import Iterator

import msgspec

from tokcheck.commands.cost import Costs
from tokcheck.core.wording import dollars, listed
from tokcheck.dataset.workload import training_files
from tokcheck.report.layout import entry_lines, paragraph, table_lines
from tokcheck.report.lines import Line
from tokcheck.report.money import billed_tokens, duration, span
from tokcheck.report.records import as_json, overview_record
from tokcheck.report.summary import count_entries, length_entry
from tokcheck.targets.pricing.estimate import Estimate, rate

_HEADINGS = ("Option", "Training", "Time", "Price", "Epochs", "Tokens", "1,000 requests")


def cost_lines(costs: Costs, width: int) -> Iterator[Line]:
    yield from entry_lines((*count_entries(costs.outcome), length_entry(costs.outcome)), width)
    if len(trained := training_files(costs.outcome.files)) < len(costs.outcome.files):
        yield from entry_lines([("Priced", [listed(file.source.path for file in trained)])], width)
    yield []
    rows = list(map(_cells, costs.estimates))
    # A column that is empty says nothing, and one that is the same throughout goes above the table.
    is_alike = len(rows) > 1 and len({row[4:6] for row in rows}) == 1
    if is_alike:
        epochs = costs.estimates[0].epochs
        yield [f"For {epochs:g} epoch{'s' * (epochs != 1)}, which is {rows[0][5]} tokens:"]
    kept = [
        at for at in range(len(_HEADINGS)) if any(row[at] for row in rows) and not (is_alike and at in (4, 5))
    ]
    for spare in ("Price", "Epochs"):  # On a narrow terminal.
        if sum(2 + max(len(row[at]) for row in (_HEADINGS, *rows)) for at in kept) > width + 2:
            kept = [at for at in kept if _HEADINGS[at] != spare]
    yield from table_lines([[row[at] for at in kept] for row in (_HEADINGS, *rows)])
    if any(row[-1] for row in rows):
        yield from paragraph(f"{_HEADINGS[-1]}: using the tuned model, at these rows' lengths.", width, "dim")
    yield []
    yield [("Assumptions", "bold")]
    for labels, assumptions in _shared(costs.estimates).items():
        yield from paragraph(labels, width, "cyan", "  ") if len(rows) > 1 else ()
        for assumption in assumptions:
            yield from paragraph(assumption, width, lead="  - ")


def _cells(estimate: Estimate) -> tuple[str, ...]:
    price = "" if estimate.price_per_million is None else f"{rate(estimate.price_per_million)}/M"
    if estimate.price_per_hour_low is not None:
        price = f"{span(rate, estimate.price_per_hour_low, estimate.price_per_hour_high, '-')}/h".replace(
            "-$", "-"
        )

    def about(figure: str) -> str:
        return (
            f"about {figure}" if estimate.tokens_are_estimates and not figure.startswith("under") else figure
        )

    serving = estimate.inference_usd_per_thousand
    money = "unknown" if estimate.usd_low is None else span(dollars, estimate.usd_low, estimate.usd_high)
    return (
        estimate.label + " (won't fit)" * (estimate.fits_in_memory is False),
        money,
        "" if estimate.hours_low is None else span(duration, estimate.hours_low, estimate.hours_high),
        price,
        f"{estimate.epochs:g}",
        billed_tokens(estimate),
        "" if serving is None else about(dollars(serving)),
    )


def _shared(estimates: list[Estimate]) -> dict[str, list[str]]:
    """Each assumption once, under the options that make it."""
    holders: dict[str, list[str]] = {}
    for estimate in estimates:
        for assumption in estimate.assumptions:
            holders.setdefault(assumption, []).append(estimate.label)
    groups = {
        tuple(each.label for each in estimates if each.gpu): "Every GPU",
        tuple(each.label for each in estimates): "Every option",
    }
    by_labels: dict[str, list[str]] = {}
    for assumption, labels in holders.items():
        heading = (len(labels) > 1 and groups.get(tuple(labels))) or listed(labels, len(labels))
        by_labels.setdefault(heading, []).append(assumption)
    return by_labels


def cost_json(costs: Costs) -> str:
    size = costs.work.size
    document = overview_record(costs.outcome)
    document |= {"parameters": size and size.parameters, "estimates": msgspec.to_builtins(costs.estimates)}
    return as_json(document)
