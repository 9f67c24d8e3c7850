"""The entry point. Commands import what they need when they run, to keep start-up short."""

import gc
import io
import os
import signal
import sys
from typing import Annotated

import typer

from tokcheck import __version__
from tokcheck.cli.lint import lint
from tokcheck.cli.prepare import prepare
from tokcheck.cli.rules import rules
from tokcheck.core.errors import TokcheckError

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (lint, prepare, rules):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"tokcheck {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Check fine-tuning data against the model that will be trained on it.

    Exit status: 0 passed, 1 findings at or above --fail-on, 2 could not run.
    """


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # No matrices here, and its idle threads spin.
    gc.set_threshold(100_000)
    # As an exception, so that workers are stopped and temporary files removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="tokcheck")
    except TokcheckError as error:
        _stop(str(error))
    except Exception as error:
        if os.environ.get("TOKCHECK_TRACEBACK"):
            raise
        # Python's own exit status would be 1, which a script would take for findings.
        _stop(
            f"Unexpected {type(error).__name__}: {error}. Set TOKCHECK_TRACEBACK=1 to see where, and please report it."
        )


def _stop(message: str) -> None:
    from tokcheck.report.visible import visible

    print(f"error: {visible(message)}", file=sys.stderr)
    sys.exit(2)
