"""tokcheck vocab extend, sweep and train"""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from tokcheck.cli.options import (
    LOCAL_WORK,
    TOKENIZER,
    Output,
    Overwrite,
    Paths,
    with_flags,
)
from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings.config import parameters_meant

_Domain = Annotated[
    str | None,
    Option(
        metavar="text|dna|smiles",
        help="Default: dna for sequences of bases, smiles for a column so named, else text.",
    ),
]
_Sample = Annotated[
    float | None,
    Option(
        metavar="MB",
        min=0.001,
        max=1e6,
        help="The most text to learn from. Default: 50, and less of sequences.",
    ),
]
_Special = Annotated[
    list[str] | None,
    Option(metavar="MARKER", help="A special token to add, such as '<|context|>'; repeatable."),
]
# No model has a vocabulary near this size.
_MAX_SIZE = 5_000_000


@with_flags(*TOKENIZER, "Input", "eval", "terms", *LOCAL_WORK)
def extend(
    *,
    paths: Paths = None,
    output: Output,
    add: Annotated[
        int | None, Option(metavar="N", min=1, max=500_000, help="Learn this many tokens from the data.")
    ] = None,
    special: _Special = None,
    resize_model: Annotated[
        bool, Option("--resize-model", help="Save the model too, with rows for them. Needs torch.")
    ] = False,
    sample: _Sample = None,
    overwrite: Overwrite = False,
    **flags: Any,
) -> None:
    """Add tokens to a model's own tokenizer, keeping every old id, and say whether that is worth it.

    \b
    Examples:
      tokcheck vocab extend data.jsonl -m openai-community/gpt2 --add 1000 -o extended
      tokcheck vocab extend data.jsonl -m openai-community/gpt2 --terms glossary.txt -o extended
    """
    from tokcheck.analysis.vocab.markers import parse_markers
    from tokcheck.cli.shared import located, print_report
    from tokcheck.commands.vocab import extend as run
    from tokcheck.report.progress import TerminalObserver
    from tokcheck.report.vocabulary.extend import extend_json, extend_lines

    # A config's glossary is there for `terms` and `lint` too, so it is added only when nothing else is named.
    takes_glossary = flags["terms"] is not None or not (add or special)
    options = run.ExtendOptions(
        output, overwrite, sample, add, takes_glossary, parse_markers(special or ()), resize_model
    )
    with TerminalObserver() as observer:
        extension = run.extend(*located(paths, flags), observer, options)
    print_report(extension, extension.reading.outcome.settings, extend_lines, extend_json)


@with_flags("Input", "jobs")
def sweep(
    *,
    paths: Paths = None,
    domain: _Domain = None,
    sizes: Annotated[
        str | None, Option(metavar="N,N...", help="Default: a grid, each 1.4 times the last.")
    ] = None,
    epsilon: Annotated[
        float, Option(metavar="R2", min=0, max=1, help="The least gain that the paper's rule counts.")
    ] = 0.001,
    patience: Annotated[
        int, Option(metavar="N", min=1, help="The steps without a gain after which it stops.")
    ] = 2,
    hidden_size: Annotated[
        int | None, Option(metavar="N", min=1, max=10**7, help="Of the model to be trained.")
    ] = None,
    params: Annotated[
        str | None, Option(metavar="SIZE", help="Its parameters without the embeddings, such as 85M.")
    ] = None,
    untied: Annotated[bool, Option("--untied", help="Its output layer has a matrix of its own.")] = False,
    max_embedding_share: Annotated[
        str | None,
        Option(
            metavar="SHARE", help="Recommend no size whose embeddings are more of the model, such as 20%."
        ),
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the curves as .png, .svg or .pdf.")
    ] = None,
    sample: _Sample = None,
    **flags: Any,
) -> None:
    """Choose the size of a new tokenizer by how well its token counts follow Zipf's law.

    \b
    Examples:
      tokcheck vocab sweep corpus.txt --hidden-size 768 --params 85M --plot zipf.png
      tokcheck vocab sweep genome.fasta --domain dna --sizes 500,1000,2000,4000
    """
    from tokcheck.analysis.vocab.sizing import Architecture
    from tokcheck.cli.shared import located, print_report
    from tokcheck.commands.vocab import sweep as run
    from tokcheck.report.progress import TerminalObserver
    from tokcheck.report.vocabulary.plot import check_plot_name, write_plot
    from tokcheck.report.vocabulary.sweep import sweep_json, sweep_lines

    if plot:
        check_plot_name(plot)
    options = run.SweepOptions(
        sizes=None
        if sizes is None
        else tuple(_size("--sizes", each) for each in re.split(r"\s*,\s*|\s+", sizes.strip(", "))),
        architecture=Architecture.of(
            hidden_size, None if params is None else parameters_meant(params), not untied
        ),
        max_embedding_share=None if max_embedding_share is None else _share(max_embedding_share),
        epsilon=epsilon,
        patience=patience,
    )
    with TerminalObserver() as observer:
        result = run.sweep(*located(paths, flags), observer, domain, sample, options)
    print_report(result, result.material.reading.outcome.settings, sweep_lines, sweep_json)
    if plot:
        write_plot(result, plot)
        observer.notice(f"Wrote {plot}.")


@with_flags("Input", "jobs")
def train(
    *,
    paths: Paths = None,
    output: Output,
    size: Annotated[
        str, Option(metavar="N|auto", help="With its special tokens. auto takes the sweep's.")
    ] = "auto",
    algorithm: Annotated[
        Literal["bpe", "unigram", "wordpiece"], Option(metavar="bpe|unigram|wordpiece", case_sensitive=False)
    ] = "bpe",
    domain: _Domain = None,
    special: _Special = None,
    sample: _Sample = None,
    overwrite: Overwrite = False,
    **flags: Any,
) -> None:
    """Train a new tokenizer that AutoTokenizer loads, for a model that is trained from scratch.

    \b
    Example:
      tokcheck vocab train molecules.csv --domain smiles --size auto -o tokenizer
    """
    from tokcheck.analysis.vocab.markers import parse_markers
    from tokcheck.cli.shared import located, print_report
    from tokcheck.commands.vocab import train as run
    from tokcheck.report.progress import TerminalObserver
    from tokcheck.report.vocabulary.train import train_json, train_lines

    number = None if size.lower() == "auto" else _size("--size", size)
    options = run.TrainOptions(
        output, overwrite, domain, sample, algorithm, number, parse_markers(special or ())
    )
    with TerminalObserver() as observer:
        trained = run.train(*located(paths, flags), observer, options)
    print_report(trained, trained.material.reading.outcome.settings, train_lines, train_json)


def _size(flag: str, written: str) -> int:
    found = re.fullmatch(r"(?i)([1-9][0-9]{0,8})(k?)", written.replace("_", ""))
    size = int(found[1]) * (1000 if found[2] else 1) if found else 0
    if not 0 < size <= _MAX_SIZE:
        raise TokcheckError(
            f"{flag} cannot have {written!r}: expected a vocabulary size such as 4000 or 32k."
        )
    return size


def _share(written: str) -> float:
    found = re.fullmatch(r"([0-9]*\.?[0-9]+)(%?)", written.strip())
    share = float(found[1]) / (100 if found[2] else 1) if found else 0
    if not 0 < share <= 1:
        raise TokcheckError(
            f"--max-embedding-share cannot be {written!r}: expected a share such as 20% or 0.2."
        )
    return share
