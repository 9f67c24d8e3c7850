"""An output that is one file, written whole or not at all."""

import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

from tokcheck.core.errors import TokcheckError, os_cause


def refuse_input(flag: str, output: Path, inputs: Sequence[str]) -> None:
    if os.path.realpath(output) in map(os.path.realpath, inputs):
        raise TokcheckError(f"{flag} would replace the input {output}: choose another name.")


def write_file(output: Path, write: Callable[[BinaryIO], object]) -> None:
    destination = output.resolve()
    try:
        if output.exists() and not output.is_file():
            # A device or a pipe, such as /dev/stdout, must be written to and not replaced.
            with output.open("wb") as opened:
                write(opened)
            return
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".tokcheck-", dir=destination.parent) as scratch:
            with Path(scratch, "draft").open("wb") as draft:
                write(draft)
            Path(draft.name).replace(destination)
    except OSError as error:
        raise TokcheckError(f"Cannot write {output}: {os_cause(error)}.") from None
