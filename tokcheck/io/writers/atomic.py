"""Every output is written as a draft beside its destination, synced to disk, and then renamed into place."""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tokcheck.core.errors import TokcheckError, os_cause
from tokcheck.io.stamps import Stamp


@contextmanager
def writing(output: Path) -> Iterator[None]:
    """Report an OSError as a failure to write the output."""
    try:
        yield
    except OSError as error:
        raise TokcheckError(f"Cannot write {output}: {os_cause(error)}.") from None


@contextmanager
def draft_in(folder: Path | None) -> Iterator[Path]:
    """Give a path for a draft, inside a private folder that is removed afterwards with all that it holds."""
    with tempfile.TemporaryDirectory(prefix=".tokcheck-", dir=folder) as scratch:
        yield Path(scratch, "draft")


def seal(draft: Path, sources: Iterable[Stamp] = ()) -> None:
    """Sync a file or folder to disk, and close it to its group and to others where a source is closed."""
    closed = {(each.mode, each.group) for each in sources if each.mode and not each.mode & stat.S_IROTH}
    for path in (draft, *draft.rglob("*")):
        if path.is_file():
            with path.open("rb+") as opened:
                os.fsync(opened.fileno())
        if closed:
            status = path.stat()
            suits_group = all(mode & stat.S_IRGRP and group == status.st_gid for mode, group in closed)
            denied = stat.S_IRWXO if suits_group else stat.S_IRWXO | stat.S_IRWXG
            if status.st_mode & denied:
                path.chmod(stat.S_IMODE(status.st_mode) & ~denied)


def replace_file(draft: Path, file: Path, like: Path) -> None:
    """Rename `draft` to `file`, with the owner and permissions of `like`."""
    status = like.stat()
    if hasattr(os, "chown"):
        for owner in (-1, status.st_uid):  # Only root may give a file away, but anyone may choose its group.
            with suppress(PermissionError):
                os.chown(draft, owner, status.st_gid)
    shutil.copystat(like, draft)
    os.utime(draft)
    draft.replace(file)


def replace_folder(draft: Path, folder: Path, check: Callable[[Path], None]) -> None:
    """Rename `draft` to `folder`. What is there is replaced unless `check` raises for it.

    A rename cannot replace a folder that has files, so the earlier one first steps aside. It does so under a
    visible name, where a kill between the two renames leaves it whole.
    """
    try:
        draft.rename(folder)
        return
    except OSError:
        if not folder.exists():
            raise
    check(folder)
    earlier = folder.with_name(f"{folder.name}.earlier{draft.parent.name}")
    try:
        folder.rename(earlier)
        check(earlier)  # Only now can nothing more be put into what is about to be removed.
        draft.rename(folder)
    finally:
        if earlier.exists():
            earlier.rename(folder if draft.exists() else draft)
