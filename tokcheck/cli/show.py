"""tokcheck show"""

import re
from functools import partial
from typing import Annotated, Any

from typer import Argument, Option

from tokcheck.cli.options import (
    with_flags,
)
from tokcheck.core.errors import TokcheckError


@with_flags("Model", "Input", "Rules")
def show(
    place: Annotated[
        str,
        Argument(metavar="PATH:ROW", help="A file and a row of it, from 1; or a row of the config's file."),
    ],
    ids: Annotated[bool, Option("--ids", help="Give each token's id.")] = False,
    line: Annotated[bool, Option("--line", help="Take the number as a line of the file.")] = False,
    **flags: Any,
) -> None:
    """Print one row as the model sees it.

    It shows the tokens, the loss, where the limit cuts, and the row's findings.

    \b
    Example:
      tokcheck show data.jsonl:23 -m HuggingFaceTB/SmolLM2-135M-Instruct
    """
    parsed = re.fullmatch(r"(?s)(?:(.+):)?0*([1-9]\d{0,17})", place)
    if not parsed:
        path = "data.jsonl" if place.isdigit() else place.removesuffix(":0")
        raise TokcheckError(f"Name a row after the path, counting from 1, as in {path}:1.")
    from tokcheck.cli.shared import configured, print_report
    from tokcheck.commands import show as run
    from tokcheck.report.progress import TerminalObserver
    from tokcheck.report.show import shown_json, shown_lines

    configuration = configured(flags)
    paths = configuration.paths_or([parsed[1]] if parsed[1] else None)
    with TerminalObserver() as observer:
        shown = run.show(paths, int(parsed[2]), line, configuration, observer)
    print_report(shown, shown.context.settings.run, partial(shown_lines, with_ids=ids), shown_json)
