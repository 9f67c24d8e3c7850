"""Choose the entries of the summary of `lint`, `fix` and `prepare`, and their order."""

from collections.abc import Iterator

from tokcheck.commands.outcome import Outcome
from tokcheck.core.wording import count, listed
from tokcheck.engine.baseline import Accepted
from tokcheck.report.folding import terms_matter
from tokcheck.report.layout import Entry
from tokcheck.report.summary.changes import by_rule, fixed_entries, written_entries
from tokcheck.report.summary.money import cost_entry
from tokcheck.report.summary.overview import length_entry, overview_entries, place_name
from tokcheck.report.summary.verdict import skipped_texts
from tokcheck.targets.trainers.job import TrainingJob

_TERMS_SHOWN = 5


def entries(outcome: Outcome) -> Iterator[Entry]:
    task, *others = overview_entries(outcome)
    yield task
    if outcome.training:
        yield "Config", list(_taken(outcome.training))
    yield from others
    yield length_entry(outcome)
    yield "Terms", list(_terms(outcome)) if terms_matter(outcome) else []
    if outcome.cost:
        yield "Cost", list(cost_entry(outcome.cost, outcome))
    target = outcome.files[0].context.target
    yield "Service", [f"{target.label}: {'; '.join(target.doubts)}"] * bool(target.doubts)
    if outcome.written:
        yield from written_entries(outcome.written)
    if outcome.fixed:
        yield from fixed_entries(outcome.fixed, outcome)
    if outcome.accepted:
        yield "Baseline", list(_accepted(outcome.accepted))
    yield "Skipped", list(skipped_texts(outcome))


def _taken(job: TrainingJob) -> Iterator[str]:
    yield f"{job.file}, read as {job.trainer}'s"
    leads = {"config": "", "default": "its defaults: ", "overridden": "replaced by flags: "}
    for origin, lead in leads.items():
        if pairs := [f"{each.key}={each.value}" for each in job.taken if each.origin == origin]:
            yield lead + listed(pairs, 30)
    yield from job.notes


def _accepted(accepted: Accepted) -> Iterator[str]:
    findings = count(accepted.by_rule.total(), "finding")
    if accepted.is_written:
        yield from (f"{findings} recorded in {accepted.file}", by_rule(accepted.by_rule))
        return
    yield f"{findings} accepted by {accepted.file}, and not shown"
    if accepted.unmet:
        yield f"{accepted.unmet:,} of its entries did not occur; writing it again removes them"


def _terms(outcome: Outcome) -> Iterator[str]:
    for term in outcome.terms[:_TERMS_SHOWN]:
        times = f"{term.occurrences:,} times" if term.occurrences > 1 else "once"
        yield f"{term.term} = {'·'.join(term.pieces)} ({times}, from {place_name(term.first, outcome)})"
