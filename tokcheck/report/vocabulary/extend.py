"""Present the result of `tokcheck vocab extend` as text or JSON."""

import shlex
from collections import Counter
from collections.abc import Iterator

from tokcheck.analysis.vocab.corpus import RARE
from tokcheck.analysis.vocab.extension.growing import PARTIAL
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
_ORIGINS = {"data": "learned from the data", "glossary": "for the glossary", "special": "special"}


def extend_lines(extension: Extension, width: int) -> Iterator[Line]:
    yield from entry_lines((*reading_entries(extension.reading), *_entries(extension)), width)
    used = (each for each in extension.additions if each.occurrences and each.id not in extension.steps)
    best = sorted(used, key=lambda each: -each.occurrences * (len(each.pieces) - 1))[:_SHOWN]
    model = extension.model
    if rows := [[f'"{each.text}"', _old_pieces(model, each), f"{each.occurrences:,}"] for each in best]:
        yield []
        yield from table_lines([["Saves the most", "Old pieces", "Times"], *rows], left=(0, 1))
    yield []
    for warning in _warnings(extension):
        yield from paragraph(warning, width, "yellow", "warning: ")
    wrote = f"Wrote {extension.options.output}. Its {VOCABULARY_RECORD} lists every new token."
    yield from paragraph(wrote, width, "bold green")
    if extension.saving:
        yield from paragraph(_verdict(extension.saving), width, "bold")
    yield from paragraph(_next_step(extension), width)


def _old_pieces(model: Model, addition: Addition) -> str:
    """Give the pieces that a new token replaces: as text, or their number if they split a character."""
    texts = [model.reference.decode([id]).strip(" ") for id in addition.piece_ids]
    return count(len(texts), "piece") if PARTIAL in "".join(texts) else "·".join(filter(None, texts))


def _entries(extension: Extension) -> Iterator[Entry]:
    additions, base = extension.additions, extension.model.training.reference.name
    yield tokens_entry(extension.reading)
    yield corpus_entry(extension.corpus, "text")
    yield "Base", [f"{base}, {extension.algorithm}, a vocabulary of {additions[0].id:,}"]
    origins = Counter(each.origin for each in additions)
    kinds = listed(f"{number:,} {_ORIGINS[origin]}" for origin, number in origins.items())
    steps = f", including {count(len(extension.steps), 'step')} that BPE needs to build longer tokens"
    yield "Added", [kinds + steps * bool(extension.steps)]
    yield "Kept", ["every old id" + " and the chat template" * bool(extension.model.tokenizer.templates)]
    if saving := extension.saving:
        change = f"{share(saving.share)}, from {saving.before:,} tokens to {saving.after:,}"
        yield "Saving", [f"{change}, on {_measured_on(saving, extension)}"]
    if terms := extension.terms:
        now = sum(len(each.after) == 1 for each in terms)
        before = sum(len(each.before) == 1 for each in terms)
        yield "Terms", [f"{now:,} of {len(terms):,} are one token after a space, up from {before:,}"]
    yield "Markers", list(map(_marker, extension.markers))
    if rows := extension.embedding_rows:
        yield "Model", [f"saved with {rows:,} embedding rows; a new row is the mean of its old pieces"]


def _measured_on(saving: Saving, extension: Extension) -> str:
    if not extension.options.add:
        return "the held-out text" if saving.is_held_out else "the text"
    if saving.is_flattered:
        return "the rows that the tokens were learned from, which overstates it (too few to hold any out)"
    trial = "" if extension.corpus.has_eval else ", in a trial that learned from the rest"
    return count(saving.passages, "held-out passage") + trial


def _marker(marker: Marker) -> str:
    uses = f"{count(marker.uses, 'use')} per row" if marker.uses else "if each row uses it once"
    saves = f"saves {count(marker.tokens_saved, 'token')} ({uses})"
    return f"{marker.token} is 1 token instead of {marker.tokens_before}, which {saves}"


