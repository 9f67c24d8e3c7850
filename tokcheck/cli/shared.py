"""What the commands that run the pass have in common."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import typer

from tokcheck.cli.streams import printing
from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings.config import Configuration, Known
from tokcheck.core.settings.declared import RunSettings
from tokcheck.engine.preload import preload_model
from tokcheck.report.formats import FORMATS, PLAIN_FORMATS, render

if TYPE_CHECKING:
    from tokcheck.commands.outcome import Outcome
    from tokcheck.io.writers.single import FileKind
    from tokcheck.report.lines import Line

Result = TypeVar("Result")


def configured(flags: dict[str, Any], is_a_report_of_findings: bool = False) -> Configuration:
    """Other reports are text or JSON. A config's format is for findings, and leaves them as text."""
    if not is_a_report_of_findings and flags["format"] not in (None, *PLAIN_FORMATS):
        raise TokcheckError(f"--format cannot be {flags['format']!r}: choose from text, json.")
    settings = {name: value for name, value in flags.items() if name != "config"}
    return Configuration(settings, KNOWN, flags["config"])


def located(
    paths: list[str] | None, flags: dict[str, Any], is_a_report_of_findings: bool = False
) -> tuple[list[str], Configuration]:
    configuration = configured(flags, is_a_report_of_findings)
    return configuration.paths_or(paths), configuration


def configure(
    paths: list[str] | None, flags: dict[str, Any], is_a_report_of_findings: bool = False
) -> tuple[list[str], Configuration]:
    """Call this before importing the pipeline, so that the model loads meanwhile."""
    paths, configuration = located(paths, flags, is_a_report_of_findings)
    preload_model(paths, configuration)
    return paths, configuration


def _check_rule_name(name: str, packs: tuple[str, ...]) -> None:
    from tokcheck.engine.rules import check_name

    check_name(name, packs)


KNOWN = Known(_check_rule_name, FORMATS)


def print_report(
    result: Result,
    settings: RunSettings,
    as_lines: Callable[[Result, int], Iterable["Line"]],
    as_json: Callable[[Result], str],
) -> None:
    from tokcheck.report.lines import print_lines, report_width

    with printing():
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
        with printing():
            if format == "text":
                print_lines(text_lines(outcome, report_width()))
            else:
                # These formats say that they are UTF-8, whatever the terminal's encoding is.
                sys.stdout.buffer.write(render(outcome, format).encode())
    if outcome.absent:
        raise TokcheckError(f"{'. '.join(outcome.absent)}.")
    raise typer.Exit(int(outcome.failed))


def report_kind() -> "FileKind":
    """Say which files --output may replace."""
    from tokcheck.io.own_files import is_report
    from tokcheck.io.writers.single import FileKind

    def is_earlier_report(file: Path) -> bool:
        # GitLab's format is a bare list, which has nothing to be known by when there is no finding.
        return is_report(file) or (file.stat().st_size < 5 and file.read_bytes().strip() == b"[]")

    refusal = "--output would replace {}, which is not an earlier report: choose another name."
    return FileKind(is_earlier_report, refusal)


def _save(outcome: "Outcome", report: str, output: Path) -> None:
    from tokcheck.io.writers.single import write_file
    from tokcheck.report.lines import plain
    from tokcheck.report.summary import verdict

    if any(output.exists() and output.samefile(each.file) for each in outcome.stamps if each.mode):
        raise TokcheckError(f"--output would replace the input {output}: choose another name.")
    write_file(output, report_kind(), lambda file: file.write(report.encode()), outcome.stamps)
    print(plain([*verdict(outcome), f" The report is in {output}."]), file=sys.stderr)
