"""Deliver the report of `lint`, `fix` or `prepare` to standard output or to a file."""

import sys
from pathlib import Path

from tokcheck.cli.streams import printing
from tokcheck.commands.outcome import Outcome
from tokcheck.core.errors import TokcheckError
from tokcheck.io.own_files import is_report
from tokcheck.io.writers.single import FileKind, check_replaceable, write_file
from tokcheck.report.formats import render
from tokcheck.report.formats.text import text_lines
from tokcheck.report.lines import plain, print_lines, report_width
from tokcheck.report.summary.verdict import require_inputs, verdict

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
    format = outcome.settings.format
    if output:
        if any(output.exists() and output.samefile(each.file) for each in outcome.stamps if each.mode):
            raise TokcheckError(f"--output would replace the input {output}: choose another name.")
        report = render(outcome, format).encode()
        write_file(output, _REPORT, lambda file: file.write(report), outcome.stamps)
        print(plain([*verdict(outcome), f" The report is in {output}."]), file=sys.stderr)
    else:
        with printing():
            if format == "text":
                print_lines(text_lines(outcome, report_width()))
            else:
                # These formats say that they are UTF-8, whatever the terminal's encoding is.
                sys.stdout.buffer.write(render(outcome, format).encode())
    require_inputs(outcome)
    return int(outcome.failed)
