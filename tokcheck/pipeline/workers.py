"""Worker processes on this machine."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from multiprocessing.context import BaseContext, SpawnContext, SpawnProcess
from types import ModuleType
from typing import Any, TypeVar

from tokcheck.core.errors import TokcheckError
from tokcheck.core.memory import tune_memory, use_one_thread
from tokcheck.model.preload import finish_loading

# Enough to keep a worker busy while the parent merges, and few enough to bound memory.
_TASKS_AHEAD = 3

Result = TypeVar("Result")

_work: Callable[..., Any] | None = None


def in_workers(
    count: int,
    is_guest: bool,
    function: Callable[..., Result],
    shared: object,
    tasks: Iterable[tuple[Any, ...]],
) -> Iterator[Result]:
    finish_loading()
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(count, _context(is_guest), _start_worker, (partial(function, shared),))
    pending: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            pending.append(pool.submit(_run, *task))
            if len(pending) >= _TASKS_AHEAD * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenProcessPool:
        raise TokcheckError(
            "A worker process was killed, perhaps for lack of memory: try fewer --jobs."
        ) from None
    finally:
        # Workers hold nothing worth keeping, and freeing a tokenizer piece by piece takes time.
        pool.shutdown(wait=False, cancel_futures=True)
        workers = set(multiprocessing.active_children()) - others
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.join()


def _context(is_guest: bool) -> BaseContext:
    """Fork spares each worker the imports, but is not safe beside a script's threads and GPU state."""
    if is_guest:
        return _WithoutMain()
    usual = "fork" if sys.platform == "linux" else "spawn"
    return multiprocessing.get_context(multiprocessing.get_start_method(allow_none=True) or usual)


class _ProcessWithoutMain(SpawnProcess):
    """A spawned process runs its parent's script again, unless it cannot tell that there is one."""

    def start(self) -> None:
        main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            super().start()
        finally:
            sys.modules["__main__"] = main


class _WithoutMain(SpawnContext):
    Process = _ProcessWithoutMain


def _start_worker(work: Callable[..., Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    use_one_thread()
    gc.freeze()
    tune_memory()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _run(*task: Any) -> Any:
    assert _work is not None
    return _work(*task)
