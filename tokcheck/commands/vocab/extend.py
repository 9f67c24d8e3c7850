"""`vocab extend` adds tokens to a model's tokenizer, checks the result, and measures the saving."""

import json
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from tokcheck.analysis.vocab.corpus import RARE, Corpus, Sampling, Snippet, in_batches, texts_in, total_size
from tokcheck.analysis.vocab.counting import count_tokens
from tokcheck.analysis.vocab.counts import Counts, count_id
from tokcheck.analysis.vocab.extension.damage import damage_to
from tokcheck.analysis.vocab.extension.growing import KINDS, GrowingVocabulary, NewToken
from tokcheck.analysis.vocab.extension.learning import add_most_common, add_terms, forms_to_add
from tokcheck.analysis.vocab.glossary import read_glossary
from tokcheck.analysis.vocab.pieces import fewest_pieces
from tokcheck.analysis.vocab.terms import glossary_terms
from tokcheck.collectors.words import TermMentions
from tokcheck.commands.vocab.folder import TOKENIZER, Addition, added_earlier, publish, save_extended
from tokcheck.commands.vocab.reading import Reading, only_model, read_corpus, while_waiting
from tokcheck.commands.vocab.resize import own_vocabulary_size, require_torch, save_resized
from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings.config import Configuration
from tokcheck.engine.observer import Observer
from tokcheck.engine.planning import planned
from tokcheck.io.writers.folder import staged
from tokcheck.model.model import Model
from tokcheck.model.tokenizers.engines import ReferenceEngine

_HELD_OUT = 0.2
# Below this a saving does not repay the training of new embeddings. It is a judgement.
WORTHWHILE = 0.05
_CHECKED_BYTES = 1 << 20


@dataclass(frozen=True)
class ExtendOptions:
    output: Path
    overwrite: bool
    megabytes: float | None
    add: int | None
    # Whether the glossary's terms are to be added, if there is one.
    takes_glossary: bool
    markers: tuple[str, ...]
    resizes: bool


class Saving(Struct, frozen=True):
    """A saving compares the tokens of some passages before and after the extension."""

    passages: int
    before: int
    after: int
    is_held_out: bool
    # It was measured on the passages that it was learnt from.
    is_flattered: bool

    @property
    def share(self) -> float:
        return 1 - self.after / self.before if self.before else 0

    @property
    def is_worthwhile(self) -> bool | None:
        """Judge the saving, or give None if only the rows that it was learnt from have shown it."""
        # As it is printed, so that 5.0% is not called less than 5%.
        return round(self.share, 3) >= WORTHWHILE and (None if self.is_flattered else True)


class NamedTerm(Struct, frozen=True):
    term: str
    before: list[str]
    after: list[str]
    occurrences: int


class Marker(Struct, frozen=True):
    token: str
    id: int
    tokens_before: int
    # How often the patterns write it in a row. None when they do not, and then one is assumed.
    uses: int | None
    tokens_saved: int


@dataclass(frozen=True)
class Extension:
    reading: Reading
    corpus: Corpus
    options: ExtendOptions
    model: Model
    algorithm: str
    additions: list[Addition]
    # The ids of the additions that serve only as steps toward longer ones.
    steps: set[int]
    # The --add that would stop before the first rare token.
    common: int
    size: int
    # None when only markers were added.
    saving: Saving | None
    terms: list[NamedTerm]
    markers: list[Marker]
    unknown_share: float
    embedding_rows: int | None


def extend(
    paths: Sequence[str], configuration: Configuration, observer: Observer, options: ExtendOptions
) -> Extension:
    if options.resizes:
        require_torch()
    with planned(paths, configuration, observer) as plan:
        model = only_model(plan)
        terms = read_glossary(plan.context.settings.terms) if options.takes_glossary else ()
        if "text/not-nfc" in plan.files[0].reported:  # The text will be normalized, so the terms are too.
            terms = tuple(dict.fromkeys(unicodedata.normalize("NFC", term) for term in terms))
        if not (options.add or terms or options.markers):
            raise TokcheckError("Say what to add: --add 1000, --terms FILE or --special '<|marker|>'.")
        _require_extensible(model, options.markers)
        trained = own_vocabulary_size(model) if options.resizes else 0
        base = model.training.tokenizer_source
        inputs = [name for name in (model.name, base.name) if Path(name).is_dir()]
        with staged(options.output, plan.stamps, options.overwrite, TOKENIZER, inputs) as staging:
            sampling = Sampling().up_to(options.megabytes)
            reading, corpus = read_corpus(plan, observer, sampling, options.markers, terms, cleaned=True)
            mentions = reading.total(TermMentions)
            grow = partial(_grown, model, forms_to_add(terms, mentions), options.add, observer)
            vocabulary, common = grow(corpus.learning)
            if not vocabulary.new and not options.markers:
                whole = "Each term" if terms and not options.add else "Each word"
                why = f"{whole} already has as few tokens as {model.name} allows"
                raise TokcheckError(f"There is nothing to add. {why}.")
            backend = vocabulary.backend()

            loaded = save_extended(base, backend, options.markers, staging)
            markers = [_marker_token(each, loaded, model) for each in options.markers]
            new = [*vocabulary.new.values(), *markers]
            checked = texts_in(next(in_batches(corpus.learning, _CHECKED_BYTES)))
            if damage := damage_to(model, ReferenceEngine(backend), loaded, new, checked):
                raise TokcheckError(f"The tokenizer of {model.name} cannot be extended safely: {damage}.")

            trial = corpus.holding_out(_HELD_OUT) if options.add else corpus
            tried = backend if trial is corpus else grow(trial.learning)[0].backend()
            saving = _saving(model, tried, trial, options, observer) if vocabulary.new else None
            observer.begin("Counting", total_size(corpus.learning))
            counts = count_tokens(backend, corpus.learning, observer.advance)
            additions = [_described(each, counts, loaded, model) for each in new]
            size, every = max(each.id for each in new) + 1, added_earlier(base.name) + additions
            resized = model.base.reference, every, trained, staging.draft
            rows = while_waiting(observer, "Resizing", save_resized, *resized) if options.resizes else None
            publish(staging, base.name, size, every)
    before = glossary_terms(terms, mentions, model.reference)
    after = partial(fewest_pieces, engine=ReferenceEngine(backend))
    return Extension(
        reading=reading,
        corpus=corpus,
        options=options,
        model=model,
        algorithm=vocabulary.kind,
        additions=additions,
        steps=_steps(vocabulary, counts),
        common=common,
        size=size,
        saving=saving,
        terms=[NamedTerm(each.term, each.pieces, after([each.term]), each.occurrences) for each in before],
        markers=[_marker(each, reading) for each in markers],
        unknown_share=count_id(model.unknown_id, counts) / max(1, int(counts.sum())),
        embedding_rows=rows,
    )


