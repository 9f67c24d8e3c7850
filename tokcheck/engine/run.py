"""A whole run: the pass over every chunk, then the decisions that need the whole dataset."""

import dataclasses
from collections.abc import Iterator
from contextlib import closing
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tokcheck.analysis.vocab.terms import Term, Thresholds, by_cost, fragmented_terms, glossary_terms
from tokcheck.checks.support import stages
from tokcheck.checks.support.facts import DatasetFacts, JobFacts, ModelWords
from tokcheck.collectors.tally import Tally, added, tally_of_facts
from tokcheck.commands.outcome import Outcome, Written, lengths_of
from tokcheck.core.errors import TokcheckError
from tokcheck.core.finding import UNCOUNTED_MEDIA, Finding, Skipped
from tokcheck.core.rule import Place, Rule, Violation
from tokcheck.core.wording import count
from tokcheck.dataset.spill import Reason
from tokcheck.dataset.workload import build_workload, training_files
from tokcheck.engine.baseline import Baseline
from tokcheck.engine.executors.dispatch import results_of
from tokcheck.engine.findings import Findings, finding_for, reason_for, run_rule, storable
from tokcheck.engine.merge import LateHashes, RunTotal
from tokcheck.engine.plan import Plan, Uses
from tokcheck.engine.rules import is_selected
from tokcheck.engine.skipped import skipped_rules
from tokcheck.io.stamps import require_unchanged
from tokcheck.model.loading.embeddings import Untrained, WeightsError, untrained_tokens
from tokcheck.model.model import Model
from tokcheck.model.tokenizers.fast import FastEngineError
from tokcheck.targets.pricing.estimate import Estimate
from tokcheck.targets.pricing.options import main_estimate

_TOP_TERMS = 10


class Observer(Protocol):
    """How a run tells a person what it is doing."""

    def resolving(self, model: str) -> None: ...

    def begin(self, activity: str, total: int | None) -> None:
        """`total` is None for work that cannot be measured."""

    def advance(self, amount: int) -> None: ...

    def notice(self, message: str) -> None: ...


def require_a_rule(plan: Plan) -> None:
    selected = plan.files[0].context.settings.select
    # An essential rule runs unasked, so it counts only when it was selected.
    rules = [rule for rule in plan.rules.values() if not rule.essential or rule.id in selected]
    if not any(is_selected(rule, job.context.settings) for job in plan.checked for rule in rules):
        raise TokcheckError("`ignore` leaves no rule to run, so nothing would be checked.")


