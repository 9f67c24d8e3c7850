"""This format is SARIF 2.1.0, with the fields that GitHub's code scanning requires, and within its limits."""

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

# GitHub rejects an upload that is past either. It counts the bytes after gzip.
_MOST_RESULTS = 25_000
MOST_BYTES = 10_000_000
_LONGEST_DESCRIPTION = 1024
_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_LEVELS = {"error": "error", "warning": "warning", "info": "note"}


def render(outcome: Outcome) -> str:
    return fitted(partial(_document, outcome), _MOST_RESULTS, MOST_BYTES, _upload_size)


def _upload_size(content: bytes) -> int:
    return len(content if len(content) < MOST_BYTES else gzip.compress(content, 1))


def _document(outcome: Outcome, most: int) -> str:
    findings = most_telling(outcome.listed, most)
    rules = sorted({rule for rule, _ in outcome.counts})
    notes = [{"level": "note", "message": _message(text)} for text in closing_words(outcome, len(findings))]
    driver = {"name": "tokcheck", "version": __version__, "rules": [_rule(outcome.rules[id]) for id in rules]}
    run = {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": not outcome.absent, "toolExecutionNotifications": notes}],
        "results": [_result(each, rules.index(each.finding.rule)) for each in annotations(outcome, findings)],
    }
    return as_json({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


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
    """Make a message with no link in it. Even in plain text, SARIF takes [words](address) for one."""
    return {"text": text.replace("](", "]\\(")}
