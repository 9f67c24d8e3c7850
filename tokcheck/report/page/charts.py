"""Work out the geometry of the page's two charts, which the template draws as SVG."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tokcheck.analysis.vocab.counts import Counts
from tokcheck.analysis.vocab.zipf import ranked, zipf_fit
from tokcheck.commands.outcome import Outcome
from tokcheck.commands.stats import histogram

# The plot's place in a drawing of 520 by 260.
LEFT, RIGHT, TOP, BOTTOM = 64, 500, 26, 216
_POINTS = 200
_MOST_TICKS = 7

Tick = tuple[float, str]


@dataclass(frozen=True)
class ChartBar:
    x: float
    y: float
    width: float
    height: float
    label: str
    is_over: bool


@dataclass(frozen=True)
class LengthChart:
    columns: list[ChartBar]
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    # None where the limit lies beyond the axis, whose end it would seem to be.
    limit: Tick | None


@dataclass(frozen=True)
class RankChart:
    curve: str
    fit: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    caption: str


def _x(share: float) -> float:
    return round(LEFT + share * (RIGHT - LEFT), 1)


def _y(share: float) -> float:
    return round(BOTTOM - share * (BOTTOM - TOP), 1)


def length_chart(outcome: Outcome) -> LengthChart | None:
    lengths = np.concatenate([file.rows["length"] for file in outcome.files])
    ordered = np.sort(lengths[lengths > 0])
    if not len(ordered):
        return None
    bars = histogram(ordered, 32)
    edges = [bars[0].low - 1, *(bar.high for bar in bars)]
    limit = min((context.limit for context in outcome.contexts if context.limit), default=None)
    tallest = max(bar.rows for bar in bars)

    def x_position(length: int) -> float:
        return _x(float(np.interp(length, edges, np.linspace(0, 1, len(edges)))))

    columns = []
    for bar, (low, high) in zip(bars, pairwise(edges), strict=True):
        height = max(round((BOTTOM - TOP) * bar.rows / tallest, 1), 2 * bool(bar.rows))
        label = f"{bar.low:,} to {bar.high:,} tokens: {bar.rows:,}"
        # A bar that the limit passes through is drawn in two colours.
        cuts = [low, limit, high] if limit and low < limit < high else [low, high]
        for start, end in pairwise(cuts):
            width = round(max(x_position(end) - x_position(start) - (end == high), 0.5), 1)
            is_over = bool(limit and start >= limit and ordered[-1] > limit)
            columns.append(ChartBar(x_position(start), BOTTOM - height, width, height, label, is_over))
    step = math.ceil(len(edges) / _MOST_TICKS)
    return LengthChart(
        columns,
        [(x_position(edge), f"{edge:,}") for edge in edges[::step]],
        [(_y(rows / tallest), f"{rows:,}") for rows in dict.fromkeys((0, tallest // 2, tallest))],
        (x_position(limit), f"limit {limit:,}") if limit and edges[0] <= limit <= edges[-1] else None,
    )


def rank_chart(counts: Counts) -> RankChart | None:
    fit, used = zipf_fit(counts), ranked(counts)
    if fit is None:
        return None
    across, up = math.log(len(used)), math.log(used[0])

    def point(rank: float, count: float) -> str:
        return f"{_x(math.log(rank) / across)},{_y(math.log(count) / up)}"

    ranks = sorted({round(each) for each in np.geomspace(1, len(used), _POINTS)})
    line = ((rank, math.exp(fit.intercept) * rank**fit.slope) for rank in ranks)
    return RankChart(
        " ".join(point(rank, int(used[rank - 1])) for rank in ranks),
        " ".join(point(rank, count) for rank, count in line if 1 <= count <= used[0]),
        [(_x(math.log(each) / across), _short(each)) for each in _powers_of_ten(len(used))],
        [(_y(math.log(each) / up), _short(each)) for each in _powers_of_ten(int(used[0]))],
        f"{len(used):,} distinct tokens, with the template's. The dotted line is the fit to Zipf's law: "
        f"slope {fit.slope:.2f}, R² {fit.r2:.3f}.",
    )


def _powers_of_ten(most: int) -> list[int]:
    return [10**power for power in range(len(str(most)))]


def _short(power: int) -> str:
    return f"{power // 10**6:,}M" if power >= 10**6 else f"{power:,}"
