"""The report for programs. docs/reports.md describes each field."""

import dataclasses
import json
from typing import Any

import msgspec

from tokcheck.checks.subjects import FileFacts, Setup
from tokcheck.core.finding import Finding
from tokcheck.pipeline.findings import storable
from tokcheck.pipeline.outcome import Fixed, Outcome, Written
from tokcheck.report.diff import edit_records
from tokcheck.report.visible import visible, without_log_commands
from tokcheck.vocab.terms import Term

VERSION = 1


def overview_record(outcome: Outcome) -> dict[str, Any]:
    """How every command's JSON begins."""
    setups, totals = outcome.setups, outcome.totals
    return {
        "version": VERSION,
        "model": _model(setups[0]) if setups else None,
        "summary": {
            "rows": outcome.rows,
            "encoded_rows": totals and totals.rows,
            "tokens": totals and totals.tokens,
            "supervised_tokens": totals and totals.supervised,
            "tokens_are_estimates": outcome.is_estimate,
        },
    }


def as_json(document: object) -> str:
    # ASCII only, so that no row can send an escape sequence to a terminal.
    return without_log_commands(msgspec.json.format(json.dumps(document), indent=2), "\\u0023")


def render(outcome: Outcome) -> str:
    document, totals = overview_record(outcome), outcome.totals
    document |= {
        "summary": {
            **document["summary"],
            "errors": outcome.total("error"),
            "warnings": outcome.total("warning"),
            "infos": outcome.total("info"),
            "by_rule": outcome.by_rule,
            "lengths": dataclasses.asdict(totals.lengths) if totals and totals.lengths else None,
            "cost": msgspec.to_builtins(outcome.cost),
        },
        "files": [_file(file) for file in outcome.files],
        "passed_over": list(map(storable, outcome.passed_over)),
        "findings": [finding_record(finding) for finding in outcome.findings],
        "terms": list(map(term_record, outcome.terms)),
        "skipped": msgspec.to_builtins(outcome.skipped),
    }
    if accepted := outcome.accepted:
        document["baseline"] = {
            "path": storable(str(accepted.file)),
            "written": accepted.is_written,
            "accepted": accepted.by_rule.total(),
            "by_rule": dict(sorted(accepted.by_rule.items())),
            "unmet": accepted.unmet,
        }
    if job := outcome.training:
        taken = list(map(dataclasses.asdict, job.taken))
        document["trainer"] = {"name": job.trainer, "config": storable(job.file), "taken": taken}
    if outcome.written:
        document["output"] = _output(outcome.written)
    if outcome.fixed:
        document["fixes"] = _fixes(outcome.fixed)
    return as_json(document)


def _model(setup: Setup) -> dict[str, Any] | None:
    if setup.model is None:
        return None
    return {
        "name": setup.model.name,
        "context_window": setup.model.config.context_window,
        "max_length": setup.limit,
        "train_on": setup.settings.train_on,
        "target": setup.target.name,
    }


def _file(file: FileFacts) -> dict[str, Any]:
    return {
        "path": storable(file.source.path),
        "format": file.source.container.format,
        "shape": file.shaping.name,
        "columns": list(map(storable, file.shaping.columns)),
        "rows": len(file.rows),
        "model": _model(file.setup),
    }


def finding_record(finding: Finding) -> dict[str, Any]:
    fields = msgspec.structs.asdict(finding)
    del fields["fingerprint"]  # Only a run that needs them works out every one.
    if finding.excerpt:
        fields["excerpt"] = {
            name: visible(text) for name, text in msgspec.structs.asdict(finding.excerpt).items()
        }
    return fields


def term_record(term: Term) -> dict[str, Any]:
    return {name: getattr(term, name) for name in ("term", "pieces", "occurrences", "extra_tokens")}


def _fixes(fixed: Fixed) -> dict[str, Any]:
    return {
        "applied": not fixed.is_diff,
        "files": list(map(storable, fixed.files)),
        "rows_changed": fixed.rows_changed,
        "rows_removed": fixed.rows_removed,
        "edits_by_rule": dict(sorted(fixed.edits_by_rule.items())),
        "tokens_saved": fixed.tokens_saved,
        "rejects": list(map(storable, fixed.rejects)),
        "not_fixed": [{"path": storable(path), "reason": why} for path, why in fixed.left.items()],
        "edits": list(edit_records(fixed)) if fixed.is_diff else None,
    }


def _output(written: Written) -> dict[str, Any]:
    return {
        "path": storable(str(written.folder)) if written.folder and not written.is_in_memory else None,
        "refusal": written.refusal,
        "rejects": None if written.is_in_memory else storable(str(written.rejects)),
        **msgspec.structs.asdict(written.ledger),
        "splits": written.splits,
        "rejected_by_rule": dict(sorted(written.rejected_by_rule.items())),
        "edits_by_rule": dict(sorted(written.edits_by_rule.items())),
        "renamed_columns": written.renamed_columns,
    }
