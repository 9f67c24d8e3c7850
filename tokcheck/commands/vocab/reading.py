"""The vocabulary commands share these steps, which read the text of the rows and check nothing."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from threading import Thread
from typing import Any, TypeVar

from tokcheck.analysis.vocab.corpus import Corpus, Sampling
from tokcheck.batch.checked import Collector
from tokcheck.batch.job import FileJob
from tokcheck.checks.support import stages
from tokcheck.collectors.counts import AsRead
from tokcheck.collectors.texts import RowsWithText, TextSample
from tokcheck.collectors.words import TermMentions
from tokcheck.commands.outcome import Outcome
from tokcheck.commands.shared import only_collecting, outcome_as_read, require_rows
from tokcheck.core.errors import TokcheckError
from tokcheck.core.finding import fixes_for
from tokcheck.core.wording import place_in_run
from tokcheck.engine.observer import Observer
from tokcheck.engine.plan import Plan
from tokcheck.engine.rules import running_rules
from tokcheck.engine.run import RunResult, run_plan
from tokcheck.model.model import Model

Total = TypeVar("Total")


@dataclass(frozen=True)
class Reading:
    """A reading is a finished run that collected statistics of the text."""

    run: RunResult
    outcome: Outcome

    def total(self, collector: type[Collector[Any, Total]]) -> Total:
        """Give a total for the whole run, which has one model or none."""
        return self.run.files[0].total(collector)

    @property
    def rows_with_text(self) -> int:
        return sum(file.total(RowsWithText) for file in self.run.files)

    @property
    def tokens(self) -> int | None:
        """Count the tokens as `lint` does, with the template, or give None if no row can be encoded."""
        as_read = self.outcome.as_read
        return as_read.tokens if as_read and as_read.rows else None

    @property
    def rows_left_out(self) -> int:
        return self.outcome.rows - self.rows_with_text


def read_text(
    plan: Plan,
    observer: Observer,
    *collectors: Collector[Any, Any],
    activity: str = "Reading",
    cleaned: bool = False,
) -> Reading:
    """Collect these statistics of the text. `cleaned` text has had the fixes that `prepare` would apply."""

    def narrowed(job: FileJob) -> FileJob:
        if job.is_held_out:
            bare, like = job.collecting(*(each for each in collectors if each.scope == "run")), plan.files[0]
        else:
            bare, like = only_collecting(job, plan, RowsWithText(), *collectors), job
        if not cleaned:
            return bare
        running = running_rules(like, stages.examples)
        safe = {rule.id for rule in running if rule.fix == "safe" and not rule.needs}
        rules = bare.running | (safe & like.reported)
        fixing = replace(bare, reported=rules, running=rules, fixes=fixes_for(unsafe=False))
        return fixing.collecting(AsRead())

    run = run_plan(replace(plan.changing(narrowed), models=()), observer, activity=activity)
    reading = Reading(run, outcome_as_read(run))
    require_rows(reading.outcome, reading.rows_with_text > 0, "No row has text.")
    return reading


def read_corpus(
    plan: Plan,
    observer: Observer,
    sampling: Sampling,
    markers: tuple[str, ...],
    terms: tuple[str, ...] = (),
    cleaned: bool = False,
) -> tuple[Reading, Corpus]:
    """Sample the text to learn from, and find `terms` in it. A marker that it holds already is an error."""
    reading = read_text(plan, observer, TextSample(sampling), TermMentions(terms + markers), cleaned=cleaned)
    mentions = reading.total(TermMentions)
    for marker in filter(mentions.__contains__, markers):
        at = mentions[marker].first
        first = place_in_run(reading.outcome.files[at.file].source.path, at.row, at.line)
        raise TokcheckError(
            f"{marker} already occurs in the text, first at {first}, where it would become a control token. "
            "Choose another marker, and let --prompt write it."
        )
    return reading, reading.total(TextSample).corpus()


def only_model(plan: Plan) -> Model:
    """Give the one model of a command that needs a real tokenizer."""
    contexts = [job.context for job in plan.checked]
    if lacking := next((context for context in contexts if not context.model), None):
        raise TokcheckError(f"This command needs a tokenizer. {lacking.how_to_name_a_model}")
    model, *others = dict.fromkeys(context.model for context in contexts if context.model)
    if others:
        raise TokcheckError(
            "The files are configured for different models: run the command on each one, or give --model."
        )
    if model.training.hosted and not model.training.hosted.encoding:
        raise TokcheckError(
            f"The tokenizer of {model.name} is not public, so tokcheck cannot tell how it splits text."
        )
    return model


def while_waiting(observer: Observer, activity: str, work: Callable[..., Any], *arguments: Any) -> Any:
    """Run a long call into a library on a thread, where it holds up neither the bar nor Ctrl-C."""
    future: Future[Any] = Future()

    def finish() -> None:
        try:
            future.set_result(work(*arguments))
        except BaseException as error:
            future.set_exception(error)

    observer.begin(activity, None)
    Thread(target=finish, daemon=True).start()
    while not wait([future], timeout=0.1).done:
        observer.advance(0)
    return future.result()
