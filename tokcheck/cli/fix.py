"""tokcheck fix"""

from typing import Annotated, Any

from typer import Argument, Option

from tokcheck.cli.options import (
    LOCAL_WORK,
    Unsafe,
    with_flags,
)


@with_flags("Model", "Input", "Rules", "Report", *LOCAL_WORK)
def fix(
    paths: Annotated[
        list[str] | None,
        Argument(
            metavar="PATH",
            help="JSON, CSV, TSV or text files, folders or globs. Default: `paths` in the config.",
        ),
    ] = None,
    diff: Annotated[bool, Option("--diff", help="Show each edit, and change nothing.")] = False,
    unsafe: Unsafe = False,
    **flags: Any,
) -> None:
    """Apply fixes in place, then lint the result.

    Everything but the edits stays byte for byte. A row that --unsafe removes is saved in FILE.rejects.jsonl.

    \b
    Example:
      tokcheck fix data.jsonl --diff
    """
    from tokcheck.cli.shared import configure, report_and_exit
    from tokcheck.core.finding import fixes_for

    paths, configuration = configure(paths, flags, is_a_report_of_findings=True)
    from tokcheck.commands import fix as run
    from tokcheck.report.progress import TerminalObserver

    with TerminalObserver() as observer:
        outcome = run.fix(paths, configuration, observer, fixes_for(unsafe), diff)
    report_and_exit(outcome)
