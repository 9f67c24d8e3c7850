"""Run a plan: process every chunk, and then check the files and the dataset as a whole."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

from tokcheck.checks.support import stages
from tokcheck.checks.support.facts import DatasetFacts, FileFacts
from tokcheck.collectors.hashes import Identities
from tokcheck.collectors.traits import Traits
from tokcheck.core.finding import Finding, Skipped
from tokcheck.core.row import Reason
from tokcheck.core.rule import CannotCheckError, Place, Rule, Violation
from tokcheck.engine.baseline import Baseline, BaselineFilter
from tokcheck.engine.benchmarks import with_benchmarks
from tokcheck.engine.deployments import unseen_weights, with_deployments
from tokcheck.engine.executors.dispatch import process_files
from tokcheck.engine.findings import Findings, finding_for, reason_for, run_rule
from tokcheck.engine.listener import Listener
from tokcheck.engine.merge import LatePart, RunTotal
from tokcheck.engine.observer import Observer
from tokcheck.engine.plan import Plan
from tokcheck.engine.rules import CHECKS, running_rules
from tokcheck.engine.skipped import skipped_rules, uncounted, unread_prompts
from tokcheck.model.tokenizers.fast import FastEngineError


@dataclass(frozen=True)
class RunResult:
    plan: Plan
    dataset: DatasetFacts
    # Those about the models and the dataset, and then those of each file.
    findings: list[Findings]
    # The ids of errors that are about a model or a whole file, and so cannot be left behind with a row.
    general_errors: list[str]
    # Rows that rules of the whole dataset reject, by file and row.
    dropped: dict[tuple[int, int], list[Reason]]
    skipped: list[Skipped]
    baseline: BaselineFilter | None

    @property
    def files(self) -> list[FileFacts]:
        return self.dataset.files


def run_plan(
    plan: Plan,
    observer: Observer,
    baseline: Baseline | None = None,
    activity: str = "Checking",
    listener: Listener | None = None,
) -> RunResult:
    plan = replace(with_deployments(plan, observer), has_baseline=baseline is not None)
    of_models = []
    for job, facts in plan.models:
        _ = facts.model.reference  # Loaded before the workers start, so that forked ones share it.
        of_models += [
            (rule, each) for rule in running_rules(job, stages.models) for each in run_rule(rule, facts)
        ]
    plan, known = with_benchmarks(plan)
    try:
        total = _process(plan, observer, activity, baseline, known, listener)
    except FastEngineError:
        observer.notice("The fast tokenizer failed a spot check. Starting again with the reference.")
        plan = plan.changing(lambda job: replace(job, context=replace(job.context, fast=False)))
        total = _process(plan, observer, activity, baseline, known, listener)

    every = [total.facts(file) for file in range(len(plan.files))]
    dataset = DatasetFacts(every[: len(plan.checked)], every[len(plan.checked) :], plan.unread)
    report = _Report(every, total.findings, Findings(plan.cap), total.baseline, listener)
    for rule, violation in of_models:
        add_general(report.general, rule, violation, total.baseline)
    rules = plan.rules  # Read once: the property goes through every file.
    errors = [rule for at in range(len(every)) for rule in report.check_file(at, rules)]
    unfinished = [*unread_prompts(dataset.held_out), *report.check_dataset(dataset)]
    errors += (rule for rule, severity in report.general.counts if severity == "error")
    skipped = list(
        dict.fromkeys([*skipped_rules(plan), *unseen_weights(plan), *unfinished, *uncounted(dataset.files)])
    )
    return RunResult(
        plan, dataset, [report.general, *total.findings], errors, report.dropped, skipped, total.baseline
    )


def add_general(
    findings: Findings, rule: Rule[Any], violation: Violation, baseline: BaselineFilter | None
) -> None:
    """Add a finding about a model, the dataset or the job, unless the baseline accepts it."""
    finding = finding_for(rule, violation, violation.file, None)
    if not (baseline and baseline.accepts_general(finding)):
        findings.keep(finding)


def _process(
    plan: Plan,
    observer: Observer,
    activity: str,
    baseline: Baseline | None,
    known: dict[int, dict[type, Any]],
    listener: Listener | None,
) -> RunTotal:
    """Process the files, but for those whose parts are `known`."""
    total = RunTotal(plan, BaselineFilter(baseline, plan.rules) if baseline else None, listener)
    for file, parts in known.items():
        for collector, part in parts.items():
            total.add_part(collector, Place(0, 0, file), part)
    observer.begin(
        activity, sum(job.source.stream.size for at, job in enumerate(plan.files) if at not in known)
    )
    with closing(process_files(plan, total.findings, known)) as results:
        for result in results:
            if isinstance(result, LatePart):
                total.add_part(*result)
            else:
                total.add(result)
                observer.advance(result.chunk.weight)
    return total


@dataclass
class _Report:
    """This adds the findings of the rules that run once every chunk is merged."""

    files: list[FileFacts]
    by_file: list[Findings]
    general: Findings
    baseline: BaselineFilter | None
    listener: Listener | None
    dropped: dict[tuple[int, int], list[Reason]] = field(default_factory=dict)

    def check_file(self, at: int, rules: Mapping[str, Rule[Any]]) -> Iterator[str]:
        """Run the rules of files, and yield the id behind each error."""
        file, findings = self.files[at], self.by_file[at]
        findings.fold(file.total(Traits).objects, rules)
        for rule in running_rules(file.job, stages.files):
            for violation in run_rule(rule, file) if rule.id in file.job.reported else ():
                if violation.rewritten and file.context.is_rewritten and file.job.fixes:
                    continue
                finding = finding_for(rule, violation, file.source.path, None)
                if not (self.baseline and self.baseline.accepts_file(finding)):
                    self._keep(at, finding)
                if finding.severity == "error":
                    yield rule.id

    def check_dataset(self, dataset: DatasetFacts) -> Iterator[Skipped]:
        """Run the rules that see every file, and yield those that could not finish."""
        reported = frozenset().union(*(file.job.reported for file in self.files))
        for rule in (each for each in CHECKS if each.stage is stages.all_files and each.id in reported):
            try:
                for violation in run_rule(rule, dataset):
                    if isinstance(violation.at, Place):
                        self._add_at_row(rule, violation, violation.at)
                    else:
                        add_general(self.general, rule, violation, self.baseline)
            except CannotCheckError as error:
                yield from (Skipped(rule.id, reason, fails_run=True) for reason in error.args)

    def _add_at_row(self, rule: Rule[Any], violation: Violation, at: Place) -> None:
        job, findings = self.files[at.file].job, self.by_file[at.file]
        if not job.reports(rule, at.row):
            return
        if rule.drops_row:
            self.dropped.setdefault((at.file, at.row), []).append(reason_for(rule, violation))
        identity = None if violation.cause else self._identity(at)
        if self.baseline is None and self.listener is None:
            findings.add(rule, violation, job.source.path, identity)
            return
        finding = finding_for(rule, violation, job.source.path, identity)
        if self.baseline is None:
            is_accepted = False
        elif violation.partner:
            is_accepted = self.baseline.accepts_pair(finding, self._identity(violation.partner))
        else:
            is_accepted = (self.baseline.accepts_general if violation.cause else self.baseline.accepts_row)(
                finding
            )
        if not is_accepted:
            self._keep(at.file, finding)

    def _keep(self, file: int, finding: Finding) -> None:
        self.by_file[file].keep(finding)
        if self.listener and finding.row:
            self.listener.found(file, finding)

    def _identity(self, place: Place) -> int:
        """Give a row's identity, or zero in a run that has no use for fingerprints."""
        identities = self.files[place.file].totals.get(Identities)
        return int(identities.array[place.row - 1]) if identities else 0
