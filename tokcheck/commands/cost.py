"""`cost` measures each row as `stats` does, and prices the job in every way that is known."""

from collections.abc import Sequence
from dataclasses import dataclass

from tokcheck.commands.outcome import Outcome
from tokcheck.commands.stats import measure_rows
from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings.config import Configuration
from tokcheck.dataset.workload import build_workload
from tokcheck.engine.observer import Observer
from tokcheck.targets.pricing.estimate import Estimate, Workload
from tokcheck.targets.pricing.options import all_estimates


@dataclass(frozen=True)
class Costs:
    outcome: Outcome
    work: Workload
    estimates: list[Estimate]


def cost(paths: Sequence[str], configuration: Configuration, observer: Observer) -> Costs:
    outcome = measure_rows(paths, configuration, observer, unrolls=True)
    if len({each.model for each in outcome.contexts}) > 1:
        raise TokcheckError(
            "The files are configured for different models: price them separately, or give --model."
        )
    context, work = outcome.contexts[0], build_workload(outcome.files, is_exact=True)
    assert work is not None
    return Costs(outcome, work, all_estimates(context.target, work, context.settings))
