"""Run the chunks of a plan here or in worker processes, and give their results in input order."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.context import BaseContext, SpawnContext, SpawnProcess
from types import ModuleType

import msgspec

from tokcheck.core.errors import TokcheckError
from tokcheck.core.memory import tune_memory
from tokcheck.model.preload import finish_loading
from tokcheck.pipeline.chunk import ChunkResult, run_chunk
from tokcheck.pipeline.plan import Plan
from tokcheck.read.chunks import Chunk

# Enough to keep a worker busy while the parent merges, and few enough to bound memory.
_CHUNKS_AHEAD = 3

_worker_plan: Plan | None = None


def results_of(plan: Plan) -> Generator[ChunkResult, None, None]:
    """Close the generator to stop the workers."""
    if plan.workers:
        yield from _in_workers(plan)
        return
    if plan.settings.jobs == 1 and not plan.is_guest:
        _use_one_thread()
    for file, chunk in _chunks(plan):
        yield run_chunk(plan, file, chunk)


def _chunks(plan: Plan) -> Iterator[tuple[int, Chunk]]:
    for file, job in enumerate(plan.files):
        last_named = max((each.last for each in job.setup.settings.row_ignores), default=0)
        rows = 0
        for chunk in job.source.cut():
            if rows < last_named:  # A worker cannot know its rows' numbers, so these are parsed twice.
                chunk = msgspec.structs.replace(chunk, rows_before=rows)
                rows += len(job.source.parse(chunk)[0])
            yield file, chunk


def _in_workers(plan: Plan) -> Iterator[ChunkResult]:
    finish_loading()
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(plan.workers, _context(plan), _start_worker, (plan,))
    pending: deque[Future[ChunkResult]] = deque()
    try:
        for task in _chunks(plan):
            pending.append(pool.submit(_work, *task))
            if len(pending) >= _CHUNKS_AHEAD * plan.workers:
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


def _context(plan: Plan) -> BaseContext:
    """Fork spares each worker the imports, but is not safe beside a script's threads and GPU state."""
    if plan.is_guest:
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


def _start_worker(plan: Plan) -> None:
    global _worker_plan
    _worker_plan = plan
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _use_one_thread()
    gc.freeze()
    tune_memory()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _use_one_thread() -> None:
    os.environ.update(TOKENIZERS_PARALLELISM="false", RAYON_NUM_THREADS="1", FASTOKENS_BPE_THREADS="1")


def _work(file: int, chunk: Chunk) -> ChunkResult:
    assert _worker_plan is not None
    return run_chunk(_worker_plan, file, chunk)
