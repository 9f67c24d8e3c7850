"""Record the state of an input when it is opened, to tell later whether it has changed."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tokcheck.core.errors import TokcheckError
from tokcheck.io.remote import is_url


class Stamp(NamedTuple):
    """A stamp describes one file as it was before anything was read from it."""

    file: str
    version: tuple[object, ...]
    # Its permissions and group. A file at a URL has none.
    mode: int | None = None
    group: int | None = None


def stamp(file: str) -> Stamp:
    """Look at a path or a URL. Raises OSError."""
    if is_url(file):
        from tokcheck.io.stores import remote_version

        return Stamp(file, remote_version(file))
    status = Path(file).stat()
    # A copy can keep the size and the time of modification, but it cannot keep the time of change.
    version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return Stamp(file, version, status.st_mode, status.st_gid)


def require_unchanged(stamps: Iterable[Stamp]) -> None:
    """Stop the run if a file was written to, replaced or removed after it was stamped."""
    for earlier in dict.fromkeys(stamps):
        try:
            is_same = stamp(earlier.file).version == earlier.version
        except OSError:
            is_same = False
        if not is_same:
            raise TokcheckError(
                f"{earlier.file} changed while tokcheck was reading it, so there is no result and nothing "
                "was written. Run it again when the file is complete."
            ) from None
