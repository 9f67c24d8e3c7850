"""An output that is one file, written whole or not at all, and never over a file of another kind."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from tokcheck.core.errors import TokcheckError, os_cause
from tokcheck.io.stamps import Stamp, stamp
from tokcheck.io.writers.permissions import restrict


@dataclass(frozen=True)
class FileKind:
    """A kind of file that tokcheck writes, and so may replace."""

    # Whether the file at a path is one. It may raise OSError.
    recognizes: Callable[[Path], bool]
    # The error for a file that is not, with {} for its path.
    refusal: str


def check_replaceable(output: Path, kind: FileKind) -> None:
    """Refuse an output that exists, unless it is empty or is an earlier file of this kind."""
    try:
        is_taken = output.is_file() and output.stat().st_size > 0 and not kind.recognizes(output)
    except OSError as error:
        raise TokcheckError(f"Cannot write {output}: {os_cause(error)}.") from None
    if is_taken:
        raise TokcheckError(kind.refusal.format(output))


def write_file(
    output: Path, kind: FileKind, write: Callable[[BinaryIO], object], sources: Sequence[Stamp] = ()
) -> None:
    """Write a draft and rename it. It is no more readable than its sources, or than the file it replaces."""
    destination = output.resolve()
    try:
        if output.exists() and not output.is_file():
            # A device or a pipe, such as /dev/stdout, must be written to and not replaced.
            with output.open("wb") as opened:
                write(opened)
            return
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".tokcheck-", dir=destination.parent) as scratch:
            draft = Path(scratch, "draft")
            with draft.open("wb") as opened:
                write(opened)
            restrict(draft, [*sources, stamp(str(output))] if output.exists() else sources)
            check_replaceable(output, kind)
            draft.replace(destination)
    except OSError as error:
        raise TokcheckError(f"Cannot write {output}: {os_cause(error)}.") from None
