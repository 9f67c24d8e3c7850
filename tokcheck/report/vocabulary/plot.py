"""Draw the picture of `vocab sweep --plot`: R² by size, and frequency by rank on log-log axes."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tokcheck.analysis.vocab.zipf import zipf_fit
from tokcheck.commands.vocab.sweep import Sweep
from tokcheck.core.errors import TokcheckError
from tokcheck.io.writers.single import FileKind, check_replaceable, write_file

_FORMATS = (".png", ".svg", ".pdf")
_POINTS = 400
# It is stored in each picture, by which an earlier one is known.
_TITLE = "tokcheck vocab sweep"
_PLOT = FileKind(
    lambda file: _TITLE.encode() in file.read_bytes(),
    "--plot would replace {}, which is not an earlier plot: choose another name.",
)


def check_plot_name(output: Path) -> None:
    if output.suffix.lower() not in _FORMATS:
        raise TokcheckError(f"--plot draws PNG, SVG or PDF: end {output} in one of {', '.join(_FORMATS)}.")
    check_replaceable(output, _PLOT)


def write_plot(sweep: Sweep, output: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.4), layout="constrained")
    curve, ranks = figure.subplots(1, 2)
    _draw_curve(sweep, curve)
    _draw_ranks(sweep, ranks)
    for axes in (curve, ranks):
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
    save = partial(figure.savefig, format=output.suffix.lower()[1:], dpi=150, metadata={"Title": _TITLE})
    write_file(output, _PLOT, save, sweep.material.reading.outcome.stamps)


def _draw_curve(sweep: Sweep, axes: Any) -> None:
    sizes = [each.size for each in sweep.scores]
    axes.semilogx(sizes, [np.nan if each.r2 is None else each.r2 for each in sweep.scores], "o-", label="R²")
    marks = (
        ("Recommended", sweep.recommendation.size, "tab:green", "--"),
        ("Paper's rule", sweep.paper.size, "grey", ":"),
    )
    for label, size, colour, style in marks:
        if size:
            axes.axvline(size, color=colour, linestyle=style, label=f"{label}: {size:,}")
    shown = sizes[:: len(sizes) // 8 + 1]
    axes.set_xticks(shown, [f"{size:,}" for size in shown])
    axes.set_xticks([], minor=True)
    domain = sweep.material.domain.label
    axes.set(title=f"Fit to Zipf's law, on {domain}", xlabel="Vocabulary size", ylabel="R²")


def _draw_ranks(sweep: Sweep, axes: Any) -> None:
    sizes, chosen = list(sweep.frequencies), sweep.recommendation.size
    colours = {sizes[0]: "tab:blue", chosen: "tab:green"}
    for size in sorted({sizes[0], chosen or sizes[len(sizes) // 2], sizes[-1]}):
        counts, colour = sweep.frequencies[size], colours.get(size, "tab:orange")
        ranks = np.unique(np.geomspace(1, len(counts), _POINTS).round().astype(int))
        fit = zipf_fit(counts)
        label = f"{size:,} tokens" + (f", R² {fit.r2:.3f}" if fit else "")
        axes.loglog(ranks, counts[ranks - 1], color=colour, label=label)
        if fit:
            line = np.exp(fit.intercept) * ranks**fit.slope
            axes.loglog(ranks, line, color=colour, linestyle=":", linewidth=1)
    axes.set(title="Frequency by rank, with each fitted line", xlabel="Rank", ylabel="Occurrences")
