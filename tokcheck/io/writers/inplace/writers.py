"""Find a process that is still writing a file, whose later rows would go to a file that was replaced."""

from contextlib import suppress
from pathlib import Path


def find_writer(file: Path) -> str | None:
    """Name a process on this machine that has the file open for writing, if there is one."""
    import psutil

    for process in psutil.process_iter(["name", "open_files"]):
        for opened in process.info["open_files"] or ():
            # Only Linux tells the mode. Elsewhere, any process that has the file open may be writing.
            with suppress(OSError):  # The process has closed and removed it meanwhile.
                if getattr(opened, "mode", None) != "r" and file.samefile(opened.path):
                    return f"{process.info['name']} (process {process.pid})"
    return None
