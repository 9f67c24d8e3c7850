"""Worker processes on this machine."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from multiprocessing.context import BaseContext, SpawnContext, SpawnProcess
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import Any, TypeVar

from tokcheck.core.errors import TokcheckError
from tokcheck.core.process import ENDING_SIGNALS, tune_memory, use_one_thread
from tokcheck.model.loading.preload import finish_loading

# Enough to keep a worker busy while the parent merges, and few enough to bound memory.
_TASKS_AHEAD = 3
_SECONDS_BETWEEN_LOOKS = 0.5

Result = TypeVar("Result")

_work: Callable[..., Any] | None = None


def in_workers(
    count: int,
    is_library_call: bool,
    function: Callable[..., Result],
    shared: object,
    tasks: Iterable[tuple[Any, ...]],
) -> Iterator[Result]:
    finish_loading()
    pool = ProcessPoolExecutor(count, _context(is_library_call), _start_worker, (partial(function, shared),))
    results = pool._result_queue
    pending: deque[Future[Result]] = deque()
    workers: set[BaseProcess] = set()

    def oldest() -> Result:
        # The pool does not notice a worker that is killed halfway through sending its result.
        while not wait([pending[0]], _SECONDS_BETWEEN_LOOKS).done:
            if not all(worker.is_alive() for worker in workers):
                raise BrokenProcessPool
        return pending.popleft().result()

    try:
        for task in tasks:
            pending.append(pool.submit(_run, *task))
            workers.update(pool._processes.values())
            if len(pending) >= _TASKS_AHEAD * count:
                yield oldest()
        while pending:
            yield oldest()
    except BrokenProcessPool:
        raise TokcheckError(
            "A worker process was killed, perhaps for lack of memory: try fewer --jobs."
        ) from None
    finally:
        workers.update(pool._processes.values())
        # Workers hold nothing worth keeping, and freeing a tokenizer piece by piece takes time.
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.join()
        # Or the pool's thread would wait for the rest of a result, and keep a script from ending.
        results._writer.close()  # type: ignore[attr-defined]


def _context(is_library_call: bool) -> BaseContext:
    """Fork spares each worker the imports, but is not safe beside a script's threads and GPU state."""
    if is_library_call:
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
    for number in ENDING_SIGNALS:
        signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else signal.SIG_IGN)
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
