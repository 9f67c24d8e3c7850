"""List, describe and read the files at a URL through fsspec. Everything here raises only OSError."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager

from fsspec import url_to_fs
from fsspec.spec import AbstractBufferedFile

from tokcheck.core.errors import first_line

# What the stores call the parts of a file's description that change with its content.
_VERSION_KEYS = ("size", "ETag", "etag", "generation", "mtime", "LastModified", "Last-Modified", "created")


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        cause = f" ({first_line(error.__cause__)})" if error.__cause__ else ""
        raise OSError(0, f"nothing is there{cause}") from None
    except Exception as error:  # Each store's client has errors of its own.
        raise OSError(0, first_line(error)) from None


@_as_os_errors()
def files_at(url: str) -> list[str]:
    """List the file at a URL, or else the files under it or matching it, without hidden ones."""
    system, path = url_to_fs(url)
    if system.isfile(path):
        return [url]
    is_glob = glob.has_magic(path)
    if not is_glob:
        system.info(path)  # Says why, when there is nothing.
    names = sorted(
        {name for each in (system.glob(path) if is_glob else [path]) for name in system.find(each)}
    )
    root = len(os.path.commonprefix([path, *names]).rpartition("/")[0])
    return [system.unstrip_protocol(name) for name in names if "/." not in name[root:]]


@_as_os_errors()
def remote_version(url: str) -> tuple[object, ...]:
    """Ask the store afresh what it knows of a file's content."""
    system, path = url_to_fs(url)
    system.invalidate_cache(path)
    described = system.info(path)
    return tuple(str(described.get(key)) for key in _VERSION_KEYS)


class RemoteFile(AbstractBufferedFile):  # type: ignore[misc]
    """A remote file is read by range. Unlike a store's own file, it refuses a short or long reply."""

    @_as_os_errors()
    def __init__(self, url: str) -> None:
        system, path = url_to_fs(url)
        if (size := system.size(path)) is None:
            raise ValueError("the server does not report the file's size; download it first")
        super().__init__(system, path, cache_type="none", size=int(size))

    @_as_os_errors()
    def _fetch_range(self, start: int, end: int) -> bytes:
        end = min(end, self.size)
        data: bytes = self.fs.cat_file(self.path, start=start, end=end)
        if len(data) != end - start:
            raise ValueError("the server did not send the requested part of the file; download it first")
        return data
