"""tokcheck cost"""

from typing import Any

from tokcheck.cli.options import (
    LOCAL_WORK,
    Paths,
    with_flags,
)


@with_flags("Model", "Input", "Cost", *LOCAL_WORK, without=("budget",))
def cost(paths: Paths = None, **flags: Any) -> None:
    """Estimate the bill at hosted services, or on your own GPUs.

    \b
    Examples:
      tokcheck cost data.jsonl -m HuggingFaceTB/SmolLM2-135M-Instruct --epochs 3
      tokcheck cost data.jsonl -m gpt-4.1-mini --target openai
    """
    from tokcheck.cli.shared import configure, print_report

    paths, configuration = configure(paths, flags)
    from tokcheck.commands import cost as run
    from tokcheck.report.cost import cost_json, cost_lines
    from tokcheck.report.progress import TerminalObserver

    with TerminalObserver() as observer:
        costs = run.cost(paths, configuration, observer)
    print_report(costs, costs.outcome.settings, cost_lines, cost_json)
