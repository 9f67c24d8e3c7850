"""Keep an output from being read by anyone who cannot read its sources."""

import stat
from collections.abc import Iterable
from pathlib import Path

from tokcheck.io.stamps import Stamp


def restrict(path: Path, sources: Iterable[Stamp]) -> None:
    """Take a file or folder away from its group and from others, where a source is closed to them."""
    status = path.stat()
    mode = stat.S_IMODE(status.st_mode)
    for source in sources:
        if source.mode is None or source.mode & stat.S_IROTH:
            continue
        mode &= ~stat.S_IRWXO
        if not source.mode & stat.S_IRGRP or source.group != status.st_gid:
            mode &= ~stat.S_IRWXG
    if mode != stat.S_IMODE(status.st_mode):
        path.chmod(mode)
