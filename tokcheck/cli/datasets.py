"""Declare the commands that compare and repair datasets: diff and rejects."""

from pathlib import Path
from typing import Any

from tokcheck.cli.command import command
from tokcheck.cli.completion import complete_file
from tokcheck.cli.options import (
    INFERENCE,
    OUTPUT,
    Argument,
    check_plain_format,
    option,
    paths_argument,
    setting_flags,
)
from tokcheck.cli.shared import configured, print_report
from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings.declared import OLD_SETTINGS, OPTIONS, RunSettings
from tokcheck.report.formats import DIFF_FORMATS, implied_by
from tokcheck.report.progress import TerminalObserver

_OLD_FLAGS = [
    option(
        f"--old-{flag}", OPTIONS[name].value or "TURNS", f"The --{flag} of the old version, if it differs."
    )
    for name in OLD_SETTINGS
    for flag in [name.replace("_", "-")]
]


@command(
    paths_argument("OLD and NEW. With --against or an --old- flag, name only the current data."),
    option("--against", "GIT_REF", "Compare with the same paths at this commit, such as main."),
    option("--output -o", "FILE", "Write the report here. Its ending can give the format.", type=Path),
    option("--format", "|".join(DIFF_FORMATS), "The report's format. Default: text."),
    *_OLD_FLAGS,
    *setting_flags(
        "Model", "Input", "Rules", "max_findings", "fail_on", "Cost", "Work", without=("format", *INFERENCE)
    ),
)
def diff(against: str | None, output: Path | None, **flags: Any) -> int:
    """Compare the rows, tokens and findings of two versions.

    Rows are matched by content, whatever their order and format. Only new findings fail the run.

    \b
    Examples:
      tokcheck diff old.jsonl new.parquet -m HuggingFaceTB/SmolLM2-135M-Instruct
      tokcheck diff data.jsonl --against main --output diff.md
      tokcheck diff data.jsonl --old-chat-template old.jinja --chat-template new.jinja
    """
    from tokcheck.cli.output import check_output, deliver_difference
    from tokcheck.commands.diff import Version, diff

    if flags["format"] not in (None, *DIFF_FORMATS):
        raise TokcheckError(f"--format cannot be {flags['format']!r}: choose from {', '.join(DIFF_FORMATS)}.")
    output = None if output == Path("-") else output
    if output:
        check_output(output, None)
        flags["format"] = flags["format"] or implied_by(output)
    old_flags = {name: value for name in OLD_SETTINGS if (value := flags[f"old_{name}"])}
    configuration, named = configured(flags), list(flags["paths"])
    if against or (old_flags and len(named) != 2):
        old = new = configuration.paths_or(named)
    elif len(named) == 2:
        old, new = named[:1], named[1:]
    else:
        raise TokcheckError("Name two versions, OLD and NEW, or one with --against GIT_REF or --old-model.")
    with TerminalObserver() as observer:
        difference = diff(
            Version(old, configuration), Version(new, configuration), observer, against, old_flags
        )
    return deliver_difference(difference, output)


@command(
    Argument(
        ["prepared"],
        metavar="PREPARED",
        type=Path,
        help="The folder that `prepare` wrote, or its rejects file.",
        shell_complete=complete_file,
    ),
    OUTPUT,
    option("--format", "text|json", "", default="text", callback=check_plain_format),
)
def rejects(prepared: Path, output: Path, format: str) -> None:
    """Export the rejected rows in their own formats, to repair.

    The reasons go into reasons.txt beside them.

    \b
    Example:
      tokcheck rejects prepared -o repair
    """
    from tokcheck.commands.rejects import write_rejects
    from tokcheck.report.commands.rejects import rejects_json, rejects_lines

    print_report(write_rejects(prepared, output), RunSettings(format=format), rejects_lines, rejects_json)
