"""tokcheck stats"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from tokcheck.cli.options import (
    Paths,
    with_flags,
)


@with_flags("Model", "Input", "batch_size", "Work")
def stats(
    *,
    paths: Paths = None,
    per_row: Annotated[
        Path | None, Option(metavar="FILE", help="Write each row's counts as .csv or .parquet.")
    ] = None,
    **flags: Any,
) -> None:
    """Count tokens and lengths, and say which max_length to use.

    \b
    Example:
      tokcheck stats data.jsonl -m HuggingFaceTB/SmolLM2-135M-Instruct --batch-size 16
    """
    from tokcheck.cli.shared import configure, print_report

    paths, configuration = configure(paths, flags)
    from tokcheck.commands import stats as counting
    from tokcheck.report.progress import TerminalObserver
    from tokcheck.report.stats import stats_json, stats_lines

    with TerminalObserver() as observer:
        statistics = counting.stats(paths, configuration, observer, per_row)
    print_report(statistics, statistics.outcome.settings, stats_lines, stats_json)
