"""tokcheck fix"""

from typing import Annotated, Any

from typer import Argument, Option

from tokcheck.cli.options import FAIL_ON, FINDINGS, INPUT, MODEL, RULES, WORK, Unsafe, with_flags


@with_flags(MODEL, INPUT, RULES, FAIL_ON, FINDINGS, WORK)
def fix(
    paths: Annotated[
        list[str], Argument(metavar="PATH...", help="JSON, CSV, TSV or text files, folders or globs.")
    ],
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
    from tokcheck.cli.shared import configure, fixes_for, report_and_exit

    configuration = configure(paths, flags)
    from tokcheck.cli.progress import TerminalObserver
    from tokcheck.pipeline import fix as run

    with TerminalObserver() as observer:
        outcome = run.fix(paths, configuration, observer, fixes_for(unsafe), diff)
    report_and_exit(outcome)
