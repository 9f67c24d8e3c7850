"""The entry point. Commands import what they need when they run, to keep start-up short."""

import atexit
import contextlib
import errno
import os
import signal
import sys
from functools import cache, partial
from typing import Annotated

import typer

from tokcheck.cli.command import Command
from tokcheck.cli.compare import compare
from tokcheck.cli.cost import cost
from tokcheck.cli.fix import fix
from tokcheck.cli.init import init
from tokcheck.cli.lint import lint
from tokcheck.cli.prepare import prepare
from tokcheck.cli.quick import QuickCommand
from tokcheck.cli.rules import rules
from tokcheck.cli.show import show
from tokcheck.cli.stats import stats
from tokcheck.cli.streams import printing, require_output, set_up_streams
from tokcheck.cli.terms import terms
from tokcheck.cli.vocab import extend, sweep, train
from tokcheck.core.errors import TokcheckError, os_cause
from tokcheck.core.process import ENDING_SIGNALS, tune_memory
from tokcheck.core.quiet import quieten_libraries
from tokcheck.core.version import __version__

_COMMANDS = {
    each.__name__: each for each in (lint, fix, prepare, show, stats, cost, terms, compare, rules, init)
}
_OF_VOCAB = {each.__name__: each for each in (extend, sweep, train)}
_new_app = partial(
    typer.Typer,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"]},
)


@cache
def whole_app() -> typer.Typer:
    app = _new_app(no_args_is_help=True)
    app.callback()(_top)
    for command in _COMMANDS.values():
        app.command(cls=Command)(command)
    vocab = typer.Typer(
        help="Extend a model's tokenizer, or size and train a new one.\n\n"
        "\b\nExample:\n  tokcheck vocab sweep data.jsonl",
        no_args_is_help=True,
    )
    for each in _OF_VOCAB.values():
        vocab.command(cls=Command)(each)
    app.add_typer(vocab, name="vocab")
    return app


@cache
def _app_of(name: str) -> typer.Typer:
    """One command alone, since the others take time to build."""
    app = _new_app(add_completion=False)
    app.command(cls=QuickCommand)(_COMMANDS[name])
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        with printing():
            print(f"tokcheck {__version__}")
        raise typer.Exit


def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Check fine-tuning data against the model that will be trained on it.

    Exit status: 0 passed, 1 findings at or above --fail-on, 2 could not run.

    \b
    Example:
      tokcheck lint data.jsonl -m HuggingFaceTB/SmolLM2-135M-Instruct
    """


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # No matrices here, and its idle threads spin.
    tune_memory()
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # As `nohup` leaves it.
            signal.signal(number, _end)
    set_up_streams()
    status = run()
    # Everything is closed by now. Freeing a tokenizer's tables one by one would add a fifth of a second.
    with contextlib.suppress(OSError):
        sys.stderr.flush()
    atexit._run_exitfuncs()
    os._exit(status)


def _end(number: int, frame: object) -> None:
    """End by an exception, so that workers are stopped and temporary files removed."""
    # A terminal that closes sends two, and one must not cut this short.
    for each in ENDING_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    sys.exit(128 + number)


def run() -> int:
    """Run the command line, and give its exit status."""
    quieten_libraries()
    try:
        require_output()
        name, *arguments = sys.argv[1:] or [""]
        if name in _COMMANDS:
            _app_of(name)(arguments, prog_name=f"tokcheck {name}")
        elif name in _OF_VOCAB:
            raise TokcheckError(f"There is no command {name}. Did you mean `tokcheck vocab {name}`?")
        else:
            whole_app()([*arguments, "--help"] if name == "help" else None, prog_name="tokcheck")
    except SystemExit as stop:
        return int(stop.code or 0)
    except TokcheckError as error:
        return _could_not_run(str(error))
    except Exception as error:
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:  # Such as in printing --help.
            return _could_not_run(f"Cannot write: {os_cause(error)}.")
        if os.environ.get("TOKCHECK_TRACEBACK"):
            raise
        # Python's own exit status would be 1, which a script would take for findings.
        advice = "Set TOKCHECK_TRACEBACK=1 to see where, and please report it."
        return _could_not_run(f"Unexpected {type(error).__name__}: {error}. {advice}")
    return 0


def _could_not_run(message: str) -> int:
    from tokcheck.report.lines import plain

    with contextlib.suppress(OSError):  # With nowhere to say it, the exit status still does.
        print(plain([f"error: {message}"]), file=sys.stderr)
    return 2
