"""The JSON report is for programs. docs/reference/reports.md describes each field."""

from collections.abc import Iterator
from typing import Any

import msgspec

from tokcheck.checks.support.facts import FileFacts
from tokcheck.commands.outcome import Fixed, Outcome, Written
from tokcheck.core.wording import storable
from tokcheck.report.records import (
    as_json,
    finding_record,
    model_record,
    overview_record,
    term_record,
    tokens_record,
)
from tokcheck.report.visible import visible

ENDINGS = (".json",)


def render(outcome: Outcome) -> str:
    document = overview_record(outcome)
    document["summary"] |= {
        "errors": outcome.total("error"),
        "warnings": outcome.total("warning"),
        "infos": outcome.total("info"),
        "by_rule": outcome.by_rule,
        "benchmarks": outcome.benchmarks,
        "lengths": outcome.lengths,
        "cost": outcome.cost,
    }
    document |= {
        "files": [_file(file) for file in outcome.files],
        "passed_over": list(map(storable, outcome.passed_over)),
        "findings": [finding_record(finding) for finding in outcome.listed],
        "terms": list(map(term_record, outcome.terms)),
        "skipped": outcome.skipped,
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
        document["trainer"] = {
            "name": job.trainer,
            "config": storable(job.file),
            "taken": job.taken,
            "notes": job.notes,
        }
    if outcome.written:
        document["output"] = _output(outcome.written) | tokens_record(outcome.as_left, outcome)
    if outcome.fixed:
        document["fixes"] = _fixes(outcome.fixed) | tokens_record(outcome.as_left, outcome)
    return as_json(document)


def _file(file: FileFacts) -> dict[str, Any]:
    return {
        "path": storable(file.source.path),
        "format": file.source.reader.format,
        "task": file.converter.task,
        "shape": file.converter.name,
        "columns": list(map(storable, file.converter.columns)),
        "rows": len(file.rows),
        "model": model_record(file.context),
    }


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
        "edits": list(_edits(fixed)) if fixed.is_diff else None,
    }


def _edits(fixed: Fixed) -> Iterator[dict[str, Any]]:
    for path, at, hunk in fixed.edits:
        yield {
            "path": storable(path),
            "row": at and at.row,
            "line": (at and at.line) or None,
            "field": hunk.field,
            "rules": hunk.rules,
            "before": visible("".join(hunk.before)),
            "after": visible("".join(hunk.after)) if hunk.after else None,
        }


def _output(written: Written) -> dict[str, Any]:
    return {
        "path": storable(str(written.folder)) if written.folder and not written.is_in_memory else None,
        "refusal": written.refusal,
        "rejects": None if written.is_in_memory else storable(str(written.rejects)),
        **msgspec.structs.asdict(written.ledger),
        "sources": written.sources,
        "mix": written.mix,
        "packing": written.packing,
        "splits": written.splits,
        "rejected_by_rule": dict(sorted(written.rejected_by_rule.items())),
        "edits_by_rule": dict(sorted(written.edits_by_rule.items())),
        "renamed_columns": written.renamed_columns,
    }
