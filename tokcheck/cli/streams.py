"""Standard output and standard error. A report that cannot be delivered must not look like a pass."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tokcheck.core.errors import TokcheckError, os_cause


def set_up_streams() -> None:
    """Let any text be printed, and let the run go on without standard error."""
    if sys.stderr is None:
        sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def require_output() -> None:
    """Stop before any work if standard output is closed."""
    if sys.stdout is None:
        raise TokcheckError("Standard output is closed. To discard the report, send it to /dev/null.")


@contextmanager
def printing() -> Iterator[None]:
    """Print inside this, so that output which cannot be written gives exit status 2."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        pass  # A reader such as `head` that has seen enough is no failure, and does not change the verdict.
    except OSError as error:
        raise TokcheckError(f"Cannot write to standard output: {os_cause(error)}.") from None
