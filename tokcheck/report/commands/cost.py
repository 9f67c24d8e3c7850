"""Present the result of `tokcheck cost` as text or JSON."""

from collections.abc import Iterator

from tokcheck.commands.cost import Costs
from tokcheck.core.wording import dollars, listed
from tokcheck.dataset.workload import training_files
from tokcheck.report.layout import entry_lines, grouped, paragraph, table_lines
from tokcheck.report.lines import Line
from tokcheck.report.records import as_json, overview_record
from tokcheck.report.summary.money import billed_tokens, duration, epoch_count, span
from tokcheck.report.summary.overview import count_entries, length_entry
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
        yield [f"For {epoch_count(costs.estimates[0])}, which is {rows[0][5]} tokens:"]
    above = ("Epochs", "Tokens") if is_alike else ()
    kept = [at for at, name in enumerate(_HEADINGS) if any(row[at] for row in rows) and name not in above]
    for spare in ("Price", "Epochs"):  # On a narrow terminal.
        if sum(2 + max(len(row[at]) for row in (_HEADINGS, *rows)) for at in kept) > width + 2:
            kept = [at for at in kept if _HEADINGS[at] != spare]
    yield from table_lines([[row[at] for at in kept] for row in (_HEADINGS, *rows)])
    if any(row[-1] for row in rows):
        yield from paragraph(
            f"{_HEADINGS[-1]}: the cost of using the tuned model, for requests as long as these rows.",
            width,
            "dim",
        )
    yield []
    yield [("Assumptions", "bold")]
    for labels, assumptions in _shared(costs.estimates).items():
        yield from paragraph(labels, width, "cyan", "  ") if len(rows) > 1 else ()
        for assumption in assumptions:
            yield from paragraph(assumption, width, lead="  - ")


def _cells(estimate: Estimate) -> tuple[str, ...]:
    price = "" if estimate.price_per_million is None else f"{rate(estimate.price_per_million)}/M"
    if hourly := span(rate, estimate.price_per_hour_low, estimate.price_per_hour_high, "-"):
        price = f"{hourly}/h".replace("-$", "-")
    serving = span(dollars, estimate.inference_usd_per_thousand, None)
    return (
        estimate.label + " (won't fit)" * (estimate.fits_in_memory is False),
        span(dollars, estimate.usd_low, estimate.usd_high) or "unknown",
        span(duration, estimate.hours_low, estimate.hours_high),
        price,
        f"{estimate.epochs:g}",
        billed_tokens(estimate),
        f"about {serving}" if estimate.tokens_are_estimates and serving.startswith("$") else serving,
    )


def _shared(estimates: list[Estimate]) -> dict[str, list[str]]:
    """Give each assumption once, under the options that make it."""
    holders = grouped((assumption, each.label) for each in estimates for assumption in each.assumptions)
    groups = {
        tuple(each.label for each in estimates if each.gpu): "Every GPU",
        tuple(each.label for each in estimates): "Every option",
    }
    return grouped(
        ((len(labels) > 1 and groups.get(tuple(labels))) or ", ".join(labels), assumption)
        for assumption, labels in holders.items()
    )


def cost_json(costs: Costs) -> str:
    size = costs.work.size
    estimates = {"parameters": size and size.parameters, "estimates": costs.estimates}
    return as_json(overview_record(costs.outcome) | estimates)
