"""Present the result of `tokcheck terms` as text or JSON."""

from collections.abc import Iterator
from typing import Any

from tokcheck.analysis.vocab.english import LONG_WORD, MANY_PIECES
from tokcheck.analysis.vocab.terms import Term
from tokcheck.commands.outcome import Outcome
from tokcheck.commands.vocab.terms import TermList
from tokcheck.core.wording import count, storable
from tokcheck.report.layout import Entry, entry_lines, paragraph, table_lines
from tokcheck.report.lines import Line
from tokcheck.report.records import picked, term_record
from tokcheck.report.summary.overview import place_name, tokens_per_word_note
from tokcheck.report.vocabulary.shared import document, figure, reading_entries, share, tokens_entry

# Only `vocab extend` can measure whether extending is worth it, and mostly it is not, so it is not advised.
_NEXT = (
    "Split terms usually need no action, because a model learns them in pieces. "
    "`tokcheck compare` shows whether another model needs fewer tokens."
)
_PRUNED = "The data has too many distinct words to count them all, so a rare term's counts may be too low."


def terms_lines(found: TermList, width: int) -> Iterator[Line]:
    yield from entry_lines((*reading_entries(found.reading), *_entries(found)), width)
    yield []
    least = found.least
    bar = f"{count(least.pieces, 'piece')}, {count(least.occurrences, 'occurrence')}"
    bar += f" and {count(least.rows, 'row')}"
    if not found.terms:
        yield from paragraph(f"No term has at least {bar}.", width, "bold green")
        return
    rows = [
        [
            term.term + " *" * term.in_glossary,
            "·".join(term.pieces),
            *(f"{number:,}" for number in (term.occurrences, term.rows, term.extra_tokens)),
            place_name(term.first, found.reading.outcome) or "not in the data",
        ]
        for term in found.terms
    ]
    yield from table_lines([["Term", "Pieces", "Times", "Rows", "Extra", "First"], *rows], left=(0, 1, 5))
    yield []
    key = f"Extra is Times x (pieces - 1). A term is listed if it has at least {bar}"
    key += ", or is in the glossary (*)." if any(term.in_glossary for term in found.terms) else "."
    key += " --top 0 lists the rest." * found.has_more + f" {_PRUNED}" * found.is_pruned
    yield from paragraph(key, width, "dim")
    extra = sum(term.extra_tokens for term in found.terms)
    part = share(extra / found.usage.tokens if found.usage.tokens else 0)
    cost = f"These terms cost {count(extra, 'extra token')}, which is {part} of the text's tokens."
    yield from paragraph(cost, width, "bold")
    yield from paragraph(_NEXT, width)


def _entries(found: TermList) -> Iterator[Entry]:
    usage, long = found.usage, found.fragmentation
    yield "Tokenizer", [found.model.training.reference.name]
    yield tokens_entry(found.reading, usage.tokens)
    unspaced = tokens_per_word_note(usage.tokens_per_word)
    words = f"{usage.words:,}, at {figure(usage.tokens_per_word, '.2f')} tokens per word"
    yield "Words", [f"{words}; {share(usage.whole_word_share)} are kept whole{unspaced}"]
    yield "Unknown", [f"{count(usage.unknown, 'token')} ({share(usage.unknown_rate)})"]
    if long:
        what = f"of the words have {LONG_WORD} or more letters and {MANY_PIECES} or more pieces"
        usual = f"against {share(long.ordinary_share)} in ordinary English"
        yield (
            "Long",
            [f"{share(long.share)} {what}, {usual}{' (over twice as many)' * long.is_high}"],
        )


def terms_json(found: TermList) -> str:
    usage, long = found.usage, found.fragmentation
    summary = {
        "tokens": found.reading.tokens,
        "text_tokens": usage.tokens,
        **picked(usage, "words", "tokens_per_word", "whole_word_share"),
        "unknown_tokens": usage.unknown,
        "unknown_rate": usage.unknown_rate,
        "split_long_word_share": long and long.share,
        "split_long_word_share_in_english": long and long.ordinary_share,
        "counts_are_exact": not found.is_pruned,
    }
    terms = [_record(term, found.reading.outcome) for term in found.terms]
    return document(found.reading, summary, model={"name": found.model.training.reference.name}, terms=terms)


def _record(term: Term, outcome: Outcome) -> dict[str, Any]:
    first = None
    if at := term.first:
        first = {"path": storable(outcome.files[at.file].source.path), "row": at.row, "line": at.line or None}
    return term_record(term) | {"rows": term.rows, "first": first, "in_glossary": term.in_glossary}
