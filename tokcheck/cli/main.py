"""The entry point lists the commands, and gives an exit status to each way in which a run can end."""

import contextlib
import errno
import gc
import os
import signal
import sys
from collections.abc import Callable

import click

from tokcheck.cli.checking import fix, lint, prepare
from tokcheck.cli.command import CommandGroup
from tokcheck.cli.completion import completion_script, install_completion
from tokcheck.cli.datasets import diff, rejects
from tokcheck.cli.init import init
from tokcheck.cli.inspecting import cost, rules, show, stats, view
from tokcheck.cli.streams import flush_streams, printing, set_up_streams
from tokcheck.cli.vocab import compare, terms, vocab
from tokcheck.core.errors import TokcheckError, os_cause
from tokcheck.core.process import ENDING_SIGNALS, quieten_libraries, tune_memory
from tokcheck.core.version import __version__
from tokcheck.report.lines import plain

_HELP = """Check fine-tuning data against the model that will be trained on it.

The exit status is 0 if the data passed, 1 if it failed, and 2 if tokcheck could not run.

\b
Example:
  tokcheck lint data.jsonl -m HuggingFaceTB/SmolLM2-135M-Instruct
"""


def _action(name: str, action: Callable[[click.Command], str], help: str) -> click.Option:
    """Declare a flag that stands in for a command: it prints what `action` gives, and exits."""

    def act(ctx: click.Context, param: click.Parameter, is_given: bool) -> None:
        if is_given and not ctx.resilient_parsing:
            text = action(ctx.command)
            with printing():
                print(text)
            ctx.exit()

    return click.Option([name], is_flag=True, is_eager=True, callback=act, help=help)


app = CommandGroup(
    "tokcheck",
    [lint, fix, prepare, rejects, diff, view, show, stats, cost, terms, compare, rules, init, vocab],
    help=_HELP,
    context_settings={"help_option_names": ["--help", "-h"]},
    params=[
        _action("--version", lambda app: f"tokcheck {__version__}", "Print the version."),
        _action("--install-completion", install_completion, "Install completion for the current shell."),
        _action(
            "--show-completion",
            completion_script,
            "Show completion for the current shell, to copy it or customize the installation.",
        ),
    ],
)


def main() -> None:
    """Set up this process, run the command line, and exit."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # No matrices here, and its idle threads spin.
    tune_memory()
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # As `nohup` leaves it.
            signal.signal(number, _end)
    set_up_streams()
    status = run()
    flush_streams()
    gc.freeze()  # Everything is closed by now, so the collections at exit would only take time.
    sys.exit(status)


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
        return _dispatch(sys.argv[1:])
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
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


def _dispatch(arguments: list[str]) -> int:
    if sys.stdout is None:
        raise TokcheckError("Standard output is closed. To discard the report, send it to /dev/null.")
    name, *rest = arguments or [""]
    if name in vocab.commands:
        raise TokcheckError(f"There is no command {name}. Did you mean `tokcheck vocab {name}`?")
    try:
        return app([*rest, "--help"] if name == "help" else arguments, "tokcheck", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort as abort:  # Click turns both Ctrl-C and any EOFError into this.
        raise abort.__context__ or abort from None


def _could_not_run(message: str) -> int:
    with contextlib.suppress(OSError):  # With nowhere to say it, the exit status still does.
        print(plain([f"error: {message}"]), file=sys.stderr)
    return 2
