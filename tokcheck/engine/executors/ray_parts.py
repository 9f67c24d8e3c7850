"""Process files on a cluster. A task takes a part of a file, reads it itself, and runs its chunks."""

import math
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from tokcheck.analysis.dedup.keys import Hashes, HashesTotal
from tokcheck.collectors.hashes import RowHashes
from tokcheck.core.errors import TokcheckError
from tokcheck.engine.executors import ray_tasks as tasks
from tokcheck.engine.executors.ray_grouping import Kept, colliding
from tokcheck.engine.merge import LatePart
from tokcheck.engine.plan import Plan
from tokcheck.engine.process import ChunkResult, cut_chunks, process_batch
from tokcheck.io.chunks import CHUNK_BYTES
from tokcheck.io.readers.jsonl import JsonLines
from tokcheck.io.remote import is_url
from tokcheck.io.source import Source

_LARGEST_PART = 32 << 20
_PARTS_FOR_A_CORE = 4
# Of a file that cannot be entered in the middle. Each task reads past all that comes before its part.
_MOST_PARTS = 16


class FileRange(NamedTuple):
    """A range has the chunks that begin in [start, end) of a file on disk."""

    file: int
    start: int
    end: float


def process_on_cluster(plan: Plan) -> Generator[ChunkResult | LatePart, None, None]:
    """Yield each chunk's result without its hashes, and then those of the hashes that the rules need."""
    width, shipped = tasks.cluster_width(plan.settings), tasks.ship(plan)
    parts, kept = list(_parts(plan, width)), []
    rows: Counter[int] = Counter()
    weights: Counter[int] = Counter()
    ends: Counter[int] = Counter()
    started = (tasks.submit(run_part, shipped, part, results=2) for part in parts)
    with closing(tasks.in_order(started, width)) as finished:
        for (file, _, _), (results, (hashes,)) in zip(parts, finished, strict=True):
            rows_before = rows[file]
            for result in results:
                if result.chunk.start != ends[file]:
                    raise _read_otherwise(plan.files[file].source)
                ends[file] = result.chunk.end
                weights[file] += result.chunk.weight
                rows[file] += result.rows
                yield result
            if rows[file] > rows_before and any(
                isinstance(each, RowHashes) for each in plan.files[file].collectors
            ):
                kept.append(Kept(hashes, file, rows_before, rows[file] - rows_before))
    for file, job in enumerate(plan.files):
        if not job.source.problem and weights[file] != job.source.stream.size:
            raise _read_otherwise(job.source)
    if kept:
        yield from colliding(kept, len(plan.checked), width)


def _read_otherwise(source: Source) -> TokcheckError:
    return TokcheckError(
        f"Ray's nodes read different data from {source.path}: the file changed, or a read failed."
    )


def _parts(plan: Plan, width: int) -> Iterator[FileRange]:
    size = min(max(CHUNK_BYTES, plan.content_bytes // (_PARTS_FOR_A_CORE * width)), _LARGEST_PART)
    for file, job in enumerate(plan.files):
        source = job.source
        count = max(1, source.content_bytes // size)
        can_seek = isinstance(source.reader, JsonLines) and source.stream.seekable
        count = count if can_seek else min(count, _MOST_PARTS)
        starts = [source.stream.size * at // count for at in range(count)]
        yield from (FileRange(file, int(start), end) for start, end in pairwise([*starts, math.inf]))


def run_part(plan: Plan, part: FileRange) -> tuple[list[ChunkResult], Hashes]:
    job, results, total = plan.files[part.file], [], HashesTotal()
    _require_the_same(job.source)
    passed = rows = 0
    for chunk in cut_chunks(job):
        if passed >= part.start:
            result = process_batch(plan, part.file, chunk)
            if hashes := result.parts.pop(RowHashes, None):
                total.add(hashes, rows)
            rows += result.rows
            results.append(result)
        if (passed := passed + chunk.weight) >= part.end:
            break
    return results, total.hashes


def _require_the_same(source: Source) -> None:
    """Refuse a file that this node lacks, which would otherwise be reported as damaged."""
    if source.problem or is_url(source.stream.file):
        return
    if sum(path.stat().st_size for path in map(Path, source.files) if path.is_file()) != source.stream.size:
        raise TokcheckError(
            f"A Ray node has no {source.stream.file}, or has a different file at that path: "
            "put the data on storage that every node shares, or give its URL."
        )
