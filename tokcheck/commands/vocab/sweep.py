"""`vocab sweep` trains one BPE, and scores it at each size."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tokcheck.analysis.vocab import sizing
from tokcheck.analysis.vocab.corpus import RARE, Corpus, texts_in, total_size
from tokcheck.analysis.vocab.counting import count_by_word, count_tokens
from tokcheck.analysis.vocab.counts import Counts
from tokcheck.analysis.vocab.merges import MergeHistory
from tokcheck.analysis.vocab.training import train_plain_bpe
from tokcheck.analysis.vocab.zipf import ranked, zipf_fit
from tokcheck.commands.vocab.material import Material, read_material
from tokcheck.commands.vocab.reading import while_waiting
from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings.config import Configuration
from tokcheck.core.settings.declared import without_model
from tokcheck.engine.observer import Observer
from tokcheck.engine.planning import planned
from tokcheck.engine.sources import OpenOptions

HELD_OUT = 0.05


@dataclass(frozen=True)
class SweepOptions:
    # None for the domain's grid.
    sizes: tuple[int, ...] | None
    architecture: sizing.Architecture
    max_embedding_share: float | None = None
    # The defaults of the authors' code. The paper gives none.
    epsilon: float = 0.001
    patience: int = 2


@dataclass(frozen=True)
class Sweep:
    material: Material
    corpus: Corpus
    options: SweepOptions
    scores: list[sizing.Score]
    # The counts at each size, from the commonest token.
    frequencies: dict[int, Counts]
    # The size at which no pair of tokens was left that occurs twice, and the sizes asked for beyond it.
    exhausted_at: int | None
    unreached: list[int]
    recommendation: sizing.Recommendation
    paper: sizing.PaperRule


def sweep(
    paths: Sequence[str],
    configuration: Configuration,
    observer: Observer,
    domain: str | None,
    megabytes: float | None,
    options: SweepOptions,
) -> Sweep:
    with planned(paths, configuration, observer, OpenOptions(without_model)) as plan:
        material = read_material(plan, observer, domain, megabytes)
    return run_sweep(material, options, observer)


def run_sweep(material: Material, options: SweepOptions, observer: Observer) -> Sweep:
    domain, corpus = material.domain, material.corpus.holding_out(HELD_OUT)
    asked = sorted(set(options.sizes or sizing.grid(*domain.ends)))
    # The trainer reserves room for the size that it is given, and each merge takes two of the text's bytes.
    goal = min(asked[-1], total_size(corpus.learning) + 257)
    trained = while_waiting(observer, "Training", train_plain_bpe, texts_in(corpus.learning), domain, goal)
    history = MergeHistory(trained)
    if options.sizes and asked[0] < history.alphabet:
        raise TokcheckError(
            f"--sizes has {asked[0]:,}, but the text's alphabet alone takes {history.alphabet:,} tokens."
        )
    is_exhausted = history.largest < asked[-1]
    sizes = sorted({size for size in asked if history.alphabet <= size < history.largest} | {history.largest})
    start, step = domain.paper_steps
    steps = range(max(start, history.alphabet), history.largest + 1, step)
    paper_sizes = [size for size in asked if size in sizes] if options.sizes else list(steps)

    observer.begin("Counting", total_size(corpus.learning) + total_size(corpus.held_out))
    count = partial(count_by_word if domain.name == "text" else count_tokens, advance=observer.advance)
    curve, learnt = {}, {}
    every = [*{*sizes, *paper_sizes}]
    for size, counts, _ in history.counts_at(every, partial(count, passages=corpus.learning)):
        if size in paper_sizes and (fit := zipf_fit(counts)):
            curve[size] = fit.r2
        if size in sizes:
            learnt[size] = counts
    # The tokens and the unknown ones at each size: of the held-out text, or else of the text itself.
    tried = {size: (int(counts.sum()), 0) for size, counts in learnt.items()}
    if corpus.held_out:
        held_out = history.counts_at(sizes, partial(count, passages=corpus.held_out))
        tried = {size: (int(counts.sum()) + unknown, unknown) for size, counts, unknown in held_out}

    model, text_bytes = options.architecture, total_size(corpus.held_out or corpus.learning)
    flops = {size: tried[size][0] * model.flops_per_token(size) for size in sizes}
    scores = [_score(learnt[at], *tried[at], text_bytes, model, flops[at] / flops[sizes[0]]) for at in sizes]
    paper_step = None if options.sizes else step
    return Sweep(
        material=material,
        corpus=corpus,
        options=options,
        scores=scores,
        frequencies={size: ranked(learnt[size]) for size in sizes},
        exhausted_at=history.largest if is_exhausted else None,
        unreached=[size for size in options.sizes or () if size > history.largest],
        recommendation=sizing.recommend(scores, is_exhausted, options.max_embedding_share),
        paper=sizing.paper_rule(sorted(curve.items()), options.epsilon, options.patience, paper_step),
    )


def _score(
    counts: Counts, tokens: int, unknown: int, text_bytes: int, model: sizing.Architecture, flops: float
) -> sizing.Score:
    """Score a size by its `counts` in the text that was learnt from, and by totals of the held-out text."""
    size, fit = len(counts), zipf_fit(counts)
    return sizing.Score(
        size=size,
        r2=fit.r2 if fit else None,
        slope=fit.slope if fit else None,
        bytes_per_token=text_bytes / tokens,
        unknown_rate=unknown / tokens,
        rare_share=float((counts < RARE).mean()),
        median_count=float(np.median(ranked(counts))),
        embedding_parameters=model.embedding_parameters(size),
        embedding_share=model.embedding_share(size),
        relative_flops=flops,
    )
