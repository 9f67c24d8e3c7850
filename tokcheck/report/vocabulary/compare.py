"""Present the result of `tokcheck compare` as text or JSON."""

from collections.abc import Iterator
from itertools import accumulate

from rich.cells import cell_len

from tokcheck.commands.vocab.compare import Comparison, Splitting
from tokcheck.core.wording import character_name, count, listed, quoted
from tokcheck.report.layout import entry_lines, paragraph, table_lines
from tokcheck.report.lines import Line
from tokcheck.report.vocabulary.shared import document, figure, reading_entries, share

_KEY = (
    "Tokens and Rows that fit include the chat template, as in `lint`. The other figures are for the text "
    "alone. Relative cost assumes the same price per token. R² and Rényi efficiency describe how the token "
    "counts are distributed, and neither predicts a fine-tune's quality."
)


def compare_lines(comparison: Comparison, width: int) -> Iterator[Line]:
    words = "Words", [f"{comparison.words:,}, counted by splitting at spaces"]
    yield from entry_lines((*reading_entries(comparison.reading), words), width)
    named = list(zip(_short_names(comparison.splittings), comparison.splittings, strict=True))
    columns = [{"": name, **_cells(each, comparison.reading.rows_with_text)} for name, each in named]
    # As many side by side as the terminal has room for.
    while columns:
        sizes = (2 + max(map(cell_len, column.values())) for column in columns)
        fitting = max(1, sum(size <= width - max(map(len, columns[0])) for size in accumulate(sizes)))
        rows = [[label, *(each[label] for each in columns[:fitting])] for label in columns[0]]
        yield []
        yield from table_lines(rows)
        columns = columns[fitting:]
    yield []
    yield from paragraph(_KEY, width, "dim")
    for name, each in named:
        if notes := list(_notes(each)):
            yield from paragraph(f"{name}: {'; '.join(notes)}.", width)
    models = [(name, each) for name, each in named if each.kind == "model"]
    if len({each.text_tokens for _, each in models}) > 1:
        name, best = min(models, key=lambda pair: pair[1].text_tokens)
        but = ", but it does not keep all of the text" * bool(best.unknown_tokens or best.lost_characters)
        yield from paragraph(f"{name} takes the fewest tokens for the text{but}.", width, "bold")


def _short_names(splittings: list[Splitting]) -> list[str]:
    names = [each.name for each in splittings]
    short = [name.rstrip("/").rpartition("/")[2] or name for name in names]
    return [each if short.count(each) == 1 else name for name, each in zip(names, short, strict=True)]


def _cells(each: Splitting, rows: int) -> dict[str, str]:
    is_model, fit = each.kind == "model", each.rows_that_fit
    # Rounding must not hide a row that is cut.
    fitting = "-" if fit is None else "all" if fit >= rows else f"{fit:,} ({min(fit / rows, 0.99):.0%})"
    used = f" ({each.vocabulary_used / each.vocabulary_size:.0%})" if each.vocabulary_size else ""
    return {
        "Tokens": figure(each.tokens, ","),
        "In the text alone": f"{each.text_tokens:,}",
        "Relative cost": figure(each.relative_cost, ".2f"),
        "Tokens per word": figure(each.tokens_per_word, ".2f"),
        "Words kept whole": share(each.whole_word_share),
        "Limit": figure(each.max_length, ","),
        "Rows that fit": fitting,
        "Unknown characters": figure(each.unknown_characters if is_model else None, ","),
        "Lost characters": figure(each.lost_characters if is_model else None, ","),
        "Vocabulary used": f"{each.vocabulary_used:,}{used}",
        "Zipf R²": figure(each.r2, ".3f"),
        "Rényi efficiency": figure(each.renyi_efficiency, ".3f"),
    }


def _notes(each: Splitting) -> Iterator[str]:
    def named(characters: list[str]) -> str:
        return listed(
            quoted(one) if one.isprintable() else repr(one) if one.isascii() else character_name(one)
            for one in characters
        )

    if each.unknown_tokens:
        cause = f", mostly for {named(each.unknown_examples)}" if each.unknown_examples else ""
        yield f"{count(each.unknown_tokens, 'unknown token')}{cause}"
    if each.lost_examples:
        yield f"it loses or changes {named(each.lost_examples)}"
    if each.rows_not_rendered:
        yield f"no template renders {count(each.rows_not_rendered, 'row')}, so only their text is counted"


def compare_json(comparison: Comparison) -> str:
    return document(comparison.reading, {"words": comparison.words}, tokenizers=comparison.splittings)
