"""Open a file by its path or its URL. Only a URL imports fsspec, which would slow every start-up."""

import io
import os
from pathlib import Path
from typing import BinaryIO


def is_url(path: str) -> bool:
    return "://" in path and not os.path.lexists(path)


def open_binary(file: Path | str) -> BinaryIO:
    """Open a path or a URL. Opening and reading raise only OSError."""
    if not is_url(str(file)):
        return Path(file).open("rb")
    from tokcheck.io.stores import RemoteFile

    return io.BufferedReader(RemoteFile(str(file)), 1 << 20)
