"""Present the result of `tokcheck vocab extend` as text or JSON."""

import shlex
from collections import Counter
from collections.abc import Iterator

from tokcheck.analysis.vocab.corpus import RARE
from tokcheck.commands.vocab.extend import WORTHWHILE, Extension, Marker, Saving
from tokcheck.commands.vocab.folder import Addition
from tokcheck.core.layout import VOCABULARY_RECORD
from tokcheck.core.wording import count, listed, storable
from tokcheck.model.model import Model
from tokcheck.report.layout import Entry, entry_lines, paragraph, table_lines
from tokcheck.report.lines import Line
from tokcheck.report.records import picked
from tokcheck.report.vocabulary.shared import (
    corpus_entry,
    corpus_record,
    document,
    reading_entries,
    share,
    tokens_entry,
)

_SHOWN = 10
_MANY_UNKNOWN = 0.01
_ORIGINS = {"data": "learnt from the data", "glossary": "for the glossary", "special": "special"}


def extend_lines(extension: Extension, width: int) -> Iterator[Line]:
    yield from entry_lines((*reading_entries(extension.reading), *_entries(extension)), width)
    used = (each for each in extension.additions if each.occurrences)
    dearest = sorted(used, key=lambda each: -each.occurrences * (len(each.pieces) - 1))[:_SHOWN]
    model = extension.model
    if rows := [[f'"{each.text}"', _old_pieces(model, each), f"{each.occurrences:,}"] for each in dearest]:
        yield []
        yield from table_lines([["Saves the most", "Old pieces", "Times"], *rows], left=(0, 1))
    yield []
    for warning in _warnings(extension):
        yield from paragraph(warning, width, "yellow", "warning: ")
    wrote = f"Wrote {extension.options.output}. {VOCABULARY_RECORD} there has each new token's old pieces."
    yield from paragraph(wrote, width, "bold green")
    if extension.saving:
        yield from paragraph(_verdict(extension.saving), width, "bold")
    yield from paragraph(_next_step(extension), width)


def _old_pieces(model: Model, addition: Addition) -> str:
    """Give the pieces that a new token replaces: as text, unless they are only parts of a character."""
    texts = [model.reference.decode([id]).strip(" ") for id in addition.piece_ids]
    return "·".join(addition.pieces if "\ufffd" in "".join(texts) else filter(None, texts))


def _entries(extension: Extension) -> Iterator[Entry]:
    additions, base = extension.additions, extension.model.training.reference.name
    yield tokens_entry(extension.reading)
    yield corpus_entry(extension.corpus, "text")
    yield "Base", [f"{base}, {extension.algorithm}, a vocabulary of {additions[0].id:,}"]
    origins = Counter(each.origin for each in additions)
    kinds = listed(f"{number:,} {_ORIGINS[origin]}" for origin, number in origins.items())
    template = ", and so is the chat template" * bool(extension.model.tokenizer.templates)
    yield "Added", [f"{kinds}; every old id is as it was{template}"]
    if saving := extension.saving:
        change = f"{share(saving.share)}, from {saving.before:,} tokens to {saving.after:,}"
        yield "Saving", [f"{change}, on {_measured_on(saving, extension)}"]
    if terms := extension.terms:
        now = sum(len(each.after) == 1 for each in terms)
        before = sum(len(each.before) == 1 for each in terms)
        yield "Terms", [f"one token after a space: {now:,} of {len(terms):,}, up from {before:,}"]
    yield "Markers", list(map(_marker, extension.markers))
    if rows := extension.embedding_rows:
        yield "Model", [f"saved with {rows:,} embedding rows; each new one is the mean of its pieces"]


def _measured_on(saving: Saving, extension: Extension) -> str:
    if not extension.options.add:
        return "the held-out text" if saving.is_held_out else "the text"
    if saving.is_flattered:
        return "the rows that they were learnt from, which flatters them: there are too few to hold any out"
    trial = "" if extension.corpus.has_eval else ", in a trial that learnt from the rest"
    return count(saving.passages, "held-out passage") + trial


