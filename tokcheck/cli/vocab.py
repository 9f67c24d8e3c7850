"""Declare the commands about vocabulary: terms, compare, and `vocab` with extend, sweep and train."""

import re
from pathlib import Path
from typing import Any

from click import Choice, IntRange

from tokcheck.cli.command import CommandGroup, command
from tokcheck.cli.options import (
    LOCAL_WORK,
    OUTPUT,
    OVERWRITE,
    PATHS,
    TOKENIZER,
    NumberRange,
    option,
    setting_flags,
    switch,
)
from tokcheck.cli.shared import execute, preloading, print_report
from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings.config import parameters_meant
from tokcheck.report.progress import TerminalObserver

_DOMAIN = option(
    "--domain",
    "text|dna|smiles",
    "The kind of data. Default: dna for sequences of bases, smiles for a column named smiles, or else text.",
)
_SAMPLE = option(
    "--sample",
    "MB",
    "The most text to learn from. Default: 50 for text, and less for DNA and SMILES.",
    type=NumberRange(0.001, 1e6),
)
_SPECIAL = option(
    "--special", "MARKER", "A special token to add, such as '<|context|>'; repeatable.", multiple=True
)
_ALGORITHMS = ("bpe", "unigram", "wordpiece")
# No model has a vocabulary near this size.
_MAX_SIZE = 5_000_000


@command(
    PATHS,
    option(
        "--top",
        "N",
        "How many terms to list besides the glossary's; 0 for all.",
        type=IntRange(0),
        default=50,
    ),
    *setting_flags(*TOKENIZER, "Input", "Terms", *LOCAL_WORK),
)
@preloading
def terms(top: int, **flags: Any) -> None:
    """Rank recurring terms by the extra tokens that they cost.

    \b
    Example:
      tokcheck terms data.jsonl -m HuggingFaceTB/SmolLM2-135M-Instruct --terms glossary.txt
    """
    from tokcheck.commands.vocab.terms import terms
    from tokcheck.report.vocabulary.terms import terms_json, terms_lines

    found = execute(terms, flags, top)
    print_report(found, found.reading.outcome.settings, terms_lines, terms_json)


@command(
    PATHS,
    option("--model -m models", "NAME", "A Hub id, a folder, or an OpenAI model; repeatable.", multiple=True),
    *setting_flags("max_length", "trust_remote_code", "Input", *LOCAL_WORK),
)
def compare(models: tuple[str, ...], **flags: Any) -> None:
    """Compare tokenizers on your data. Costs are relative to the first model.

    \b
    Example:
      tokcheck compare data.jsonl -m openai-community/gpt2 -m HuggingFaceTB/SmolLM2-135M-Instruct
    """
    from tokcheck.commands.vocab.compare import compare
    from tokcheck.report.vocabulary.compare import compare_json, compare_lines

    comparison = execute(compare, flags, models)
    print_report(comparison, comparison.reading.outcome.settings, compare_lines, compare_json)


@command(
    PATHS,
    OUTPUT,
    option("--add", "N", "Learn this many tokens from the data.", type=IntRange(1, 500_000)),
    _SPECIAL,
    switch("--resize-model", "Also save the model, with an embedding for each new token. Needs torch."),
    _SAMPLE,
    OVERWRITE,
    *setting_flags(*TOKENIZER, "Input", "eval", "terms", *LOCAL_WORK),
)
def extend(
    output: Path,
    add: int | None,
    special: tuple[str, ...],
    resize_model: bool,
    sample: float | None,
    overwrite: bool,
    **flags: Any,
) -> None:
    """Add tokens to a model's own tokenizer, keeping every old id, and say whether that is worth it.

    \b
    Examples:
      tokcheck vocab extend data.jsonl -m openai-community/gpt2 --add 1000 -o extended
      tokcheck vocab extend data.jsonl -m openai-community/gpt2 --terms glossary.txt -o extended
    """
    from tokcheck.analysis.vocab.markers import parse_markers
    from tokcheck.commands.vocab.extend import ExtendOptions, extend
    from tokcheck.report.vocabulary.extend import extend_json, extend_lines

    # A config's glossary is there for `terms` and `lint` too, so it is added only when nothing else is named.
    takes_glossary = flags["terms"] is not None or not (add or special)
    markers = parse_markers(special)
    options = ExtendOptions(output, overwrite, sample, add, takes_glossary, markers, resize_model)
    extension = execute(extend, flags, options)
    print_report(extension, extension.reading.outcome.settings, extend_lines, extend_json)


