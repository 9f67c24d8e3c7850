"""Declare the commands that only describe something: view, show, stats, cost and rules."""

import os
import re
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Any

from tokcheck.cli.command import command
from tokcheck.cli.completion import complete_file, complete_rule
from tokcheck.cli.options import (
    CONFIG,
    FROM_CONFIG,
    INFERENCE,
    LOCAL_WORK,
    PATHS,
    Argument,
    check_plain_format,
    option,
    setting_flags,
    switch,
)
from tokcheck.cli.shared import configured, execute, preloading, print_report, with_job
from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings.declared import RunSettings
from tokcheck.report.progress import TerminalObserver


@command(
    PATHS,
    FROM_CONFIG,
    *setting_flags(
        *("Model", "Input", "Rules", "Report", "terms", "unroll", "Cost", *LOCAL_WORK),
        without=("format", "quiet", *INFERENCE),
    ),
)
@preloading
def view(from_config: Path | None, **flags: Any) -> None:
    """Browse the rows in the terminal, as the model sees them.

    It shows each row's tokens, loss and findings, and can search, filter and sort. It changes no data.

    \b
    Example:
      tokcheck view data.jsonl -m HuggingFaceTB/SmolLM2-135M-Instruct
    """
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        place = shlex.quote(f"{next(filter(os.path.isfile, flags['paths']), 'FILE')}:1")
        raise TokcheckError(
            "`view` needs a terminal for its input and output. "
            f"To print one row, run `tokcheck show {place}`. For all findings, run `tokcheck lint`."
        )
    from tokcheck.commands.view.session import viewing
    from tokcheck.viewer.summary import summarize

    paths, configuration, inputs = with_job(flags, from_config)
    with (
        TerminalObserver() as observer,
        viewing(paths, configuration, observer, summarize, inputs) as session,
    ):
        from tokcheck.viewer.app import browse  # Textual loads while the first rows are checked.

        browse(session)


@command(
    Argument(
        ["place"],
        metavar="PATH:ROW",
        help="A file and a row number, from 1. A number alone uses the config's file.",
        shell_complete=complete_file,
    ),
    switch("--ids", "Show each token's id."),
    switch("--line", "Treat the number as a line number, as `lint` prints it."),
    FROM_CONFIG,
    *setting_flags("Model", "Input", "Rules"),
)
def show(place: str, ids: bool, line: bool, from_config: Path | None, **flags: Any) -> None:
    """Print one row as the model sees it.

    It shows the tokens, the loss, where the limit cuts, and the row's findings.

    \b
    Example:
      tokcheck show data.jsonl:23 -m HuggingFaceTB/SmolLM2-135M-Instruct
    """
    from tokcheck.commands.show import show
    from tokcheck.report.commands.show import shown_json, shown_lines

    parsed = re.fullmatch(r"(?s)(?:(.+):)?0*([1-9]\d{0,17})", place)
    if not parsed:
        path = "data.jsonl" if place.isdigit() else place.removesuffix(":0")
        raise TokcheckError(f"Name a row after the path, counting from 1, as in {path}:1.")
    paths, configuration, inputs = with_job(flags | {"paths": [parsed[1]] if parsed[1] else []}, from_config)
    with TerminalObserver() as observer:
        shown = show(paths, int(parsed[2]), line, configuration, observer, inputs)
    print_report(shown, shown.context.settings.run, partial(shown_lines, with_ids=ids), shown_json)


@command(
    PATHS,
    option("--per-row", "FILE", "Write each row's counts as .csv or .parquet.", type=Path),
    *setting_flags("Model", "Input", "batch_size", "Work"),
)
@preloading
def stats(per_row: Path | None, **flags: Any) -> None:
    """Count tokens and lengths, and say which max_length to use.

    \b
    Example:
      tokcheck stats data.jsonl -m HuggingFaceTB/SmolLM2-135M-Instruct --batch-size 16
    """
    from tokcheck.commands.stats import stats
    from tokcheck.report.commands.stats import stats_json, stats_lines

    statistics = execute(stats, flags, per_row)
    print_report(statistics, statistics.outcome.settings, stats_lines, stats_json)


@command(PATHS, *setting_flags("Model", "Input", "unroll", "Cost", *LOCAL_WORK, without=("budget",)))
@preloading
def cost(**flags: Any) -> None:
    """Estimate the bill at hosted services, or on your own GPUs.

    \b
    Examples:
      tokcheck cost data.jsonl -m HuggingFaceTB/SmolLM2-135M-Instruct --epochs 3
      tokcheck cost data.jsonl -m gpt-4.1-mini --target openai
    """
    from tokcheck.commands.cost import cost
    from tokcheck.report.commands.cost import cost_json, cost_lines

    costs = execute(cost, flags)
    print_report(costs, costs.outcome.settings, cost_lines, cost_json)


@command(
    Argument(
        ["name"], required=False, metavar="[ID]", help="A rule id, or a family.", shell_complete=complete_rule
    ),
    option("--format", "text|json", "", default="text", callback=check_plain_format),
    CONFIG,
)
def rules(name: str | None, format: str, **flags: Any) -> None:
    """List the rules, or explain one.

    \b
    Example:
      tokcheck rules length/answer-cut
    """
    from tokcheck.engine.rules import check_name, rules_with
    from tokcheck.report.commands.rules import rule_page, rule_table, rules_json

    packs = configured(flags).settings_for(Path("data")).packs
    if name is not None:
        check_name(name, packs)
    known = rules_with(packs)
    chosen = [rule for rule in known.values() if name in (None, rule.id, rule.family)]
    if not chosen:
        raise TokcheckError(f"{name} names something that cannot be checked, and has no rule to explain.")
    as_lines = (lambda rules, width: rule_page(rules[0], width)) if name in known else rule_table
    print_report(chosen, RunSettings(format=format), as_lines, rules_json)
