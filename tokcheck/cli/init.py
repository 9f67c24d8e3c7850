"""tokcheck init"""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tokcheck.cli.options import (
    with_flags,
)
from tokcheck.cli.streams import printing
from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings.config import Configuration

_CONFIG = Path("tokcheck.toml")


@with_flags("Model", "Input", "eval", without=("format", "config"))
def init(
    paths: Annotated[
        list[str] | None, Argument(metavar="PATH", help="The data. Default: search this folder for it.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the tokcheck.toml that is here.")] = False,
    **flags: Any,
) -> None:
    """Write a config for your data, and print a pre-commit entry.

    Files named test, validation or the like become held-out data.

    \b
    Example:
      tokcheck init -m HuggingFaceTB/SmolLM2-135M-Instruct
    """
    from tokcheck.cli.shared import KNOWN
    from tokcheck.commands.init import survey
    from tokcheck.io.writers.single import FileKind, write_file
    from tokcheck.report.init import config_text, init_lines
    from tokcheck.report.lines import print_lines, report_width
    from tokcheck.report.progress import TerminalObserver

    kind = FileKind(lambda file: overwrite, "There is a {} here already: add --overwrite to replace it.")
    if os.path.lexists(_CONFIG):
        if not overwrite:
            raise TokcheckError(kind.refusal.format(_CONFIG))
    elif Configuration({}, KNOWN).file_for(Path("data")) == Path("pyproject.toml").absolute():
        raise TokcheckError(
            f"pyproject.toml has [tool.tokcheck], which a {_CONFIG} would hide: edit that instead, "
            'and list the data there as paths = ["train.jsonl"].'
        )
    with TerminalObserver() as observer:
        found = survey(paths or [], Configuration(flags, KNOWN, Path(os.devnull)), observer)
    write_file(_CONFIG, kind, lambda file: file.write(config_text(found).encode(errors="replace")))
    with printing():
        print_lines(init_lines(found, _CONFIG, report_width()))