@command(
    PATHS,
    _DOMAIN,
    option("--sizes", "N,N...", "The vocabulary sizes to try. Default: each is 1.4 times the last."),
    option(
        "--epsilon",
        "R2",
        "For the paper's stopping rule: the smallest gain in R² that counts.",
        type=NumberRange(0, 1),
        default=0.001,
    ),
    option(
        "--patience",
        "N",
        "For the paper's stopping rule: how many steps without a gain end it.",
        type=IntRange(1),
        default=2,
    ),
    option(
        "--hidden-size", "N", "The hidden size of the model that you will train.", type=IntRange(1, 10**7)
    ),
    option("--params", "SIZE", "That model's parameters without the embeddings, such as 85M."),
    switch("--untied", "That model's output layer does not share the embedding matrix."),
    option(
        "--max-embedding-share",
        "SHARE",
        "The largest share of the model that the embeddings may take, such as 20%.",
    ),
    option("--plot", "FILE", "Draw the curves as .png, .svg or .pdf.", type=Path),
    _SAMPLE,
    *setting_flags("Input", "jobs"),
)
def sweep(
    domain: str | None,
    sizes: str | None,
    epsilon: float,
    patience: int,
    hidden_size: int | None,
    params: str | None,
    untied: bool,
    max_embedding_share: str | None,
    plot: Path | None,
    sample: float | None,
    **flags: Any,
) -> None:
    """Choose the size of a new tokenizer by how well its token counts follow Zipf's law.

    \b
    Examples:
      tokcheck vocab sweep corpus.txt --hidden-size 768 --params 85M --plot zipf.png
      tokcheck vocab sweep genome.fasta --domain dna --sizes 500,1000,2000,4000
    """
    from tokcheck.analysis.vocab.sizing import Architecture
    from tokcheck.commands.vocab.sweep import SweepOptions, sweep
    from tokcheck.report.vocabulary.plot import check_plot_name, write_plot
    from tokcheck.report.vocabulary.sweep import sweep_json, sweep_lines

    if plot:
        check_plot_name(plot)
    written = [] if sizes is None else re.split(r"\s*,\s*|\s+", sizes.strip(", "))
    parameters = None if params is None else parameters_meant(params)
    options = SweepOptions(
        sizes=tuple(_size("--sizes", each) for each in written) or None,
        architecture=Architecture.of(hidden_size, parameters, not untied),
        max_embedding_share=None if max_embedding_share is None else _share(max_embedding_share),
        epsilon=epsilon,
        patience=patience,
    )
    result = execute(sweep, flags, domain, sample, options)
    print_report(result, result.material.reading.outcome.settings, sweep_lines, sweep_json)
    if plot:
        write_plot(result, plot)
        TerminalObserver().notice(f"Wrote {plot}.")


@command(
    PATHS,
    OUTPUT,
    option(
        "--size",
        "N|auto",
        "The size, including special tokens. auto runs `vocab sweep` to choose it.",
        default="auto",
    ),
    option(
        "--algorithm",
        "|".join(_ALGORITHMS),
        "The kind of tokenizer.",
        type=Choice(_ALGORITHMS, case_sensitive=False),
        default="bpe",
    ),
    _DOMAIN,
    _SPECIAL,
    _SAMPLE,
    OVERWRITE,
    *setting_flags("Input", "jobs"),
)
def train(
    output: Path,
    size: str,
    algorithm: Any,
    domain: str | None,
    special: tuple[str, ...],
    sample: float | None,
    overwrite: bool,
    **flags: Any,
) -> None:
    """Train a new tokenizer that AutoTokenizer loads, for a model that is trained from scratch.

    \b
    Example:
      tokcheck vocab train molecules.csv --domain smiles --size auto -o tokenizer
    """
    from tokcheck.analysis.vocab.markers import parse_markers
    from tokcheck.commands.vocab.train import TrainOptions, train
    from tokcheck.report.vocabulary.train import train_json, train_lines

    number = None if size.lower() == "auto" else _size("--size", size)
    options = TrainOptions(output, overwrite, domain, sample, algorithm, number, parse_markers(special))
    trained = execute(train, flags, options)
    print_report(trained, trained.material.reading.outcome.settings, train_lines, train_json)


vocab = CommandGroup(
    "vocab",
    [extend, sweep, train],
    help="Extend a model's tokenizer, or size and train a new one.\n\n"
    "\b\nExample:\n  tokcheck vocab sweep data.jsonl",
)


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
