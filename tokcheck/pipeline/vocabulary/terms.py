"""`terms`"""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from tokcheck.core.config import Configuration
from tokcheck.model.model import Model
from tokcheck.pipeline.planning import planned
from tokcheck.pipeline.run import Observer
from tokcheck.pipeline.vocabulary.reading import Reading, only_model, read_text
from tokcheck.vocab.english import Fragmentation, fragmentation_of
from tokcheck.vocab.glossary import read_glossary
from tokcheck.vocab.terms import Term, Thresholds
from tokcheck.vocab.usage import Usage


@dataclass(frozen=True)
class TermList:
    reading: Reading
    model: Model
    terms: list[Term]
    # There are more than were asked for.
    has_more: bool
    least: Thresholds
    usage: Usage
    fragmentation: Fragmentation | None
    is_pruned: bool


def terms(paths: Sequence[str], configuration: Configuration, observer: Observer, top: int) -> TermList:
    with planned(paths, configuration, False, observer.resolving, lambda each: replace(each, eval=())) as (
        plan,
        _,
    ):
        model = only_model(plan)
        named = dict.fromkeys(job.setup.settings.terms for job in plan.files)
        glossary = tuple(dict.fromkeys(term for each in named for term in read_glossary(each)))
        reading = read_text(plan, observer, "words", "term rows", "usage", glossary=glossary)
    text = reading.text.by_model[model]
    found = reading.run.terms_of(model, top and top + 1)
    surplus = [term for term in found if not term.in_glossary][top:] if top else []
    return TermList(
        reading=reading,
        model=model,
        terms=[term for term in found if term not in surplus],
        has_more=bool(surplus),
        least=Thresholds.of(plan.settings, reading.outcome.rows),
        usage=text.usage,
        fragmentation=fragmentation_of(text.words, model, model.engine(reading.run.plan.fast)),
        is_pruned=text.words.is_pruned,
    )
