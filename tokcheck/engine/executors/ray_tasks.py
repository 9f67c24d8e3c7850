"""Connect to a Ray cluster, and run functions on it. Ray schedules them, and repeats those that are lost."""

import contextlib
import logging
import os
import pickle
import signal
import socket
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

from tokcheck.core.errors import TokcheckError, first_line, os_cause
from tokcheck.core.process import tune_memory, use_one_thread
from tokcheck.core.settings.declared import RunSettings
from tokcheck.core.version import __version__

# Before the import, which reads them. Ray sends usage statistics only from a cluster that it starts.
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ.setdefault("RAY_IGNORE_UNHANDLED_ERRORS", "1")
try:
    import ray
except ImportError:
    raise TokcheckError("--executor ray needs Ray: install tokcheck with its extra, as `.[ray]`.") from None

_RETRIES = 10
_TASKS_AHEAD = 2
_CONNECT_SECONDS = 10
_STOP_SECONDS = 5

# What this worker last unpacked, by its reference.
_unpacked: dict[Any, tuple[str, Any]] = {}


@contextlib.contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Connect for the length of a run. A script's own connection is used as it is, and left open."""
    if ray.is_initialized():
        yield
        return
    address = address or os.environ.get("RAY_ADDRESS") or "auto"
    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        host, _, port = address.rpartition("/")[2].rpartition(":")
        if port.isdigit():  # Ray itself would try for minutes.
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:  # Which ones there are depends on the kind of address.
        cause = os_cause(error) if isinstance(error, OSError) else first_line(error)
        advice = "give its head as --ray-address HOST:PORT"
        raise TokcheckError(f"Cannot connect to a Ray cluster at {address} ({cause}): {advice}.") from None
    if on_termination is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_termination)  # Ray has put in a handler of its own.
    # Ray prints the loss of a node on standard output, which is the report's.
    with contextlib.redirect_stdout(sys.stderr):
        try:
            yield
        finally:
            ray.shutdown()


def cluster_width(settings: RunSettings) -> int:
    """Say how many tasks keep the cluster busy. More --jobs than it has cores make it scale up."""
    return settings.jobs or max(1, int(ray.cluster_resources().get("CPU", 0)))


def ship(shared: object) -> list[Any]:
    """Have Ray send a value to each node once. Outside a list, it would be unpacked anew for every task."""
    return [ray.put((__version__, str(Path.cwd()), pickle.dumps(shared)))]


def submit(function: Callable[..., Any], shipped: list[Any], *arguments: Any, results: int = 1) -> list[Any]:
    """Start `function(shared, *arguments)`, and give a reference to each of the values that it returns."""
    references = _task.options(num_returns=results, name=f"tokcheck {function.__name__}").remote(
        function, shipped, *arguments
    )
    return references if results > 1 else [references]


def in_order(started: Iterable[list[Any]], width: int) -> Generator[tuple[Any, list[Any]], None, None]:
    """Yield each task's first value, and the references to its others. It draws only a few tasks ahead."""
    pending: deque[list[Any]] = deque()

    def oldest() -> tuple[Any, list[Any]]:
        value = ray.get(pending[0][0])
        return value, pending.popleft()[1:]

    try:
        for references in started:
            pending.append(references)
            if len(pending) >= _TASKS_AHEAD * width:
                yield oldest()
        while pending:
            yield oldest()
    except ray.exceptions.RayError as error:
        raise _own_error(error) from None
    finally:
        for first, *_ in pending:
            ray.cancel(first, force=True)
        # Until they have stopped, they may write to a folder that is about to be removed.
        if pending:
            ray.wait([first for first, *_ in pending], num_returns=len(pending), timeout=_STOP_SECONDS)


def _own_error(error: Any) -> BaseException:
    cause: BaseException = getattr(error, "cause", None) or error
    if isinstance(cause, OSError):
        advice = "Every node must see the data and the output's folder at the same paths."
        return TokcheckError(
            f"A Ray node cannot use {cause.filename or 'a file'}: {os_cause(cause)}. {advice}"
        )
    if isinstance(cause, ray.exceptions.RayError | ImportError | RuntimeError):
        advice = f"Check the cluster's logs, and that every node has tokcheck {__version__}."
        return TokcheckError(f"Ray could not finish a task: {first_line(cause)}. {advice}")
    return cause  # tokcheck's own, as it would have been raised here.


def _run(function: Callable[..., Any], shipped: list[Any], *arguments: Any) -> Any:
    (reference,) = shipped
    if reference.hex() not in _unpacked:
        version, folder, packed = ray.get(reference)
        if version != __version__:
            raise TokcheckError(f"A Ray node has tokcheck {__version__}: install {version} on every node.")
        use_one_thread()
        tune_memory()
        _unpacked.clear()
        _unpacked[reference.hex()] = folder, pickle.loads(packed)
    folder, shared = _unpacked[reference.hex()]
    # Paths are relative to it. A job whose data is all at URLs needs no shared folder.
    with contextlib.chdir(folder) if Path(folder).is_dir() else contextlib.nullcontext():
        return function(shared, *arguments)


_task = ray.remote(max_retries=_RETRIES, scheduling_strategy="SPREAD")(_run)
