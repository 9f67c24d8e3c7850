"""Present the result of `tokcheck vocab train` as text or JSON."""

from collections.abc import Iterator

from tokcheck.analysis.vocab.corpus import RARE
from tokcheck.commands.vocab.train import Trained
from tokcheck.core.wording import listed, storable
from tokcheck.report.layout import Entry, entry_lines, paragraph
from tokcheck.report.lines import Line
from tokcheck.report.records import picked
from tokcheck.report.vocabulary.shared import (
    corpus_entry,
    corpus_record,
    document,
    figure,
    reading_entries,
    share,
)
from tokcheck.report.vocabulary.sweep import sweep_record, verdict

_NAMES = {"bpe": "BPE", "unigram": "Unigram", "wordpiece": "WordPiece"}
_ONLY_NEW = "It is for a model that is trained from scratch. A pretrained model must keep its own tokenizer."


def train_lines(trained: Trained, width: int) -> Iterator[Line]:
    yield from entry_lines((*reading_entries(trained.material.reading), *_entries(trained)), width)
    yield []
    options = trained.options
    wrote = f"Wrote a {_NAMES[options.algorithm]} tokenizer of {trained.size:,} tokens to {options.output}."
    yield from paragraph(wrote, width, "bold green")
    yield from paragraph(_ONLY_NEW, width)
    yield []
    yield ["from transformers import AutoTokenizer"]
    yield [f"tokenizer = AutoTokenizer.from_pretrained({str(options.output)!r})"]


def _entries(trained: Trained) -> Iterator[Entry]:
    yield corpus_entry(trained.material.corpus, trained.material.domain.label)
    by_bpe = " The sweep always uses BPE." * (trained.options.algorithm != "bpe")
    yield "Sweep", [verdict(trained.sweep) + by_bpe] if trained.sweep else []
    if trained.size < trained.asked:
        yield "Size", [f"the text yields only {trained.size:,} of the {trained.asked:,} tokens asked for"]
    yield "Special", [listed(trained.special_tokens, 20)]
    rare = f"{share(trained.rare_share)} of the tokens occur fewer than {RARE} times"
    fit = f"{trained.bytes_per_token:.2f} bytes per token and R² {figure(trained.r2, '.4f')}"
    yield "Fit", [f"on the training text, {fit}; {rare}"]


def train_json(trained: Trained) -> str:
    material, options = trained.material, trained.options
    return document(
        material.reading,
        corpus_record(material.corpus),
        output=storable(str(options.output)),
        domain=material.domain.name,
        algorithm=options.algorithm,
        **picked(trained, "size", "asked", "special_tokens", "bytes_per_token", "r2", "rare_share"),
        sweep=trained.sweep and sweep_record(trained.sweep),
    )
