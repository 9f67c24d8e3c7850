"""Present the result of `tokcheck stats` as text or JSON."""

import dataclasses
from collections.abc import Iterator

from tokcheck.commands.stats import Bar, Statistics
from tokcheck.core.wording import count
from tokcheck.report.groups import row_location
from tokcheck.report.layout import Entry, bar, entry_lines, paragraph, table_lines
from tokcheck.report.lines import Line
from tokcheck.report.records import as_json, overview_record, picked
from tokcheck.report.summary.overview import count_entries, tokens_per_word_note

_FILES_SHOWN = 20
_ROLES = {"tools": "tool calls and definitions", "tool": "tool results", "stored": "stored ids"}


def stats_lines(stats: Statistics, width: int) -> Iterator[Line]:
    yield from entry_lines((*count_entries(stats.outcome), *_entries(stats)), width)
    yield []
    yield from _histogram(stats.histogram, width)
    if len(stats.files) > 1:
        yield []
        yield from _by_file(stats)
    yield []
    context = stats.outcome.contexts[0]
    if stats.outcome.has_uncounted_media:
        yield from paragraph(
            "Cannot recommend a limit: "
            "media tokens are not counted, so rows with media are longer than shown.",
            width,
            "bold",
        )
    elif context.target.is_closed:
        yield from _at_the_service(stats, width)
    else:
        yield from _beside_completions(stats, width) if context.completion_limit else _limits(stats, width)


def _beside_completions(stats: Statistics, width: int) -> Iterator[Line]:
    """Say what the prompts leave for completions, since a trainer of them cuts no prompt."""
    context, longest = stats.outcome.contexts[0], int(stats.lengths["max"])
    whole = longest + context.completion_limit
    verdict = f"The longest prompt has {count(longest, 'token')}, and {whole:,} with its completion."
    left = (context.whole_limit or 0) - longest
    if context.whole_limit:
        room = f"a max_completion_length of up to {left:,}" if left > 0 else "no room for a completion"
        verdict += f" The limit of {context.whole_limit:,} leaves {room}."
    yield from paragraph(verdict, width, "bold green" if left >= context.completion_limit else "bold")


def _at_the_service(stats: Statistics, width: int) -> Iterator[Line]:
    """Compare the rows with a service's limit, where there is no max_length to choose."""
    context, lengths = stats.outcome.contexts[0], stats.outcome.lengths
    over = lengths and lengths.over_limit
    if not context.limit:
        yield from paragraph(f"The limit of {context.target.label} is not known for this model.", width)
        return
    rows = f"{count(over, 'row')} would be cut at" if over else "Every row is within"
    by_estimate = ", by these estimated counts" * stats.outcome.is_estimate
    verdict = f"{rows} {context.limit:,} tokens, the limit on {context.target.label}{by_estimate}."
    yield from paragraph(verdict, width, "bold" if over else "bold green")


def _entries(stats: Statistics) -> Iterator[Entry]:
    totals, about = stats.outcome.as_read, "about " * stats.outcome.is_estimate
    assert totals is not None

    def share(tokens: int) -> str:
        return f"{tokens:,} ({tokens / totals.tokens:.0%})"

    by_role = ", ".join(f"{_ROLES.get(role, role)} {share(n)}" for role, n in stats.by_role.items())
    is_encoder = stats.outcome.contexts[0].is_encoder
    yield "By role", [by_role] * (not is_encoder)
    if stats.template_tokens > 0:
        each = f"{stats.template_tokens / totals.rows:,.1f} a row"
        source = "special tokens and prompts" if is_encoder else "the template and special tokens"
        yield "Overhead", [f"{share(stats.template_tokens)} from {source}, {each}"]
    if stats.tokens_per_word:
        unspaced = tokens_per_word_note(stats.tokens_per_word)
        yield "Words", [f"{stats.words:,}, at {about}{stats.tokens_per_word:.2f} tokens per word{unspaced}"]
    lengths = (f"{name.replace('p50', 'median')} {each:,.0f}" for name, each in stats.lengths.items())
    yield "Length", [about + ", ".join(lengths)]
    yield (
        "Longest",
        [f"{row.length:,} at {row_location(row.path, row.row, row.line)}" for row in stats.longest],
    )


def _histogram(bars: list[Bar], width: int) -> Iterator[Line]:
    ends = max(len(f"{each.high:,}") for each in bars)
    cells = [[f"{each.low:>{ends},} to {each.high:>{ends},}", f"{each.rows:,}"] for each in bars]
    heading, *lines = table_lines([["Length", "Rows"], *cells])
    tallest = max(each.rows for each in bars)
    yield heading
    for line, each in zip(lines, bars, strict=True):
        yield [*line, "  ", (bar(-(-each.rows * min(50, width - 36) // tallest)), "cyan")]


def _by_file(stats: Statistics) -> Iterator[Line]:
    shown = stats.files
    if len(shown) > _FILES_SHOWN:
        shown = sorted(shown, key=lambda file: -file.tokens)
    rows = [
        [file.path, *("" if each is None else f"{each:,}" for each in dataclasses.astuple(file)[1:])]
        for file in shown[:_FILES_SHOWN]
    ]
    table = [["File", "Rows", "Tokens", "Supervised", "Median", "Max"], *rows]
    yield from table_lines(table if stats.outcome.counts_loss else _without(table, "Supervised"))
    if rest := shown[_FILES_SHOWN:]:
        yield [(f"and {count(len(rest), 'smaller file')}, which --format json lists", "dim")]


def _without(table: list[list[str]], *headings: str) -> list[list[str]]:
    return [
        [cell for cell, heading in zip(row, table[0], strict=True) if heading not in headings]
        for row in table
    ]


def _limits(stats: Statistics, width: int) -> Iterator[Line]:
    advice, totals, settings = stats.advice, stats.outcome.as_read, stats.outcome.settings
    assert totals is not None
    rows = [["max_length", "Rows cut", "Answers cut", "Answers lost", "Tokens kept", "Padding", "Packed"]]
    for each in advice.candidates:
        kept = min(each.tokens_kept / totals.tokens, 0.999 if each.rows_cut else 1)
        counts = map("{:,}".format, (each.max_length, each.rows_cut, each.answers_cut, each.answers_lost))
        rows.append([*counts, f"{kept:.1%}", f"{each.padding_waste:.0%}", f"{each.packed_sequences:,}"])
    is_encoder = stats.outcome.contexts[0].is_encoder
    rows = _without(rows, "Answers cut", "Answers lost", "Packed") if is_encoder else rows
    yield from table_lines(rows, 1 + [each.max_length for each in advice.candidates].index(advice.max_length))
    key = f"Padding: the share of tokens that are padding, in shuffled batches of {settings.batch_size}."
    key += " Packed: the number of sequences after packing." * (not is_encoder)
    yield from paragraph(key, width, "dim")
    yield []
    by_estimate = ", by these estimated counts" * stats.outcome.is_estimate
    yield from paragraph(
        f"Use max_length={advice.max_length}{by_estimate}: {advice.reason}.", width, "bold green"
    )


def stats_json(stats: Statistics) -> str:
    document = overview_record(stats.outcome)
    document["summary"] |= picked(stats, "by_role", "template_tokens", "words", "tokens_per_word", "lengths")
    document |= picked(stats, "histogram", "longest", "files")
    document["batch_size"] = stats.outcome.settings.batch_size
    document["limits"] = stats.advice.candidates
    is_unknown = stats.outcome.has_uncounted_media
    document["recommended"] = None if is_unknown else picked(stats.advice, "max_length", "reason")
    return as_json(document)
