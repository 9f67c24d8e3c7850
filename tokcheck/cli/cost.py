"""tokcheck cost"""

from typing import Any

from tokcheck.cli.options import COST, INFERENCE, INPUT, MODEL, WORK, Paths, with_flags


@with_flags(MODEL, COST, INFERENCE, INPUT, WORK)
def cost(paths: Paths = None, **flags: Any) -> None:
    """Estimate the bill at hosted services, and the hours and money on your own GPUs.

    \b
    Examples:
      tokcheck cost data.jsonl -m HuggingFaceTB/SmolLM2-135M-Instruct --epochs 3
      tokcheck cost data.jsonl -m gpt-4.1-mini --target openai
    """
    from tokcheck.cli.shared import configure, print_report

    paths, configuration = configure(paths, flags)
    from tokcheck.pipeline import counting
    from tokcheck.report.cost import cost_json, cost_lines
    from tokcheck.report.progress import TerminalObserver

    with TerminalObserver() as observer:
        costs = counting.cost(paths, configuration, observer)
    print_report(costs, costs.outcome.settings, cost_lines, cost_json)
