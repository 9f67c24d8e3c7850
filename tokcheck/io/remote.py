"""Files at a URL, through fsspec. They are read by range, so none is fetched whole in order to start."""

import glob
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from tokcheck.core.errors import first_line

_BUFFER_BYTES = 1 << 20
# What the stores call the parts of a file's description that change with its content.
_VERSION_KEYS = ("size", "ETag", "etag", "generation", "mtime", "LastModified", "Last-Modified", "created")


def is_url(path: str) -> bool:
    return "://" in path and not os.path.lexists(path)


def open_binary(file: str) -> BinaryIO:
    """A path or a URL. It and the file that it gives raise only OSError."""
    return io.BufferedReader(_Ranges(file), _BUFFER_BYTES) if is_url(file) else Path(file).open("rb")


def files_at(url: str) -> list[str]:
    """The URL itself if it is a file. Otherwise the files under it or that match it, but not hidden ones."""
    with _as_os_errors():
        system, path = _located(url)
        if system.isfile(path):
            return [url]
        is_glob = glob.has_magic(path)
        if not is_glob:
            system.info(path)  # Says why, when there is nothing.
        found = system.glob(path) if is_glob else [path]
        names = sorted({name for each in found for name in system.find(each)})
        root = len(os.path.commonprefix([path, *names]).rpartition("/")[0])
        return [system.unstrip_protocol(name) for name in names if "/." not in name[root:]]


def remote_version(url: str) -> tuple[object, ...]:
    """Ask the store afresh what it knows of a file's content."""
    with _as_os_errors():
        system, path = _located(url)
        system.invalidate_cache(path)
        described = system.info(path)
    return tuple(str(described.get(key)) for key in _VERSION_KEYS)


def _located(url: str) -> tuple[Any, str]:
    from fsspec import url_to_fs

    system, path = url_to_fs(url)
    return system, path


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        cause = f" ({first_line(error.__cause__)})" if error.__cause__ else ""
        raise OSError(0, f"nothing is there{cause}") from None
    except Exception as error:  # Each store's client has errors of its own.
        raise OSError(0, first_line(error)) from None


class _Ranges(io.RawIOBase):
    def __init__(self, url: str) -> None:
        with _as_os_errors():
            self._system, self._path = _located(url)
            size = self._system.size(self._path)
        if size is None:
            raise OSError(0, "the server does not tell its size; download it first")
        self._size, self._position = int(size), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        start, end = self._position, min(self._position + len(buffer), self._size)
        if start >= end:
            return 0
        with _as_os_errors():
            data = self._system.cat_file(self._path, start=start, end=end)
        if len(data) != end - start:
            raise OSError(0, "the server does not give a part of it as asked; download it first")
        buffer[: len(data)], self._position = data, end
        return len(data)
