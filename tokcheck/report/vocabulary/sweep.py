"""Present the result of `tokcheck vocab sweep` as text or JSON."""

import math
from collections.abc import Iterator
from typing import Any

import msgspec

from tokcheck.analysis.vocab.corpus import RARE
from tokcheck.analysis.vocab.sizing import MIN_MEDIAN_COUNT, NEAR_BEST
from tokcheck.commands.vocab.sweep import Sweep
from tokcheck.core.wording import listed, magnitude
from tokcheck.report.layout import Entry, bar, entry_lines, paragraph, table_lines
from tokcheck.report.lines import Line
from tokcheck.report.vocabulary.shared import (
    corpus_entry,
    corpus_record,
    document,
    figure,
    reading_entries,
    share,
)

_ONLY_NEW = (
    "These sizes are for a model that is trained from scratch. A pretrained model must keep its tokenizer. "
    "R² does not measure a model's accuracy."
)


def sweep_lines(sweep: Sweep, width: int) -> Iterator[Line]:
    text = corpus_entry(sweep.corpus, sweep.material.domain.label)
    yield from entry_lines((*reading_entries(sweep.material.reading), text, _model_entry(sweep)), width)
    yield []
    yield from _table(sweep)
    training = "the training text, which is too short to hold any out"
    where = "held-out text" if sweep.corpus.held_out else training
    key = f"Bytes (per token) and Unknown are measured on {where}. Rare tokens occur fewer than {RARE} times."
    key += " Share is the embeddings' share of the model. FLOPs are relative to the smallest size."
    yield from paragraph(key, width, "dim")
    yield []
    yield from _chart(sweep, width)
    yield from entry_lines(_rule_entries(sweep), width)
    yield []
    style = "bold yellow" if sweep.recommendation.limited_by else "bold green"
    yield from paragraph(verdict(sweep), width, style)
    yield from paragraph(_ONLY_NEW, width, "dim")


def _model_entry(sweep: Sweep) -> Entry:
    model = sweep.options.architecture
    text = f"hidden size {model.hidden_size:,}, with {magnitude(model.params)} parameters besides its "
    text += "tied embeddings" if model.is_tied else "two embedding matrices"
    return "Model", [text + f" (assumed; give {' and '.join(model.assumed)})" * bool(model.assumed)]


def _table(sweep: Sweep) -> Iterator[Line]:
    rows = [
        [
            f"{each.size:,}",
            figure(each.r2, ".4f"),
            figure(each.slope, ".2f"),
            f"{each.bytes_per_token:.2f}",
            share(each.unknown_rate),
            share(each.rare_share),
            magnitude(each.embedding_parameters),
            share(each.embedding_share),
            f"{each.relative_flops:.2f}",
        ]
        for each in sweep.scores
    ]
    chosen = sweep.recommendation.size
    marked = next((at for at, each in enumerate(sweep.scores, 1) if each.size == chosen), None)
    headings = ["Size", "R²", "Slope", "Bytes", "Unknown", "Rare", "Embeddings", "Share", "FLOPs"]
    return table_lines([headings, *rows], marked, left=())


def _chart(sweep: Sweep, width: int) -> Iterator[Line]:
    curve = {each.size: each.r2 for each in sweep.scores if each.r2 is not None}
    if len(curve) < 2:
        return
    low, cells = max(0, math.ceil(min(curve.values()) * 20 - 1) / 20), min(60, width - 26)
    heading, *labels = table_lines([["Size"], *([f"{size:,}"] for size in curve)], left=())
    yield [*heading, (f"  {f'R² from {low:.2f}':<{cells - 4}}to 1", "bold")]
    for label, (size, r2) in zip(labels, curve.items(), strict=True):
        is_chosen = size == sweep.recommendation.size
        drawn = bar(max(1, round((r2 - low) / (1 - low) * cells)))
        yield [*label, "  ", (drawn + " recommended" * is_chosen, "green" if is_chosen else "cyan")]
    yield []


def _rule_entries(sweep: Sweep) -> Iterator[Entry]:
    found, paper = sweep.recommendation, sweep.paper
    if found.fit_size:
        yield "Fit", [f"{found.fit_size:,}: the smallest size within {NEAR_BEST} of the best R²"]
    if size := found.support_size:
        yield "Support", [f"{size:,}: the largest size whose median token occurs {MIN_MEDIAN_COUNT} times"]
    else:
        yield "Support", [f"at no size does the median token occur {MIN_MEDIAN_COUNT} times"]
    if paper.size:
        steps = f"steps of {paper.step:,}" if paper.step else "your sizes"
        how = f"{steps}, epsilon {paper.epsilon:g} and patience {paper.patience}"
        end = f"stops at {paper.stopped_at:,}" if paper.stopped_at else "does not stop before the sizes end"
        yield "Paper", [f"{paper.size:,}: the rule of He, Zeng and Jiang, with {how}, {end}"]
    if sweep.exhausted_at:
        unreached = listed(f"{each:,}" for each in sweep.unreached)
        lacking = f", so it cannot reach {unreached}" if unreached else ""
        yield "End", [f"{sweep.exhausted_at:,}: the text has no more pairs that occur twice{lacking}"]


def verdict(sweep: Sweep) -> str:
    size, limit = sweep.recommendation.size, sweep.recommendation.limited_by
    if size is None and limit == "embedding share":
        return "No size is recommended: even the smallest is over --max-embedding-share."
    if size is None:
        hint = "add data, or try smaller --sizes" if sweep.options.sizes else "add data"
        return f"No size is recommended. The corpus is too small to tell: {hint}."
    reasons = {
        None: ".",
        "corpus size": ", limited by corpus size: there is too little text to judge larger sizes.",
        "largest size": ", but the sweep ends below twice that size: try larger --sizes.",
        "embedding share": ", limited by --max-embedding-share.",
    }
    return f"Recommended size: {size:,}{reasons[limit]}"


def sweep_record(sweep: Sweep) -> dict[str, Any]:
    found = msgspec.structs.asdict(sweep.recommendation)
    return {
        "recommended": found.pop("size"),
        **found,
        "paper_rule": sweep.paper,
        "exhausted_at": sweep.exhausted_at,
        "unreached": sweep.unreached,
        "architecture": sweep.options.architecture,
        "sizes": sweep.scores,
    }


def sweep_json(sweep: Sweep) -> str:
    reading, domain = sweep.material.reading, sweep.material.domain.name
    return document(reading, corpus_record(sweep.corpus), domain=domain, **sweep_record(sweep))
