"""Put the figures of a cost estimate in words."""

from collections.abc import Callable, Iterator

from tokcheck.commands.outcome import Outcome
from tokcheck.core.wording import count, dollars
from tokcheck.dataset.workload import training_files
from tokcheck.targets.pricing.estimate import GIVE_A_PRICE, Estimate, rate


def span(spell: Callable[[float], str], low: float | None, high: float | None, between: str = " to ") -> str:
    """Word a range, or one figure where both ends read the same. An unknown range is empty."""
    if low is None:
        return ""
    ends = list(dict.fromkeys(spell(each) for each in (low, high) if each is not None))
    if ends[-1].startswith("under"):
        return ends[-1]
    return f"up to {ends[-1]}" if ends[0].startswith("under") else between.join(ends)


def duration(hours: float) -> str:
    if hours >= 1.5:
        return f"{hours:,.0f} h" if hours >= 10 else f"{hours:.1f} h"
    return f"{hours * 60:.0f} min" if hours >= 1 / 60 else "under 1 min"


def billed_tokens(cost: Estimate) -> str:
    return span("{:,}".format, cost.billed_tokens_low, cost.billed_tokens_high)


def epoch_count(cost: Estimate) -> str:
    return f"{cost.epochs:g} epoch{'s' * (cost.epochs != 1)}"


def cost_entry(cost: Estimate, outcome: Outcome) -> Iterator[str]:
    files, lengths, written = outcome.files, outcome.lengths, outcome.written
    is_divided = len(written.splits) > 1 if written else len(training_files(files)) < len(files)
    notes = ", after cuts" * bool(lengths and lengths.over_limit) + ", of the training split" * is_divided
    tokens = (
        f"{billed_tokens(cost)} tokens" if cost.tokens_are_estimates else count(cost.billed_tokens, "token")
    )
    money = span(dollars, cost.usd_low, cost.usd_high) or "unknown"
    time = "" if cost.hours_low is None else f" and {span(duration, cost.hours_low, cost.hours_high)}"
    price = "" if cost.price_per_million is None else f" at {rate(cost.price_per_million)} per million"
    yield f"{money}{time} for {tokens} ({epoch_count(cost)}{notes}){price}"
    if cost.assumption:
        lacks_price = not cost.gpu and (cost.usd is None or not outcome.contexts[0].target.service)
        yield "assumed: " * (cost.usd is not None) + cost.assumption + f"; {GIVE_A_PRICE}" * lacks_price
