"""Run tasks in worker processes on this machine, each of which has a pair of pipes to itself.

ProcessPoolExecutor does not serve: it waits for ever on a worker that is killed halfway through sending its
result, and each worker that it spawns runs the calling script again.
"""

import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from queue import SimpleQueue
from typing import IO, Any, TypeVar, cast

from tokcheck.core.errors import TokcheckError
from tokcheck.core.process import ENDING_SIGNALS, tune_memory, use_one_thread
from tokcheck.model.loading.preload import finish_loading

# Enough to keep a worker busy while the parent merges, and few enough to bound memory.
_TASKS_AHEAD = 3
# A worker sends this line first. What comes before it was printed while its interpreter started.
_READY = b"tokcheck is ready\n"
_KILLED = "A worker process was killed, perhaps for lack of memory: try fewer --jobs."

Result = TypeVar("Result")
# Tasks go into the first, and results come out of the second.
Pipes = tuple[IO[bytes], IO[bytes]]


def in_workers(
    count: int, may_fork: bool, work: Callable[..., Result], tasks: Iterable[tuple[Any, ...]]
) -> Iterator[Result]:
    """Yield each task's result in order."""
    pending: deque[Future[Result]] = deque()
    with worker_pool(count, may_fork, work) as submit:
        for task in tasks:
            pending.append(submit(task))
            if len(pending) >= _TASKS_AHEAD * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def worker_pool(
    count: int, may_fork: bool, work: Callable[..., Result]
) -> Iterator[Callable[[tuple[Any, ...]], Future[Result]]]:
    """Start workers, and give a function that submits a task. Leaving kills them.

    A fork spares the imports, but is unsafe beside a script.
    """
    forks = may_fork and sys.platform == "linux" and multiprocessing.get_start_method(True) in (None, "fork")
    idle: SimpleQueue[Pipes] = SimpleQueue()

    def run(task: tuple[Any, ...]) -> Result:
        pipes = idle.get()
        try:
            _send(task, pipes[0])
            result, error = pickle.load(pipes[1])
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            raise TokcheckError(_KILLED) from None
        finally:
            idle.put(pipes)
        if error:
            raise error
        return cast(Result, result)

    with ExitStack() as stack:
        threads = ThreadPoolExecutor(count)
        stack.callback(threads.shutdown, cancel_futures=True)  # It waits, so it comes after the kills.
        started: list[Pipes] = []
        for _ in range(count):
            started.append(stack.enter_context(_forked(work, started) if forks else _spawned()))
        for pipes in started:
            next((line for line in pipes[1] if line.endswith(_READY)), None)
            with suppress(OSError):  # Its first task reports a worker that has died.
                _send(None if forks else work, pipes[0])
            idle.put(pipes)
        yield lambda task: threads.submit(run, task)


@contextmanager
def _forked(work: Callable[..., Any], others: list[Pipes]) -> Iterator[Pipes]:
    finish_loading()
    (tasks, to_worker), (from_worker, results) = _pipe(), _pipe()
    # It closes the parent's ends, so that it learns of the parent's death by the end of its tasks.
    foreign = [to_worker, from_worker, *chain(*others)]
    worker = multiprocessing.get_context("fork").Process(target=_serve, args=(tasks, results, work, foreign))
    with tasks, results:
        worker.start()
    try:
        yield to_worker, from_worker
    finally:
        worker.kill()  # It holds nothing worth keeping, and freeing a tokenizer takes time.
        worker.join()
        _close(to_worker, from_worker)


@contextmanager
def _spawned() -> Iterator[Pipes]:
    worker = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        start_new_session=True,  # Ctrl-C would otherwise reach it while it is still importing.
    )
    assert worker.stdin is not None
    assert worker.stdout is not None
    try:
        yield worker.stdin, worker.stdout
    finally:
        worker.kill()
        worker.wait()
        _close(worker.stdin, worker.stdout)


def _pipe() -> Pipes:
    reader, writer = os.pipe()
    return os.fdopen(reader, "rb"), os.fdopen(writer, "wb")


def _close(*pipes: IO[bytes]) -> None:
    for pipe in pipes:
        with suppress(OSError):  # What is left of a task cannot be flushed to a worker that is gone.
            pipe.close()


def _send(value: object, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def _serve(tasks: IO[bytes], results: IO[bytes], work: Any = None, foreign: Sequence[IO[bytes]] = ()) -> None:
    """Answer each task with its result and its error, until the parent is gone."""
    _close(*foreign)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    for number in ENDING_SIGNALS:
        signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else signal.SIG_IGN)
    use_one_thread()
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        results.write(_READY)
        results.flush()
        work = pickle.load(tasks) or work
        gc.freeze()
        tune_memory()
        while True:
            task = pickle.load(tasks)
            try:
                answer: tuple[Any, Exception | None] = work(*task), None
            except Exception as error:
                error.add_note(traceback.format_exc())
                answer = None, error
            _send(answer, results)


if __name__ == "__main__":
    # Whatever a library prints must not get among the results.
    own_results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    _serve(sys.stdin.buffer, own_results)
