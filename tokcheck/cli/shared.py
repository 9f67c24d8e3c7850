"""What the commands that run the pass have in common."""

from typing import Any, NoReturn

import typer

from tokcheck.checks.catalogue import check_name
from tokcheck.core.config import Configuration
from tokcheck.core.settings import Settings
from tokcheck.pipeline.outcome import Outcome
from tokcheck.report.json import render_json
from tokcheck.report.lines import print_lines, report_width
from tokcheck.report.text import text_lines


def configuration_from(arguments: dict[str, Any]) -> Configuration:
    flags = {name: value for name, value in arguments.items() if name in Settings.__struct_fields__}
    return Configuration(flags, check_name, arguments["config"])


def report_and_exit(outcome: Outcome) -> NoReturn:
    if outcome.settings.format == "json":
        print(render_json(outcome))
    else:
        print_lines(text_lines(outcome, report_width()))
    raise typer.Exit(int(outcome.failed))
