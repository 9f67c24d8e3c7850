"""The report of `tokcheck vocab extend`."""

import shlex
from collections import Counter
from collections.abc import Iterator

import msgspec

from tokcheck.core.layout import VOCABULARY_RECORD
from tokcheck.core.wording import count, listed
from tokcheck.pipeline.findings import storable
from tokcheck.pipeline.vocabulary.extend import WORTHWHILE, Extension, Marker
from tokcheck.report.layout import Entry, entry_lines, paragraph, table_lines
from tokcheck.report.lines import Line
from tokcheck.report.vocabulary.shared import corpus_entry, corpus_record, document, reading_entries, share
from tokcheck.vocab.corpus import RARE

_SHOWN = 10
_ORIGINS = {"data": "learnt from the data", "glossary": "for the glossary", "special": "special"}


def extend_lines(extension: Extension, width: int) -> Iterator[Line]:
    yield from entry_lines((*reading_entries(extension.reading), *_entries(extension)), width)
    dearest = sorted(extension.additions, key=lambda each: -each.occurrences * (len(each.pieces) - 1))
    if rows := [
        [each.text, "·".join(each.pieces), f"{each.occurrences:,}"]
        for each in dearest[:_SHOWN]
        if each.occurrences
    ]:
        yield []
        yield from table_lines(
            [["Saves the most", "Old pieces", "Times"], *([f'"{text}"', *rest] for text, *rest in rows)],
            left=(0, 1),
        )
    yield []
    for warning in _warnings(extension):
        yield from paragraph(warning, width, "yellow", "warning: ")
    output = extension.options.output
    yield from paragraph(
        f"Wrote {output}. {VOCABULARY_RECORD} there has each new token's old pieces.", width, "bold green"
    )
    if saving := extension.saving:
        cost = "New tokens make a model worse until their embeddings are trained"
        if saving.share < WORTHWHILE:
            yield from paragraph(
                f"Extending is not worth it for the tokens saved: {share(saving.share)} is under {WORTHWHILE:.0%}. {cost}.",
                width,
                "bold yellow",
            )
        else:
            yield from paragraph(
                f"A saving of {share(saving.share)} may be worth it. {cost}, so compare the results.",
                width,
                "bold",
            )
    yield from paragraph(_next_step(extension), width)


def _entries(extension: Extension) -> Iterator[Entry]:
    additions, saving = extension.additions, extension.saving
    yield corpus_entry(extension.corpus, "text")
    yield (
        "Base",
        [f"{extension.model.training.reference.name}, {extension.algorithm}, {additions[0].id:,} tokens"],
    )
    origins = Counter(each.origin for each in additions)
    kinds = listed(f"{number:,} {_ORIGINS[origin]}" for origin, number in origins.items())
    yield "Added", [f"{kinds}; every old id and the chat template are as they were"]
    if saving:
        where = "the rows that they were learnt from, which flatters them: there are too few to hold any out"
        if not extension.options.add:
            where = "the held-out text" if saving.is_held_out else "the text"
        elif saving.is_held_out:
            where = count(saving.passages, "held-out passage")
            where += "" if extension.corpus.has_eval else ", in a trial that learnt from the rest"
        yield (
            "Saving",
            [f"{share(saving.share)}, from {saving.before:,} tokens to {saving.after:,}, on {where}"],
        )
    if terms := extension.terms:
        whole = sum(len(each.after) == 1 for each in terms)
        yield (
            "Terms",
            [
                f"{whole:,} of {len(terms):,} are one token after a space; {sum(len(each.before) == 1 for each in terms):,} were before"
            ],
        )
    yield "Markers", list(map(_marker, extension.markers))
    if extension.embedding_rows:
        yield (
            "Model",
            [
                f"saved with {extension.embedding_rows:,} embedding rows; each new one is the mean of its pieces"
            ],
        )


def _marker(marker: Marker) -> str:
    uses = f"{count(marker.uses, 'use')} a row" if marker.uses else "if each row has it once"
    return f"{marker.token} is 1 token in place of {marker.tokens_before}, which saves {marker.tokens_saved:,} ({uses})"


def _rare(extension: Extension) -> int:
    """Of the tokens that were learnt. For the others, the user has chosen."""
    return sum(each.occurrences < RARE for each in extension.additions if each.origin == "data")


def _warnings(extension: Extension) -> Iterator[str]:
    learnt, asked = sum(each.origin == "data" for each in extension.additions), extension.options.add or 0
    if learnt < asked:
        yield f"The data has only {count(learnt, 'token')} to add, of the {asked:,} that were asked for."
    if rare := _rare(extension):
        advice = f"--add {learnt - rare} leaves out most of them" if rare < learnt else "add data"
        yield f"{rare:,} of the {learnt:,} learnt tokens occur under {RARE} times, which is too rare to train: {advice}."
    uses = {each.text.strip(): 0 for each in extension.additions}
    for each in extension.additions:
        uses[each.text.strip()] += each.occurrences
    changed = (each for each in extension.terms if len(each.after) == 1 < len(each.before))
    if seldom := [each.term for each in changed if uses.get(each.after[0], 0) < RARE]:
        yield f"These terms occur under {RARE} times, which is too rare to train: {listed(seldom)}."
    if split := ["·".join(each.after) for each in extension.terms if len(each.after) != 1]:
        yield f"No token spans a space, a digit or a symbol, so these stay split: {listed(split)}."


def _next_step(extension: Extension) -> str:
    output, model = shlex.quote(str(extension.options.output)), extension.model
    lora = "with LoRA, name the embeddings and the output layer in modules_to_save"
    if extension.embedding_rows:
        return f"Use it as --model {output}, and train the new rows: {lora}."
    return (
        f"Check data with --model {shlex.quote(model.name)} --tokenizer {output}. The model needs "
        f"{extension.size:,} embedding rows, which --resize-model gives it, and the new ones need training: {lora}."
    )


def extend_json(extension: Extension) -> str:
    saving = extension.saving
    return document(
        extension.reading,
        corpus_record(extension.corpus),
        model={"name": extension.model.training.reference.name},
        output=storable(str(extension.options.output)),
        algorithm=extension.algorithm.lower(),
        size=extension.size,
        added=len(extension.additions),
        rare=_rare(extension),
        saving=saving and msgspec.structs.asdict(saving) | {"share": saving.share},
        is_worth_it=saving and saving.share >= WORTHWHILE,
        warnings=list(_warnings(extension)),
        embedding_rows=extension.embedding_rows,
        terms=extension.terms,
        markers=extension.markers,
        new_tokens=extension.additions,
    )