def _marker(marker: Marker) -> str:
    uses = f"{count(marker.uses, 'use')} a row" if marker.uses else "if each row has it once"
    saves = f"saves {marker.tokens_saved:,} ({uses})"
    return f"{marker.token} is 1 token in place of {marker.tokens_before}, which {saves}"


def _rare(extension: Extension) -> int:
    """Count the learnt tokens that are too rare to train. The user chose the others."""
    return sum(each.occurrences < RARE for each in extension.additions if each.origin == "data")


def _warnings(extension: Extension) -> Iterator[str]:
    learnt, asked = sum(each.origin == "data" for each in extension.additions), extension.options.add or 0
    if learnt < asked:
        yield f"The data has only {count(learnt, 'token')} to add, of the {asked:,} that were asked for."
    if extension.unknown_share >= _MANY_UNKNOWN:
        unknown = f"{share(extension.unknown_share)} of the text's tokens are unknown, and stay so"
        yield f"{unknown}. `tokcheck compare` can find a tokenizer that has these characters."
    unused = [each.token for each in extension.markers if not each.uses]
    settings = extension.reading.outcome.files[0].context.settings
    if unused and any("{" in (pattern or "") for pattern in (settings.prompt, settings.text)):
        yield f"The pattern that builds the rows does not write {listed(unused)}."
    too_rare = f"occur under {RARE} times, which is too rare to train"
    if rare := _rare(extension):
        # No number leaves out all: BPE needs some as steps toward longer ones.
        fewer = "a smaller --add has fewer, and --terms adds only what you name"
        advice = fewer if rare < learnt else "add data"
        yield f"{rare:,} of the {learnt:,} learnt tokens {too_rare}: {advice}."
    changed = (each for each in extension.terms if len(each.after) < len(each.before))
    if seldom := [each.term for each in changed if each.occurrences < RARE]:
        yield f"These terms {too_rare}: {listed(seldom)}."
    if split := ["·".join(each.after) for each in extension.terms if len(each.after) != 1]:
        why = "The tokenizer cuts at spaces, and may at digits and symbols, before its vocabulary applies"
        yield f"{why}, so these stay split: {listed(split)}."


def _verdict(saving: Saving) -> str:
    cost = "New tokens make a model worse until their embeddings are trained"
    if saving.is_worthwhile is None:
        return f"There are too few rows to tell whether extending is worth it. {cost}."
    if not saving.is_worthwhile:
        return f"Extending is not worth it for the tokens saved, which are under {WORTHWHILE:.0%}. {cost}."
    return f"The saving may be worth it. {cost}, so compare the results with and without them."


def _next_step(extension: Extension) -> str:
    output, model = shlex.quote(str(extension.options.output)), shlex.quote(extension.model.name)
    lora = "with LoRA, name the embeddings and the output layer in modules_to_save"
    if extension.embedding_rows:
        return f"Use it as --model {output}, and train the new rows: {lora}."
    return (
        f"Check data with --model {model} --tokenizer {output}. --resize-model also saves the model, "
        f"with a row for each new token. Those rows need training: {lora}."
    )


def extend_json(extension: Extension) -> str:
    saving = extension.saving
    return document(
        extension.reading,
        {"tokens": extension.reading.tokens, **corpus_record(extension.corpus)},
        model={"name": extension.model.training.reference.name},
        output=storable(str(extension.options.output)),
        algorithm=extension.algorithm.lower(),
        size=extension.size,
        added=len(extension.additions),
        rare=_rare(extension),
        saving=saving and picked(saving, "share", "before", "after", "passages", "is_held_out"),
        is_worth_it=saving and saving.is_worthwhile,
        warnings=list(_warnings(extension)),
        **picked(extension, "embedding_rows", "terms", "markers"),
        new_tokens=extension.additions,
    )
