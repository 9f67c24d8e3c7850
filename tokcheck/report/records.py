"""What the JSON of every command has in common."""

import json
from typing import Any

import msgspec

from tokcheck.analysis.vocab.terms import Term
from tokcheck.batch.context import FileContext
from tokcheck.batch.tally import Tally
from tokcheck.commands.outcome import Outcome
from tokcheck.core.finding import Finding
from tokcheck.dataset.workload import true_range
from tokcheck.report.visible import visible, without_log_commands

VERSION = 1


def overview_record(outcome: Outcome) -> dict[str, Any]:
    """How every command's JSON begins."""
    contexts = outcome.contexts
    low, high = true_range(outcome.as_read.tokens, contexts) if outcome.as_read else (None, None)
    return {
        "version": VERSION,
        "model": model_record(contexts[0]) if contexts else None,
        "summary": {
            "rows": outcome.rows,
            "encoded_rows": outcome.as_read and outcome.as_read.rows,
            **tokens_record(outcome.as_read),
            "tokens_are_estimates": outcome.is_estimate,
            "tokens_low": low,
            "tokens_high": high,
        },
    }


def tokens_record(tally: Tally | None) -> dict[str, Any]:
    return {"tokens": tally and tally.tokens, "supervised_tokens": tally and tally.supervised}


def as_json(document: object) -> str:
    # ASCII only, so that no row can send an escape sequence to a terminal.
    return without_log_commands(msgspec.json.format(json.dumps(document), indent=2), "\\u0023")


def model_record(context: FileContext) -> dict[str, Any] | None:
    if context.model is None:
        return None
    return {
        "name": context.model.name,
        "context_window": context.model.config.context_window,
        "max_length": context.limit,
        "train_on": context.settings.train_on,
        "target": context.target.name,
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
