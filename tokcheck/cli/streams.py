"""Guard standard output and error: a report that cannot be delivered must not look like a pass."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tokcheck.core.errors import TokcheckError, os_cause


def set_up_streams() -> None:
    """Let any text be printed, and let the run go on without standard error."""
    if sys.stderr is None:
        sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def flush_streams() -> None:
    """Flush both streams. Close one that fails, or Python would try again at exit and end with status 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            with suppress(OSError):
                stream.close()


@contextmanager
def printing() -> Iterator[None]:
    """Turn a failure to print inside this block into an error, whose exit status is 2."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        pass  # A reader such as `head` that has seen enough is no failure, and does not change the verdict.
    except OSError as error:
        raise TokcheckError(f"Cannot write to standard output: {os_cause(error)}.") from None
