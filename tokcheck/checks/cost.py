"""The cost/* rules check what the job would cost."""

from collections.abc import Iterator

from tokcheck.checks.support.facts import JobFacts
from tokcheck.checks.support.samples import CHAT_MODEL, GOOD_CHAT, rows
from tokcheck.checks.support.stages import jobs
from tokcheck.core.rule import Violation
from tokcheck.core.wording import dollars
from tokcheck.targets.pricing.estimate import rate

_DEAR = f"{CHAT_MODEL} --price-per-million 100000"


@jobs.rule(
    "cost/over-budget",
    "error",
    hint="Lower --epochs, train on fewer rows, or raise --budget. `tokcheck cost` compares the options.",
    failing=rows(GOOD_CHAT, flags=f"{_DEAR} --budget 3.79"),
    passing=rows(GOOD_CHAT, flags=f"{_DEAR} --budget 3.80"),
    applies="with a budget",
    essential=True,
)
def over_budget(job: JobFacts) -> Iterator[Violation]:
    """The estimated cost is above --budget.

    If the estimate is a range, its upper end is compared with the budget. The rule also fails when no price
    is known, because the budget cannot then be checked. `prepare` estimates the cost of the training rows
    that it would write.
    """
    budget, estimate = job.context.settings.run.budget, job.estimate
    if budget is None or estimate is None:
        return  # With no row to count there are other errors.
    if estimate.usd is None:
        flag = "--price-per-hour" if estimate.gpu else "--price-per-million"
        message = f"The budget cannot be checked, since no price is known for {estimate.label}"
        yield Violation(message, hint=f"Give your price with {flag}.")
    elif estimate.usd > budget:
        amount = "up to " * (estimate.usd_low != estimate.usd) + dollars(estimate.usd, beside=budget)
        assumed = f" (assumed: {estimate.assumption})" if estimate.assumption else ""
        yield Violation(f"The estimate of {amount} is over the budget of {rate(budget)}{assumed}")
