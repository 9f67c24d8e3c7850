"""What the commands that run the pass have in common."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import typer

from tokcheck.core.config import Configuration
from tokcheck.core.errors import TokcheckError
from tokcheck.core.finding import Safety
from tokcheck.core.settings import Settings
from tokcheck.pipeline.head_start import get_a_head_start

if TYPE_CHECKING:
    from tokcheck.pipeline.outcome import Outcome
    from tokcheck.report.lines import Line

Result = TypeVar("Result")


def configuration_of(flags: dict[str, Any]) -> Configuration:
    settings = {name: value for name, value in flags.items() if name != "config"}
    return Configuration(settings, check_rule_name, flags["config"])


def fixes_for(unsafe: bool) -> frozenset[Safety]:
    return frozenset(("safe", "unsafe") if unsafe else ("safe",))


def configure(paths: list[str], flags: dict[str, Any]) -> Configuration:
    """Call this before importing the pipeline, so that the model loads meanwhile."""
    configuration = configuration_of(flags)
    get_a_head_start(paths, configuration)
    return configuration


def check_rule_name(name: str, packs: tuple[str, ...]) -> None:
    from tokcheck.checks.catalogue import check_name

    check_name(name, packs)


def print_report(
    result: Result,
    settings: Settings,
    as_lines: Callable[[Result, int], Iterable["Line"]],
    as_json: Callable[[Result], str],
) -> None:
    from tokcheck.report.lines import print_lines, report_width

    # A reader such as `head` that has seen enough is no failure, and does not change the verdict.
    with suppress(BrokenPipeError):
        if settings.format == "json":
            print(as_json(result))
        else:
            print_lines(as_lines(result, report_width()))


def report_and_exit(outcome: "Outcome") -> NoReturn:
    from tokcheck.report.json import render_json
    from tokcheck.report.text import text_lines

    print_report(outcome, outcome.settings, text_lines, render_json)
    if outcome.absent:
        raise TokcheckError(f"{'. '.join(outcome.absent)}.")
    raise typer.Exit(int(outcome.failed))
