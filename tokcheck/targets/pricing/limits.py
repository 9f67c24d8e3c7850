"""Work out what each candidate max_length would do to the data, and recommend one."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tokcheck.core.wording import count
from tokcheck.targets.pricing.batches import packed_sequences, padded_sum

_SMALLEST = 16
# So few rows may be given up to halve the limit twice.
_OUTLIERS = 0.01


@dataclass(frozen=True)
class Extents:
    """These arrays have an entry for each row that has tokens."""

    lengths: NDArray[np.int32]
    # The tokens that a limit must leave for the first of its answers to begin, and for the last to end.
    # Both are 0 for a row that has no answer, as plain text.
    answer_starts: NDArray[np.int32]
    answer_ends: NDArray[np.int32]
    tokens: NDArray[np.int32]


@dataclass(frozen=True)
class Candidate:
    """A candidate is one limit, with what it would cut and waste."""

    max_length: int
    rows_cut: int
    answers_cut: int
    answers_lost: int
    tokens_kept: int
    # The share of a padded batch that is padding.
    padding_waste: float
    packed_sequences: int


@dataclass(frozen=True)
class Advice:
    candidates: list[Candidate]
    max_length: int
    reason: str


def smallest_limit_for(length: int) -> int:
    """Give the smallest power of two that holds this length."""
    return 1 << max(length - 1, _SMALLEST - 1).bit_length()


def advise(rows: Extents, window: int | None, given: int | None, batch_size: int) -> Advice:
    """Compare the `given` limit and the powers of two within the model's `window`, and choose one."""
    longest, median = int(rows.lengths.max()), float(np.median(rows.lengths))
    limits = [2**power for power in range(4, smallest_limit_for(longest).bit_length())]
    limits = [each for each in limits if 2 * each >= median] or limits[-1:]
    if window and limits[-1] > window:
        limits = [*(each for each in limits if each < window), window]
        limits = limits if len(limits) > 1 else [window // 2 or 1, window]
    by_limit = {each: _candidate(rows, each, batch_size) for each in sorted({*limits, given or limits[0]})}
    best, reason = _recommend([by_limit[each] for each in limits], len(rows.lengths))
    return Advice(list(by_limit.values()), best, reason)


def _candidate(rows: Extents, limit: int, batch_size: int) -> Candidate:
    cap = min(limit, 2**31 - 1)
    kept = np.minimum(rows.lengths, cap)
    is_lost = rows.answer_starts > cap
    in_longer = int(kept.sum(dtype=np.int64))
    # The row's other sides are no longer than its longest, so there are at least this many.
    rest = rows.tokens - rows.lengths
    sides = -(-rest.astype(np.int64) // np.maximum(rows.lengths, 1))
    return Candidate(
        max_length=limit,
        rows_cut=int((rows.lengths > cap).sum()),
        answers_cut=int(((rows.answer_ends > cap) & ~is_lost).sum()),
        answers_lost=int(is_lost.sum()),
        tokens_kept=in_longer + int(np.minimum(rest, cap * sides).sum()),
        padding_waste=round(max(0, 1 - in_longer / (padded_sum(kept, batch_size) or 1)), 4),
        packed_sequences=packed_sequences(kept, cap),
    )


def _recommend(candidates: list[Candidate], rows: int) -> tuple[int, str]:
    largest = candidates[-1]
    enough = next((each for each in candidates if each.rows_cut <= _OUTLIERS * rows), None)
    mend = "`prepare --overlong truncate` may make them fit"
    if enough is None:
        cut = f"{count(largest.rows_cut, 'row')} ({largest.rows_cut / rows:.1%})"
        return largest.max_length, f"it is the most that the model allows, and still cuts {cut}; {mend}"
    if not largest.rows_cut and largest.max_length <= 2 * enough.max_length:
        return largest.max_length, "it is the smallest of these that cuts no row"
    more = f"keeping every row whole needs {largest.max_length:,}"
    if largest.rows_cut:
        more = "no limit that the model allows keeps every row whole"
    cut = f"{count(enough.rows_cut, 'row')} ({enough.rows_cut / rows:.2%})"
    return enough.max_length, f"it cuts only {cut}, and {more}; {mend}"
