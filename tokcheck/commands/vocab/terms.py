"""`terms` ranks the recurring terms by the extra tokens that they cost."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from tokcheck.analysis.vocab.english import Fragmentation, measure_fragmentation
from tokcheck.analysis.vocab.glossary import read_glossary
from tokcheck.analysis.vocab.terms import Term, Thresholds
from tokcheck.analysis.vocab.usage import Usage
from tokcheck.collectors.texts import TokenUsage
from tokcheck.collectors.words import TermMentions, Words
from tokcheck.commands.vocab.reading import Reading, only_model, read_text
from tokcheck.core.settings.config import Configuration
from tokcheck.engine.observer import Observer
from tokcheck.engine.planning import planned
from tokcheck.engine.sources import OpenOptions
from tokcheck.model.model import Model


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
    with planned(paths, configuration, observer, OpenOptions(lambda each: replace(each, eval=()))) as plan:
        model = only_model(plan)
        named = dict.fromkeys(job.context.settings.terms for job in plan.files)
        glossary = tuple(dict.fromkeys(term for each in named for term in read_glossary(each)))
        reading = read_text(plan, observer, Words(folds_rows=True), TokenUsage(), TermMentions(glossary))
    words = reading.total(Words)
    found = reading.run.dataset.costliest_terms(model, top and top + 1)
    surplus = [term for term in found if not term.in_glossary][top:] if top else []
    return TermList(
        reading=reading,
        model=model,
        terms=[term for term in found if term not in surplus],
        has_more=bool(surplus),
        least=Thresholds.of(plan.context.settings, reading.outcome.rows),
        usage=reading.total(TokenUsage).usage,
        fragmentation=measure_fragmentation(words, model, reading.run.plan.context.engine),
        is_pruned=words.is_pruned,
    )
