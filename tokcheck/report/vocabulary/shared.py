"""The reports about vocabulary share these opening entries, figures and JSON fields."""

from collections.abc import Iterator
from typing import Any

from tokcheck.analysis.vocab.corpus import Corpus, total_size
from tokcheck.commands.vocab.reading import Reading
from tokcheck.core.wording import count, listed
from tokcheck.report.layout import Entry
from tokcheck.report.records import VERSION, as_json
from tokcheck.report.summary.overview import damaged_files, input_tokens, row_texts


def reading_entries(reading: Reading) -> Iterator[Entry]:
    yield "Rows", list(row_texts(reading.outcome))
    yield "Not read", [listed(reading.outcome.passed_over)]
    rows = reading.rows_left_out
    without_text = [f"{count(rows, 'row')} with no text to read; `tokcheck lint` says why"] * bool(rows)
    yield "Left out", damaged_files(reading.outcome) + without_text


def tokens_entry(reading: Reading, text_tokens: int | None = None) -> Entry:
    parts = [input_tokens(reading.outcome)] if reading.tokens else []
    parts += [f"{text_tokens:,} in the text alone"] if text_tokens else []
    return "Tokens", ["; ".join(parts)]


def corpus_entry(corpus: Corpus, label: str) -> Entry:
    text = f"{_amount(total_size(corpus.learning))} of {label}"
    if corpus.held_out:
        text += f", and {_amount(total_size(corpus.held_out))} held out"
    if corpus.is_sampled:
        text += f", sampled evenly from {_amount(corpus.available_bytes)}; raise --sample to use more"
    return "Text", [text]


def corpus_record(corpus: Corpus) -> dict[str, int]:
    return {
        "text_bytes": corpus.available_bytes,
        "learnt_bytes": total_size(corpus.learning),
        "held_out_bytes": total_size(corpus.held_out),
    }


def _amount(size: int) -> str:
    if size >= 1e6:
        return f"{size / 1e6:,.1f} MB"
    return f"{size / 1e3:,.0f} kB" if size >= 1e4 else count(size, "byte")


def figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def share(value: float | None) -> str:
    """Give a share as a percentage, without rounding a small one to none."""
    return "<0.1%" if value and value < 0.0005 else figure(value, ".1%" if value else ".0%")


def document(reading: Reading, summary: dict[str, Any], **rest: Any) -> str:
    opening = {
        "rows": reading.outcome.rows,
        "rows_left_out": reading.rows_left_out,
        "damaged_files": damaged_files(reading.outcome),
    }
    return as_json({"version": VERSION, "summary": opening | summary, **rest})
