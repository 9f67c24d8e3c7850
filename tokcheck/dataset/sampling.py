"""Choose the rows of a mix or a sample, and interleave them.

Each pool is shuffled by the seed and by what its rows say, so the choice does not depend on their order. All
pools are then taken from at the pace of their shares, until the budget is reached. A pool that runs out
begins again, so no row is written a third time before every other has been written twice.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tokcheck.analysis.dedup.similarity import MULTIPLIER
from tokcheck.core.settings.declared import MixUnit, RunSettings
from tokcheck.core.wording import count
from tokcheck.dataset.mixing import UNIT_NAMES, Mix, Pool
from tokcheck.io.manifest import SourceShare

Indices = NDArray[np.intp]
# Pools with equal shares would otherwise take their next rows at once, and step over the budget.
_TIE_BREAK = 1e-6


class Sample(NamedTuple):
    # The chosen parts in the order in which they are written, with a part once for each copy.
    order: Indices
    # Why the mix cannot be made.
    refusal: str | None = None


def shuffled(keys: NDArray[np.uint64], seed: int) -> Indices:
    """Order by hashes of the keys. numpy's generators are not used, since their streams may change."""
    mixed = keys ^ np.uint64(xxh3_64_intdigest(b"%d" % seed))
    for _ in range(2):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * MULTIPLIER
    return np.argsort(mixed, kind="stable")


def _sizes(parts: NDArray[Any], unit: MixUnit) -> NDArray[np.int64]:
    return np.ones(len(parts), np.int64) if unit == "rows" else parts[unit].astype(np.int64)


@dataclass(frozen=True)
class _Supply:
    """This has a pool's parts in random order, with running totals in the share's and the budget's unit."""

    pool: Pool
    parts: Indices
    by_share: NDArray[np.int64]
    by_budget: NDArray[np.int64]

    @property
    def size(self) -> int:
        return int(self.by_share[-1])

    def taken(self, amount: float) -> int:
        """Count the parts, over as many passes as it takes, whose sum comes nearest to the amount."""
        if not self.pool.share:
            return 0
        passes, rest = divmod(amount, self.size)
        below = int(np.searchsorted(self.by_share, int(rest), "right")) - 1
        return (
            int(passes) * len(self.parts) + below + bool(2 * rest >= self.by_share[below : below + 2].sum())
        )

    def spent(self, taken: int) -> int:
        passes, rest = divmod(taken, len(self.parts) or 1)
        return passes * int(self.by_budget[-1]) + int(self.by_budget[rest])

    def chosen(self, taken: int) -> Indices:
        """List the parts pass by pass, each pass in input order, so that the spills are read in order."""
        passes, rest = divmod(taken, len(self.parts) or 1)
        return np.concatenate([np.tile(np.sort(self.parts), passes), np.sort(self.parts[:rest])])


def draw(mix: Mix, parts: NDArray[Any], members: list[Indices], settings: RunSettings) -> Sample:
    """Sample the parts, which are one of PartCounts each. `members` lists those that each pool may take."""
    supplies = []
    for pool, own in zip(mix.pools, members, strict=True):
        own = own[shuffled(parts["key"][own], settings.seed)]
        totals = (
            np.append(0, np.cumsum(_sizes(parts[own], unit))) for unit in (mix.share_unit, mix.budget_unit)
        )
        supplies.append(_Supply(pool, own, *totals))
    wanted = [each for each in supplies if each.pool.share]
    if empty := next(
        (each for each in wanted if not each.size or (mix.budget and not each.by_budget[-1])), None
    ):
        return Sample(np.zeros(0, np.intp), f"{empty.pool.name} has no training row left for its share")
    scales = [each.size / each.pool.share for each in wanted]
    most = min(scales) * settings.max_repeats
    taken = _taken(supplies, _scale_for(supplies, mix.budget) if mix.budget else min(most, max(scales)))
    if any(
        number > settings.max_repeats * len(each.parts) for each, number in zip(supplies, taken, strict=True)
    ):
        return Sample(np.zeros(0, np.intp), _shortage(mix, supplies, taken, most))
    chosen = [each.chosen(number) for each, number in zip(supplies, taken, strict=True)]
    # Each pool's rows are spread evenly over the whole.
    places = np.concatenate([(np.arange(len(own)) + 0.5) / max(len(own), 1) for own in chosen])
    order = np.concatenate(chosen)[np.argsort(places, kind="stable")]
    return Sample(order, None if len(order) else f"--tokens {mix.budget} is less than one row")


def _taken(supplies: list[_Supply], scale: float) -> list[int]:
    return [each.taken(scale * each.pool.share + at * _TIE_BREAK) for at, each in enumerate(supplies)]


def _spent(supplies: list[_Supply], scale: float) -> int:
    return sum(each.spent(number) for each, number in zip(supplies, _taken(supplies, scale), strict=True))


def _scale_for(supplies: list[_Supply], budget: int) -> float:
    """Find the largest size of the mix, in the shares' unit, that stays within the budget."""
    low, high = 0.0, 1.0
    while _spent(supplies, high) <= budget:
        low, high = high, 2 * high
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if _spent(supplies, middle) <= budget else (low, middle)
    return low


def _shortage(mix: Mix, supplies: list[_Supply], taken: list[int], most: float) -> str:
    repeats, short = max(
        (
            (-(-number // len(each.parts)), each)
            for each, number in zip(supplies, taken, strict=True)
            if number
        ),
        key=lambda pair: (pair[0], -pair[1].size / pair[1].pool.share),
    )
    flag = "--rows" if mix.budget_unit == "rows" else "--tokens"
    share = f" for a share of {short.pool.share:.0%}" * (len(supplies) > 1)
    has = count(short.size, UNIT_NAMES[mix.share_unit])
    return (
        f"{short.pool.name} has {has} to train on, which is too few{share}. "
        f"Use at most {flag} {_spent(supplies, most)}, or add --max-repeats {repeats} to repeat rows"
    )


def shares_of(
    order: Indices, parts: NDArray[Any], members: dict[str, Indices], unit: MixUnit
) -> list[SourceShare]:
    """Count what was chosen from each source."""
    copies = np.bincount(order, minlength=len(parts))
    whole = max(1, int(copies @ _sizes(parts, unit)))
    return [
        SourceShare(
            path=name,
            available=len(own),
            rows=int(copies[own].sum()),
            tokens=int(copies[own] @ _sizes(parts[own], "tokens")),
            supervised_tokens=int(copies[own] @ _sizes(parts[own], "supervised")),
            share=int(copies[own] @ _sizes(parts[own], unit)) / whole,
            repeats=int(np.maximum(copies[own] - 1, 0).sum()),
            most_copies=int(copies[own].max(initial=0)),
        )
        for name, own in members.items()
    ]
