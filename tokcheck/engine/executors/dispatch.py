"""Run tasks here, in worker processes or on a Ray cluster, and give their results in input order."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from typing import Any, TypeVar

from tokcheck.core.process import use_one_thread
from tokcheck.engine.findings import Findings
from tokcheck.engine.merge import LateHashes
from tokcheck.engine.plan import Plan
from tokcheck.engine.process import ChunkResult, chunks_of, run_chunk

Result = TypeVar("Result")


def results_of(plan: Plan, so_far: list[Findings]) -> Generator[ChunkResult | LateHashes, None, None]:
    """`so_far` has each file's findings as they are merged. Close the generator to stop the workers."""
    if plan.settings.is_on_ray:
        from tokcheck.engine.executors.ray_parts import results_on_cluster

        return results_on_cluster(plan)
    chunks = (
        (file, chunk, so_far[file].filled())
        for file, job in enumerate(plan.files)
        for chunk in chunks_of(job)
    )
    return mapped(plan, run_chunk, plan, chunks)


def mapped(
    plan: Plan, function: Callable[..., Result], shared: object, tasks: Iterable[tuple[Any, ...]]
) -> Generator[Result, None, None]:
    """`function(shared, *task)` for each task. A worker gets `shared` once, and may be given a task twice."""
    workers = min(plan.workers, len(tasks)) if isinstance(tasks, list) else plan.workers
    if plan.settings.is_on_ray:
        from tokcheck.engine.executors import ray_tasks as cluster

        shipped = cluster.ship(shared)
        started = (cluster.submit(function, shipped, *task) for task in tasks)
        with closing(cluster.in_order(started, cluster.width_of(plan.settings))) as finished:
            yield from (result for result, _ in finished)
    elif workers > 1:
        from tokcheck.engine.executors.processes import in_workers

        yield from in_workers(workers, plan.is_library_call, function, shared, tasks)
    else:
        if plan.settings.jobs == 1 and not plan.is_library_call:
            use_one_thread()
        yield from (function(shared, *task) for task in tasks)
