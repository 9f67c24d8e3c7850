"""SARIF 2.1.0, with every field that GitHub's code scanning requires, and within its limits."""

import gzip
from functools import partial
from typing import Any
from urllib.parse import quote

from tokcheck.commands.outcome import Outcome
from tokcheck.core.rule import Rule
from tokcheck.core.version import __version__
from tokcheck.report.annotations import Annotation, annotations, closing_words
from tokcheck.report.records import as_json
from tokcheck.report.selection import fitted, most_telling

ENDINGS = (".sarif", ".sarif.json")
HASH_SIGN = "\\u0023"

# GitHub rejects an upload that is past either.
_MOST_RESULTS = 25_000
_MOST_GZIPPED = 10_000_000
_LONGEST_DESCRIPTION = 1024
_LEVELS = {"error": "error", "warning": "warning", "info": "note"}


def render(outcome: Outcome) -> str:
    return fitted(partial(_document, outcome), _MOST_RESULTS, _fits)


def _fits(content: bytes) -> bool:
    return len(content) < _MOST_GZIPPED or len(gzip.compress(content, 1)) < _MOST_GZIPPED


def _document(outcome: Outcome, most: int) -> str:
    findings = most_telling(outcome.findings, most)
    rules = sorted({rule for rule, _ in outcome.counts})
    notes = [{"level": "note", "message": _message(text)} for text in closing_words(outcome, len(findings))]
    run = {
        "tool": {
            "driver": {
                "name": "tokcheck",
                "version": __version__,
                "rules": [_rule(outcome.rules[id]) for id in rules],
            }
        },
        "invocations": [{"executionSuccessful": not outcome.absent, "toolExecutionNotifications": notes}],
        "results": [_result(each, rules.index(each.finding.rule)) for each in annotations(outcome, findings)],
    }
    return as_json(
        {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    )


def _rule(rule: Rule[Any]) -> dict[str, Any]:
    reasons = [" ".join(each.split()) for each in rule.explanation.split("\n\n") if each]
    summary = rule.summary or rule.id
    return {
        "id": rule.id,
        "shortDescription": {"text": summary[:_LONGEST_DESCRIPTION]},
        "fullDescription": {"text": " ".join([summary, *reasons])[:_LONGEST_DESCRIPTION]},
        "help": {"text": "\n\n".join([summary, *reasons, f"What to do: {rule.hint}"])},
        "defaultConfiguration": {"level": _LEVELS[rule.severity]},
        "properties": {"tags": [rule.family]},
    }


def _result(annotation: Annotation, rule_index: int) -> dict[str, Any]:
    finding, line = annotation.finding, annotation.line
    location = {
        "artifactLocation": {"uri": quote(annotation.path, safe="/:" if "://" in annotation.path else "/")},
        # A finding is about a row, so it marks where the row begins.
        "region": {"startLine": line, "startColumn": 1, "endLine": line, "endColumn": 2},
    }
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": _LEVELS[finding.severity],
        "message": _message(annotation.details),
        "locations": [{"physicalLocation": location}],
        "partialFingerprints": {"primaryLocationLineHash": annotation.fingerprint},
    }


def _message(text: str) -> dict[str, str]:
    """Even in plain text, SARIF takes [words](address) for a link."""
    return {"text": text.replace("](", "]\\(")}