class Run:
    """Every command makes one. What it collects follows from the plan."""

    def __init__(
        self,
        plan: Plan,
        uses: Uses,
        observer: Observer,
        activity: str = "Checking",
        baseline: Baseline | None = None,
    ) -> None:
        self.plan = plan = dataclasses.replace(plan, has_baseline=baseline is not None)
        # The ids of errors that are about a model or a whole file, and so cannot be left behind with a row.
        self.general_errors: list[str] = []
        # Rows that rules of the whole dataset reject, by file and row.
        self.dropped: dict[tuple[int, int], list[Reason]] = {}
        self._general = Findings(plan.cap)
        self._cost: Estimate | None = None

        of_models = []
        for job, facts in uses:
            _ = facts.model.reference  # Loaded before the workers start, so that forked ones share it.
            of_models += [
                (rule, violation) for rule in job.rules(stages.models) for violation in run_rule(rule, facts)
            ]
        try:
            self.total = _pass(plan, observer, activity, baseline)
        except FastEngineError:
            observer.notice("The fast tokenizer failed a spot check. Starting again with the reference.")
            self.plan = dataclasses.replace(plan, fast=False)
            self.total = _pass(self.plan, observer, activity, baseline)
        for rule, violation in of_models:
            self._add_general(rule, violation)

        every = [file.facts() for file in self.total.files]
        self.files, self._held_out = every[: len(plan.checked)], every[len(plan.checked) :]
        self._unfinished: list[Skipped] = []
        self._check_files()
        models = self._models_for("vocab/fragmented-term")
        self.terms = [
            term for model in models for term in self.terms_of(model, _TOP_TERMS) if term.extra_tokens
        ]
        self.dataset = self._check_dataset()
        self.general_errors += (rule for rule, severity in self._general.counts if severity == "error")
        if not plan.files[0].context.is_rewritten:
            sizes = [(file.source.path, file.source.stream.size) for file in self.files]
            rows, all_rows = (
                sum(len(file.rows) for file in each) for each in (training_files(self.files), self.files)
            )
            self.check_job(rows, all_rows, sizes)

    def check_job(
        self, rows: int, all_rows: int, sizes: list[tuple[str, int]], lengths: NDArray[np.int32] | None = None
    ) -> list[str]:
        """Price what would be trained on, check it as a whole, and give the message of each error.

        `rows` are for training, and `all_rows` counts those for validation too.
        """
        # One file stands for the job, and the order in which they were named must not choose it.
        job = min(self.plan.checked, key=lambda each: (not each.context.model, each.source.path))
        work = build_workload(sorted(self.files, key=lambda file: file.source.path), lengths)
        self._cost = main_estimate(job.context.target, work, job.context.settings) if work else None
        errors = []
        for rule in job.rules(stages.jobs):
            for violation in run_rule(rule, JobFacts(job.context, rows, all_rows - rows, sizes, self._cost)):
                self._add_general(rule, violation, violation.file)
                errors += [violation.message] * (rule.severity_for(violation) == "error")
        return errors

    def _add_general(self, rule: Rule[Any], violation: Violation, path: str | None = None) -> None:
        finding, sieve = finding_for(rule, violation, path, None), self.total.sieve
        if not (sieve and sieve.accepts_general(finding)):
            self._general.keep(finding)

    def _add_at_row(self, rule: Rule[Any], violation: Violation, at: Place) -> None:
        total, sieve = self.total.files[at.file], self.total.sieve
        path, identity = total.job.source.path, None if violation.cause else self._identity(at)
        if sieve is None:
            total.findings.add(rule, violation, path, identity)
            return
        finding = finding_for(rule, violation, path, identity)
        if violation.partner:
            is_accepted = sieve.accepts_pair(finding, self._identity(violation.partner))
        else:
            is_accepted = sieve.accepts_general(finding) if violation.cause else sieve.accepts_row(finding)
        if not is_accepted:
            total.findings.keep(finding)

    def _identity(self, place: Place) -> int:
        """Zero in a run that has no use for fingerprints."""
        identities = self.total.files[place.file].identities
        return identities[place.row - 1] if identities else 0

    def _check_files(self) -> None:
        rules, sieve = self.plan.rules, self.total.sieve
        for total, facts in zip(self.total.files, self.files + self._held_out, strict=True):
            total.findings.fold(total.objects, rules)
            for rule in total.job.rules(stages.files):
                for violation in run_rule(rule, facts) if rule.id in total.job.reported else ():
                    if violation.rewritten and total.job.writes == "dataset" and total.job.fixes:
                        continue
                    finding = finding_for(rule, violation, facts.source.path, None)
                    if not (sieve and sieve.accepts_file(finding)):
                        total.findings.keep(finding)
                    if rule.severity_for(violation) == "error":
                        self.general_errors.append(rule.id)

    def terms_of(self, model: Model, most: int) -> list[Term]:
        """The `most` that cost this model the most, and those of the glossary."""
        totals = [file for file in self.total.files if file.job.context.model is model]
        text, settings = self.total.text.by_model[model], totals[0].job.context.settings
        glossary = list(dict.fromkeys(term for file in totals for term in file.job.glossary))
        least = Thresholds.of(settings, sum(file.rows for file in totals))
        found = fragmented_terms(text.words, model, least, most, glossary)
        return by_cost([*found, *glossary_terms(glossary, text.mentions, model.reference)])

    def reports(self, rule: str) -> bool:
        return any(rule in job.reported for job in self.plan.checked)

    def _models_for(self, rule: str) -> list[Model]:
        models = (job.context.model for job in self.plan.checked if rule in job.reported)
        return list(dict.fromkeys(filter(None, models)))

    def _untrained(self) -> Iterator[Untrained]:
        for model, ids in self.total.used_ids.items():
            try:
                yield from untrained_tokens(model, ids)
            except WeightsError as error:
                self._unfinished.append(Skipped("tokenizer/untrained-token", str(error), fails_run=True))

    def _check_dataset(self) -> DatasetFacts:
        for file in self._held_out:
            if unread := int((file.keys.rows["question"] == 0).sum()):
                reason = f"no prompt was found in {count(unread, 'row')} of {storable(file.source.path)}"
                if unread == len(file.rows):
                    raise TokcheckError(f"--eval cannot be checked: {reason}. Map its columns in the config.")
                self._unfinished.append(Skipped("dataset/leakage", reason))
        untrained = list(self._untrained())
        words = [
            ModelWords(model, model.engine(self.plan.fast), self.total.text.by_model[model].words)
            for model in self._models_for("vocab/fragmented-corpus")
        ]
        rules = self.plan.rules
        facts = DatasetFacts(
            self.files,
            words,
            self.terms,
            self._held_out,
            untrained,
            self.total.signatures(),
            self.plan.unread,
            lambda rule, at: self.plan.files[at.file].reports(rules[rule], at.row),
        )
        for rule in stages.all_files.rules:
            if not any(rule.id in job.reported for job in self.plan.files):
                continue
            for violation in run_rule(rule, facts):
                if not isinstance(violation.at, Place):
                    self._add_general(rule, violation, violation.file)
                    continue
                total = self.total.files[violation.at.file]
                if not total.job.reports(rule, violation.at.row):
                    continue
                self._add_at_row(rule, violation, violation.at)
                if rule.drops_row:
                    self.dropped.setdefault((violation.at.file, violation.at.row), []).append(
                        reason_for(rule, violation)
                    )
        return facts

    def forget_dropped_rows(self) -> None:
        """Leave them out of the totals, which for `prepare` describe what is written."""
        for file, row in self.dropped:
            facts = self.files[file].rows[row - 1]
            facts["length"], facts["tokens"], facts["supervised"], facts["billed"] = -1, 0, 0, 0

    @property
    def as_read(self) -> Tally | None:
        if not any(file.context.model for file in self.files):
            return None
        pairs = zip(self.total.files, self.files, strict=False)  # Those that are held out come last.
        return added(
            total.as_read if total.job.changes_rows else tally_of_facts(file.rows) for total, file in pairs
        )

    def outcome(self, written: Written | None = None) -> Outcome:
        """Gather the results, unless an input has changed and they describe no file that exists."""
        require_unchanged(self.plan.stamps)
        merged = Findings(self.plan.cap)
        for part in (self._general, *(file.findings for file in self.total.files)):
            merged.merge(part)
        order = {storable(job.source.path): index for index, job in enumerate(self.plan.files)}

        def position(finding: Finding) -> tuple[int, int, str]:
            return order.get(finding.path or "", -1), finding.row or 0, finding.rule

        findings = sorted((each for listed in merged.listed.values() for each in listed), key=position)
        as_read = self.as_read
        return Outcome(
            settings=self.plan.settings,
            files=self.files,
            held_out=self._held_out,
            rules=self.plan.rules,
            findings=findings,
            counts=merged.counts,
            skipped=self.skipped(),
            terms=self.terms,
            as_read=as_read,
            as_left=as_read and added(tally_of_facts(file.rows) for file in self.files),
            lengths=lengths_of(self.files, written),
            cost=self._cost,
            passed_over=self.plan.passed_over,
            has_media=any(file.has_media for file in self.total.files),
            written=written,
            accepted=self.total.sieve.accepted() if self.total.sieve else None,
            portraits=self.total.portraits,
            training=self.plan.training,
        )

    def skipped(self) -> list[Skipped]:
        skipped = [*skipped_rules(self.plan), *self._unfinished]
        for total, file in zip(self.total.files, self.files, strict=False):
            rules = [rule for rule in _LENGTH_RULES if rule in total.job.reported]
            if total.has_media and file.context.model:
                reason = "media tokens are not counted, so rows with media are longer than reported"
                skipped += (Skipped(rule, reason) for rule in rules)
                # A name of its own, so that accepting it leaves the text held to the limit.
                if rules and UNCOUNTED_MEDIA not in file.context.settings.ignore:
                    skipped.append(Skipped(UNCOUNTED_MEDIA, reason, fails_run=True))
            if file.context.uses_trainers_format and (rows := int((file.rows["length"] < 0).sum())):
                reason = f"{count(rows, 'row')} of {storable(file.source.path)} could not be encoded"
                skipped += (Skipped(rule, reason, fails_run=True) for rule in rules)
        return list(dict.fromkeys(skipped))


_LENGTH_RULES = ("length/answer-lost", "length/answer-cut", "length/too-long")


def _pass(plan: Plan, observer: Observer, activity: str, baseline: Baseline | None) -> RunTotal:
    total = RunTotal(plan, baseline)
    observer.begin(activity, sum(job.source.stream.size for job in plan.files))
    with closing(results_of(plan, [file.findings for file in total.files])) as results:
        for result in results:
            if isinstance(result, LateHashes):
                total.add_hashes(*result)
            else:
                total.add(result)
                observer.advance(result.chunk.weight)
    return total
