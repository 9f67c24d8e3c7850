"""tokcheck prepare"""

from typing import Annotated, Any

from typer import Option

from tokcheck.cli.options import (
    INFERENCE,
    Output,
    Overwrite,
    Paths,
    Unsafe,
    with_flags,
)
from tokcheck.core.errors import TokcheckError


@with_flags(
    "Model",
    "Input",
    "Rules",
    "Report",
    "Dataset",
    "Cost",
    "Work",
    without=("fail_on", "baseline", *INFERENCE),
)
def prepare(
    *,
    paths: Paths = None,
    output: Output,
    overwrite: Overwrite = False,
    no_fix: Annotated[bool, Option("--no-fix", help="Apply no fixes.")] = False,
    unsafe: Unsafe = False,
    **flags: Any,
) -> None:
    """Write a cleaned, tokenized dataset, or a file to upload.

    Safe fixes are applied. Rows with errors, and duplicates, go to rejects.jsonl with their reasons.

    \b
    Examples:
      tokcheck prepare data.jsonl -m HuggingFaceTB/SmolLM2-135M-Instruct -o prepared
      tokcheck prepare data.csv -m gemini-2.5-flash --test-size 10% -o upload
    """
    if no_fix and unsafe:
        raise TokcheckError("--no-fix and --unsafe contradict each other: give one.")
    from tokcheck.cli.shared import configure, report_and_exit
    from tokcheck.core.finding import fixes_for

    paths, configuration = configure(paths, flags, is_a_report_of_findings=True)
    from tokcheck.commands import prepare as run
    from tokcheck.report.progress import TerminalObserver

    fixes = frozenset() if no_fix else fixes_for(unsafe)
    with TerminalObserver() as observer:
        outcome = run.prepare(paths, configuration, observer, output, fixes, overwrite)
    report_and_exit(outcome)
