"""Deliver the report of `lint`, `fix` or `prepare` to standard output or to a file."""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tokcheck.cli.streams import printing
from tokcheck.commands.outcome import Outcome
from tokcheck.core.errors import TokcheckError
from tokcheck.io.own_files import is_report
from tokcheck.io.stamps import Stamp
from tokcheck.io.writers.single import FileKind, check_replaceable, write_file
from tokcheck.report.formats import render
from tokcheck.report.formats.text import passing_line, text_lines
from tokcheck.report.lines import Line, plain, print_lines, report_width
from tokcheck.report.summary.verdict import require_inputs, verdict

if TYPE_CHECKING:
    from tokcheck.commands.diff import Difference

_REPORT = FileKind(
    # GitLab's format is a bare list, which has nothing to be known by when there is no finding.
    lambda file: is_report(file) or (file.stat().st_size < 5 and file.read_bytes().strip() == b"[]"),
    "--output would replace {}, which is not an earlier report: choose another name.",
)


def check_output(output: Path, baseline: str | None) -> None:
    """Refuse an --output that must not be written, before any work is done."""
    if baseline and output.resolve() == Path(baseline).resolve():
        raise TokcheckError(f"--output and --write-baseline both name {output}: give each its own file.")
    if output.is_dir():
        raise TokcheckError(f"{output} is a folder: give --output the name of a file.")
    check_replaceable(output, _REPORT)


def deliver(outcome: Outcome, output: Path | None = None) -> int:
    """Print or save the report, and give the exit status."""
    settings, format = outcome.settings, outcome.settings.format
    asks_for_more = settings.statistics or (outcome.fixed and outcome.fixed.is_diff)
    is_quiet = settings.quiet and not outcome.failed and not asks_for_more

    def as_lines(width: int) -> Iterable[Line]:
        return [passing_line(outcome)] if is_quiet else text_lines(outcome, width)

    lines = as_lines if format == "text" else None
    _send(partial(render, outcome, format), lines, verdict(outcome), outcome.stamps, output)
    require_inputs(outcome)
    return int(outcome.failed)


def deliver_difference(difference: "Difference", output: Path | None) -> int:
    """Print or save the report of `diff`. A config's format for findings leaves it as text."""
    from tokcheck.report.commands.diff import diff_lines, diff_verdict, render_diff

    format = difference.new.settings.format
    lines = None if format in ("json", "markdown") else partial(diff_lines, difference)
    stamps = difference.new.stamps + (
        [] if difference.is_from_git or not difference.old else difference.old.stamps
    )
    _send(partial(render_diff, difference, format), lines, diff_verdict(difference), stamps, output)
    return int(difference.failed)


def _send(
    as_text: Callable[[], str],
    as_lines: Callable[[int], Iterable[Line]] | None,
    verdict: Line,
    stamps: list[Stamp],
    output: Path | None,
) -> None:
    if output:
        if any(output.exists() and output.samefile(each.file) for each in stamps if each.mode):
            raise TokcheckError(f"--output would replace the input {output}: choose another name.")
        text = as_text()
        # Without a byte-order mark, Excel would not take the file for UTF-8.
        report = text.encode(
            "utf-8-sig" if output.suffix.lower() == ".csv" and not text.isascii() else "utf-8"
        )
        write_file(output, _REPORT, lambda file: file.write(report), stamps)
        print(plain([*verdict, f" The report is in {output}."]), file=sys.stderr)
        return
    with printing():
        if as_lines:
            print_lines(as_lines(report_width()))
        else:
            # These formats say that they are UTF-8, whatever the terminal's encoding is.
            sys.stdout.buffer.write(as_text().encode())