def _rare(extension: Extension) -> list[Addition]:
    """List the learned tokens that are too rare to train. The user chose the others."""
    return [each for each in extension.additions if each.origin == "data" and each.occurrences < RARE]


def _is_advised_against(extension: Extension) -> bool:
    return extension.saving is not None and extension.saving.is_worthwhile is False


def _warnings(extension: Extension) -> Iterator[str]:
    learned, asked = sum(each.origin == "data" for each in extension.additions), extension.options.add or 0
    if learned < asked:
        yield f"The data has only {count(learned, 'token')} to add, of the {asked:,} that you asked for."
    if extension.unknown_share >= _MANY_UNKNOWN:
        unknown = f"{share(extension.unknown_share)} of the text's tokens are unknown"
        advice = "Use `tokcheck compare` to find a tokenizer that has these characters"
        yield f"{unknown}, and extending does not change that. {advice}."
    unused = [each.token for each in extension.markers if not each.uses]
    settings = extension.reading.outcome.files[0].context.settings
    if unused and any("{" in (pattern or "") for pattern in (settings.prompt, settings.text)):
        yield f"The pattern that builds the rows does not write {listed(unused)}."
    too_rare = f"occur fewer than {RARE} times, which is too rare to train"
    # A step is seldom seen by the model, and no --add avoids it.
    if rare := sum(each.id not in extension.steps for each in _rare(extension)):
        yield f"{rare:,} of the {learned:,} learned tokens {too_rare}.{_advice_on_rare(extension, learned)}"
    changed = (each for each in extension.terms if len(each.after) < len(each.before))
    if seldom := [each.term for each in changed if each.occurrences < RARE]:
        yield f"These terms {too_rare}: {listed(seldom)}."
    if split := ["·".join(each.after) for each in extension.terms if len(each.after) != 1]:
        why = "A token cannot cross a space, and in some tokenizers a digit or a symbol"
        yield f"{why}, so these terms stay split: {listed(split)}."


def _advice_on_rare(extension: Extension, learned: int) -> str:
    # Fewer tokens would save even less, so the verdict is the only advice.
    if _is_advised_against(extension) or extension.common >= learned:
        return ""
    if not extension.common:
        return " Use more data."
    return f" --add {extension.common} leaves them out, but saves less."


def _verdict(saving: Saving) -> str:
    cost = "New tokens make a model worse until their embeddings are trained"
    if saving.is_worthwhile is None:
        return f"There are too few rows to tell whether extending is worth it. {cost}."
    if not saving.is_worthwhile:
        return f"Extending is not worth it: it saves under {WORTHWHILE:.0%} of the tokens. {cost}."
    return f"Extending may be worth it. {cost}, so compare a fine-tune with them and one without."


def _next_step(extension: Extension) -> str:
    output, model = shlex.quote(str(extension.options.output)), shlex.quote(extension.model.name)
    flags = f"--model {output}" if extension.embedding_rows else f"--model {model} --tokenizer {output}"
    if _is_advised_against(extension):
        keep = f"Keep the tokenizer of {extension.model.training.reference.name}"
        advice = "Add only the markers" if extension.markers else keep
        return f"{advice}: a model learns words in pieces too. To use the new tokenizer anyway, give {flags}."
    train = "Train the new embeddings: with LoRA, name them and the output layer in modules_to_save."
    resize = " --resize-model also saves the model, with an embedding for each new token."
    return f"To use it, give {flags}.{resize * (not extension.embedding_rows)} {train}"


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
        rare=len(_rare(extension)),
        saving=saving and picked(saving, "share", "before", "after", "passages", "is_held_out"),
        is_worth_it=saving and saving.is_worthwhile,
        warnings=list(_warnings(extension)),
        **picked(extension, "embedding_rows", "terms", "markers"),
        new_tokens=extension.additions,
    )
