"""Share the parked chunks of `prepare` out to the workers that write them, and collect what they wrote."""

import shutil
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path

from tokcheck.dataset.ledger import Decided, Sorted, Writing, write_lot
from tokcheck.dataset.spill import Reason
from tokcheck.dataset.splits import Division
from tokcheck.engine.executors.dispatch import mapped
from tokcheck.engine.findings import storable
from tokcheck.engine.run import Observer, Run

# Of input. A lot becomes one shard of each split, about three times its size.
_LARGEST_LOT = 128 << 20
_SMALLEST_LOT = 8 << 20
_USUAL_LOTS = 4


def write_lots(run: Run, division: Division, writing: Writing, rejects: Path, observer: Observer) -> Sorted:
    total, lots = Sorted(), _lots(run, division)
    observer.begin("Writing", sum(map(len, lots)))
    with closing(mapped(run.plan, write_lot, writing, [(lot,) for lot in lots])) as finished:
        for lot, done in zip(lots, finished, strict=True):
            total.add(done)
            for chunk in lot:
                chunk.spool.path.unlink()
            observer.advance(len(lot))
    with rejects.open("wb") as joined:
        for part in total.rejects:
            with part.open("rb") as opened:
                shutil.copyfileobj(opened, joined)
    return total


def _lots(run: Run, division: Division) -> list[list[Decided]]:
    """They depend on the data alone, so that the folder is the same wherever it is written."""
    chunks = list(_decided(run, division))
    content = sum(chunk.spool.content_bytes for chunk in chunks)
    count = max(-(-content // _LARGEST_LOT), min(_USUAL_LOTS, content // _SMALLEST_LOT // 2 * 2), 1)
    if run.plan.output_format == "jsonl" or run.plan.files[0].context.target.upload:
        count = 1  # These are one file for each split.
    numbers, passed = [], 0
    for chunk in chunks:
        numbers.append(min(passed * count // max(content, 1), count - 1))
        passed += chunk.spool.content_bytes
    return [
        [chunk for _, chunk in lot]
        for _, lot in groupby(zip(numbers, chunks, strict=True), lambda pair: pair[0])
    ]


def _decided(run: Run, division: Division) -> Iterator[Decided]:
    dropped = sorted(run.dropped, reverse=True)
    for file, total in enumerate(run.total.files[: len(run.files)]):
        path = storable(total.job.source.path)
        for spool in total.spools:
            end = spool.rows_before + spool.rows
            own: dict[int, list[Reason]] = {}
            while dropped and dropped[-1] <= (file, end):
                own[dropped[-1][1]] = run.dropped[dropped[-1]]
                dropped.pop()
            moved = division.moved(file, spool.rows_before, end)
            yield Decided(file, path, spool, own, division.splits[file], moved)
