"""What the commands that run the pass have in common."""

import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import typer

from tokcheck.core.config import Configuration, Known
from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings import Settings
from tokcheck.pipeline.head_start import get_a_head_start
from tokcheck.report.formats import FORMATS, PLAIN_FORMATS, render

if TYPE_CHECKING:
    from tokcheck.pipeline.outcome import Outcome
    from tokcheck.report.lines import Line

Result = TypeVar("Result")


def configuration_of(flags: dict[str, Any], is_a_report_of_findings: bool = False) -> Configuration:
    """Other reports are text or JSON. A config's format is for findings, and leaves them as text."""
    if not is_a_report_of_findings and flags["format"] not in (None, *PLAIN_FORMATS):
        raise TokcheckError(f"--format cannot be {flags['format']!r}: choose from text, json.")
    settings = {name: value for name, value in flags.items() if name != "config"}
    return Configuration(settings, KNOWN, flags["config"])


def located(
    paths: list[str] | None, flags: dict[str, Any], is_a_report_of_findings: bool = False
) -> tuple[list[str], Configuration]:
    configuration = configuration_of(flags, is_a_report_of_findings)
    return configuration.paths_or(paths), configuration


def configure(
    paths: list[str] | None, flags: dict[str, Any], is_a_report_of_findings: bool = False
) -> tuple[list[str], Configuration]:
    """Call this before importing the pipeline, so that the model loads meanwhile."""
    paths, configuration = located(paths, flags, is_a_report_of_findings)
    get_a_head_start(paths, configuration)
    return paths, configuration


def _check_rule_name(name: str, packs: tuple[str, ...]) -> None:
    from tokcheck.checks.catalogue import check_name

    check_name(name, packs)


KNOWN = Known(_check_rule_name, FORMATS)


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


def report_and_exit(outcome: "Outcome", output: Path | None = None) -> NoReturn:
    from tokcheck.report.formats.text import text_lines
    from tokcheck.report.lines import print_lines, report_width

    format = outcome.settings.format
    if output:
        _save(outcome, render(outcome, format), output)
    else:
        with suppress(BrokenPipeError):
            if format == "text":
                print_lines(text_lines(outcome, report_width()))
            else:
                # These formats say that they are UTF-8, whatever the terminal's encoding is.
                sys.stdout.buffer.write(render(outcome, format).encode())
    if outcome.absent:
        raise TokcheckError(f"{'. '.join(outcome.absent)}.")
    raise typer.Exit(int(outcome.failed))


def _save(outcome: "Outcome", report: str, output: Path) -> None:
    from tokcheck.report.lines import plain
    from tokcheck.report.summary import verdict
    from tokcheck.write.single import refuse_input, write_file

    inputs = [file for each in outcome.files + outcome.held_out for file in each.source.files]
    inputs += filter(None, (outcome.settings.baseline, outcome.training.file if outcome.training else None))
    refuse_input("--output", output, inputs)
    write_file(output, lambda file: file.write(report.encode()))
    print(plain([*verdict(outcome), f" The report is in {output}."]), file=sys.stderr)
