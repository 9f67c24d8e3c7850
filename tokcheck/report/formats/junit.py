"""JUnit XML has a suite for each file with a case for each finding, and a last suite for the run."""

from collections import Counter
from functools import partial
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tokcheck.commands.outcome import Outcome
from tokcheck.report.annotations import Annotation, annotations, closing_words
from tokcheck.report.layout import grouped
from tokcheck.report.selection import fitted, most_telling
from tokcheck.report.visible import visible

ENDINGS = (".xml",)
HASH_SIGN = "&#35;"

# GitLab's limit for one file.
MOST_BYTES = 30_000_000
# The attributes of a suite, and the tag that each counts.
_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(outcome: Outcome) -> str:
    return fitted(partial(_document, outcome), min(len(outcome.listed), 100_000), MOST_BYTES)


def _document(outcome: Outcome, most: int) -> str:
    root = Element("testsuites", name="tokcheck")
    findings = most_telling(outcome.listed, most)
    suites: dict[str, Element] = {}
    names: Counter[tuple[str, str]] = Counter()
    for each in annotations(outcome, findings):
        path = visible(each.finding.path or "model")
        if path not in suites:
            suites[path] = SubElement(root, "testsuite", name=path)
        # GitLab drops a case whose name it has seen.
        name = f"{each.finding.rule} in {path}" + f" row {each.finding.row}" * bool(each.finding.row)
        names[path, name] += 1
        _add_case(suites[path], name + f" ({names[path, name]})" * (names[path, name] > 1), each, outcome)
    _add_run(SubElement(root, "testsuite", name="tokcheck"), outcome, len(findings), root)
    for group in (root, *root):
        for attribute, tag in _COUNTS.items():
            group.set(attribute, str(sum(1 for _ in group.iter(tag))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}'


def _add_case(suite: Element, name: str, annotation: Annotation, outcome: Outcome) -> None:
    """Add a finding's case. If it does not fail the run, the case passes and prints it."""
    finding = annotation.finding
    case = SubElement(suite, "testcase", classname=f"tokcheck.{finding.rule}", name=name, time="0")
    case.attrib |= {"file": visible(annotation.path), "line": str(annotation.line)}
    if finding.severity in ("error", outcome.settings.fail_on):
        failure = SubElement(case, "failure", message=annotation.message, type=finding.severity)
        failure.text = annotation.details
    else:
        SubElement(case, "system-out").text = f"{finding.severity}: {annotation.details}"


def _add_run(suite: Element, outcome: Outcome, listed: int, root: Element) -> None:
    words = closing_words(outcome, listed)
    case = SubElement(suite, "testcase", classname="tokcheck", name="verdict", time="0")
    is_only_failure = outcome.failed and root.find(".//failure") is None
    SubElement(case, "failure" if is_only_failure else "system-out").text = "\n".join(words)
    by_reason = grouped((each.reason, each.rule) for each in outcome.skipped)
    for at, (reason, rules) in enumerate(by_reason.items(), 1):
        case = SubElement(suite, "testcase", classname="tokcheck", name=f"skipped checks ({at})", time="0")
        SubElement(case, "skipped", message=visible(reason)).text = visible(f"{', '.join(rules)}: {reason}")
