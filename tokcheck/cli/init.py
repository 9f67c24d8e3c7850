"""Declare the command that writes a first config."""

import os
from pathlib import Path
from typing import Any

from tokcheck.cli.command import command
from tokcheck.cli.options import paths_argument, setting_flags, switch
from tokcheck.cli.shared import configured
from tokcheck.cli.streams import printing
from tokcheck.core.errors import TokcheckError
from tokcheck.report.lines import print_lines, report_width
from tokcheck.report.progress import TerminalObserver

_CONFIG = Path("tokcheck.toml")


@command(
    paths_argument("The data. Default: search this folder for it."),
    switch("--overwrite", "Replace the tokcheck.toml that is here."),
    *setting_flags("Model", "Input", "eval", without=("format", "config")),
)
def init(paths: tuple[str, ...], overwrite: bool, **flags: Any) -> None:
    """Write a config for your data, and print a pre-commit entry.

    Files with names such as test or validation become held-out data.

    \b
    Example:
      tokcheck init -m HuggingFaceTB/SmolLM2-135M-Instruct
    """
    from tokcheck.commands.init import survey
    from tokcheck.io.writers.single import FileKind, write_file
    from tokcheck.report.commands.init import config_text, init_lines

    kind = FileKind(lambda file: overwrite, "There is a {} here already: add --overwrite to replace it.")
    if os.path.lexists(_CONFIG):
        if not overwrite:
            raise TokcheckError(kind.refusal.format(_CONFIG))
    elif configured({"config": None}).file_for(Path("data")) == Path("pyproject.toml").absolute():
        raise TokcheckError(
            f"pyproject.toml has [tool.tokcheck], which a {_CONFIG} would hide: edit that instead, "
            'and list the data there as paths = ["train.jsonl"].'
        )
    with TerminalObserver() as observer:
        found = survey(list(paths), configured(flags | {"config": Path(os.devnull)}), observer)
    write_file(_CONFIG, kind, lambda file: file.write(config_text(found).encode(errors="replace")))
    with printing():
        print_lines(init_lines(found, _CONFIG, report_width()))
