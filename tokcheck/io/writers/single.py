"""Write an output that is one file, whole or not at all, and never over a file of another kind."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from tokcheck.core.errors import TokcheckError
from tokcheck.io.stamps import Stamp, stamp
from tokcheck.io.writers.atomic import draft_in, seal, writing


@dataclass(frozen=True)
class FileKind:
    """This describes a kind of file that tokcheck writes, and so may replace."""

    # Whether the file at a path is one. It may raise OSError.
    recognizes: Callable[[Path], bool]
    # The error for a file that is not, with {} for its path.
    refusal: str


def check_replaceable(output: Path, kind: FileKind) -> None:
    """Refuse an output that exists, unless it is empty or is an earlier file of this kind."""
    with writing(output):
        if output.is_file() and output.stat().st_size > 0 and not kind.recognizes(output):
            raise TokcheckError(kind.refusal.format(output))


def write_file(
    output: Path, kind: FileKind, write: Callable[[BinaryIO], object], sources: Sequence[Stamp] = ()
) -> None:
    """Write a draft and rename it. It is no more readable than its sources, or than the file it replaces."""
    destination = output.resolve()
    with writing(output):
        if output.exists() and not output.is_file():
            # A device or a pipe, such as /dev/stdout, must be written to and not replaced.
            with output.open("wb") as opened:
                write(opened)
            return
        destination.parent.mkdir(parents=True, exist_ok=True)
        with draft_in(destination.parent) as draft:
            with draft.open("wb") as opened:
                write(opened)
            seal(draft, [*sources, stamp(str(output))] if output.exists() else sources)
            check_replaceable(output, kind)
            draft.replace(destination)