def _require_extensible(model: Model, markers: Sequence[str]) -> None:
    name, backend = model.training.reference.name, model.tokenizer.backend
    if model.hosted:
        raise TokcheckError(f"{model.name} is a hosted service's model, so its vocabulary cannot be changed.")
    if backend is None or json.loads(backend)["model"]["type"] not in KINDS:
        raise TokcheckError(
            f"{name} cannot be extended: only a plain BPE, WordPiece or Unigram tokenizer can be."
        )
    known = model.reference.vocabulary()
    for marker in markers:
        if marker in known:
            raise TokcheckError(f"{name} already has the token {marker}: leave it out of --special.")
        if any(marker in template for template in model.templates.values()):
            raise TokcheckError(
                f"The chat template already writes {marker} as plain text: choose another marker."
            )


def _grown(
    model: Model, forms: list[str], number: int | None, observer: Observer, passages: list[Snippet]
) -> tuple[GrowingVocabulary, int]:
    """Give the extended vocabulary, and how many tokens were learned before the first rare one."""
    vocabulary, common = GrowingVocabulary(model.tokenizer), 0
    if forms:
        add_terms(vocabulary, forms)
    if number:
        observer.begin("Learning", total_size(passages))
        common = add_most_common(vocabulary, number, passages, observer.advance)
    return vocabulary, common


def _steps(vocabulary: GrowingVocabulary, counts: Counts) -> set[int]:
    """Find the tokens that were added as steps, and the learned ones that longer tokens have used up."""
    parts = {id for pair in vocabulary.merged for id in pair if id in vocabulary.new}
    used_up = {id for id in parts if vocabulary.new[id].origin == "data" and count_id(id, counts) < RARE}
    return vocabulary.steps | used_up


def _saving(model: Model, backend: Any, corpus: Corpus, options: ExtendOptions, observer: Observer) -> Saving:
    passages = corpus.held_out or corpus.learning
    observer.begin("Measuring", total_size(passages))
    before = after = 0
    for batch in in_batches(passages):
        before += len(model.reference.encode(texts_in(batch), special=False).flat)
        after += int(count_tokens(backend, batch, observer.advance).sum())
    is_held_out = bool(corpus.held_out)
    return Saving(len(passages), before, after, is_held_out, bool(options.add) and not is_held_out)


def _marker_token(marker: str, loaded: Any, model: Model) -> NewToken:
    pieces = model.reference.encode([marker], special=False).flat.tolist()
    return NewToken(loaded.convert_tokens_to_ids(marker), marker, pieces, "special")


def _described(new: NewToken, counts: Counts, loaded: Any, model: Model) -> Addition:
    decode = loaded.backend_tokenizer.decode
    # After another token, since a decoder drops the space that begins a text.
    before = model.reference.encode(["a"], special=False).flat.tolist()
    text = new.token if new.origin == "special" else decode([*before, new.id]).removeprefix(decode(before))
    occurrences = count_id(new.id, counts)
    pieces = loaded.convert_ids_to_tokens(new.piece_ids)
    return Addition(new.id, new.token, text, new.origin, pieces, new.piece_ids, occurrences)


def _marker(new: NewToken, reading: Reading) -> Marker:
    settings = reading.outcome.files[0].context.settings
    patterns = settings.system, settings.prompt, settings.answer, settings.text
    uses = sum(pattern.count(new.token) for pattern in patterns if pattern) or None
    before = len(new.piece_ids)
    return Marker(new.token, new.id, before, uses, (before - 1) * (uses or 1) * reading.rows_with_text)
