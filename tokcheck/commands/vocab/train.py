"""`vocab train` trains a new tokenizer, of the given size or of the one that a sweep recommends."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tokcheck.analysis.vocab.corpus import RARE, texts_in, total_size
from tokcheck.analysis.vocab.counting import count_tokens
from tokcheck.analysis.vocab.sizing import Architecture
from tokcheck.analysis.vocab.training import SPECIAL_TOKENS, Algorithm, train_tokenizer
from tokcheck.analysis.vocab.zipf import zipf_fit
from tokcheck.commands.vocab.folder import TOKENIZER, publish, save_trained
from tokcheck.commands.vocab.material import Material, read_material
from tokcheck.commands.vocab.reading import while_waiting
from tokcheck.commands.vocab.sweep import Sweep, SweepOptions, run_sweep
from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings.config import Configuration
from tokcheck.core.settings.declared import without_model
from tokcheck.engine.observer import Observer
from tokcheck.engine.planning import planned
from tokcheck.engine.sources import OpenOptions
from tokcheck.io.writers.folder import staged


@dataclass(frozen=True)
class TrainOptions:
    output: Path
    overwrite: bool
    domain: str | None
    megabytes: float | None
    algorithm: Algorithm
    # None to take the sweep's.
    size: int | None
    markers: tuple[str, ...]


@dataclass(frozen=True)
class Trained:
    material: Material
    options: TrainOptions
    sweep: Sweep | None
    asked: int
    size: int
    special_tokens: list[str]
    # On the text that it was trained on.
    bytes_per_token: float
    r2: float | None
    rare_share: float


def train(
    paths: Sequence[str], configuration: Configuration, observer: Observer, options: TrainOptions
) -> Trained:
    roles = SPECIAL_TOKENS[options.algorithm]
    markers = tuple(marker for marker in options.markers if marker not in roles.values())
    with (
        planned(paths, configuration, observer, OpenOptions(without_model)) as plan,
        staged(options.output, plan.stamps, options.overwrite, TOKENIZER) as staging,
    ):
        is_unigram = options.algorithm == "unigram"
        material = read_material(plan, observer, options.domain, options.megabytes, markers, is_unigram)
        passages, sweep, asked = material.corpus.learning, None, options.size
        if asked is None:
            sweep = run_sweep(material, SweepOptions(None, Architecture.of(None, None, True)), observer)
            asked = sweep.recommendation.size
        if asked is None:
            raise TokcheckError("The corpus is too small to tell which size suits it: give --size a number.")
        arguments = texts_in(passages), material.domain, options.algorithm, asked, markers
        backend = while_waiting(observer, "Training", train_tokenizer, *arguments)
        backend = save_trained(backend, roles, markers, staging).backend_tokenizer
        observer.begin("Counting", total_size(passages))
        counts, size = count_tokens(backend, passages, observer.advance), backend.get_vocab_size()
        publish(staging, None, size, [])
    fit = zipf_fit(counts)
    return Trained(
        material=material,
        options=options,
        sweep=sweep,
        asked=asked,
        size=size,
        special_tokens=[*roles.values(), *markers],
        bytes_per_token=total_size(passages) / max(1, int(counts.sum())),
        r2=fit.r2 if fit else None,
        rare_share=1 - int((counts >= RARE).sum()) / size,
    )
