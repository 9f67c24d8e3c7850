"""From the rows of a run to the job that is priced."""

import numpy as np
from numpy.typing import NDArray

from tokcheck.checks.facts import FileFacts
from tokcheck.checks.setup import Setup
from tokcheck.cost.estimate import Requests, Workload, token_range
from tokcheck.model.size import measured_size
from tokcheck.model.spec import Size


def workload_of(
    files: list[FileFacts], lengths: NDArray[np.int32] | None = None, is_exact: bool = False
) -> Workload | None:
    """None when no row has tokens. `lengths` replace those of the files' rows.

    The model's size comes from its config unless it has to be exact, which may take the network.
    """
    counted = [file for file in (training_files(files) if lengths is None else files) if file.setup.model]
    if not counted:
        return None
    if lengths is None:
        lengths = np.concatenate([_cut(file.rows["length"], file.setup) for file in counted])
    else:
        lengths = _cut(lengths, counted[0].setup)
    if not lengths.any():
        return None
    billed = sum(int(file.rows["billed"].sum(dtype=np.int64)) for file in counted)
    setup = counted[0].setup
    return Workload(
        lengths=lengths,
        shorter=np.concatenate(
            [lengths[:0], *(_shorter(file) for file in counted if _method(file) == "DPO")]
        ),
        total=billed,
        limit=setup.limit,
        method=_method(counted[0]),
        is_estimate=setup.is_estimate,
        size=_size(setup, is_exact or bool(setup.settings.gpu)),
        requests=_requests(counted),
        count_range=setup.count_range,
    )


def true_range(tokens: int, setups: list[Setup]) -> tuple[int, int]:
    """The least and the most that a count may stand for. They differ only where it is an estimate."""
    ends = [end for setup in setups for end in setup.count_range] or [1]
    return token_range(tokens, (min(ends), max(ends)))


def training_files(files: list[FileFacts]) -> list[FileFacts]:
    """Without the evaluation splits of a dataset, unless it has no others."""
    return [file for file in files if not file.source.is_for_evaluation] or files


def _method(file: FileFacts) -> str:
    return file.shaping.shape.method if file.shaping.shape else "SFT"


def _shorter(file: FileFacts) -> NDArray[np.int32]:
    billed = file.rows[file.rows["billed"] > 0]
    return _cut(billed["tokens"] - billed["length"], file.setup)


def _cut(lengths: NDArray[np.int32], setup: Setup) -> NDArray[np.int32]:
    return lengths[lengths >= 0].clip(max=min(setup.limit or 2**31, 2**31 - 1))


def _size(setup: Setup, is_exact: bool) -> Size | None:
    assert setup.model is not None
    if setup.settings.params:
        return Size(round(setup.settings.params), 0, None, "--params")
    return measured_size(setup.model.base) if is_exact and not setup.model.hosted else setup.model.config.size


def _requests(files: list[FileFacts]) -> Requests | None:
    number, read, written = (
        sum(int(file.measures[name].sum(dtype=np.int64)) for file in files)
        for name in ("requests", "read", "written")
    )
    return Requests(read / number, written / number) if number else None
