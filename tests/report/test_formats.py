"""The formats for CI, read back with real parsers."""

import gzip
import json
import os
import random
import re
from pathlib import Path
from urllib.parse import unquote

import junitparser
import pytest
from helpers import INSTRUCT, auto_tokenizer, chat, snapshot, text_rows, write
from hostile import ATTACKS, NAME, SECRET, leaks_secret, write_hostile
from markdown_it import MarkdownIt

from tokcheck.report.formats import FORMATS

COMMAND = re.compile(r"::(error|warning|notice) (?:file=([^,:]*),line=(\d+),)?title=([^,:]*)::(.*)")
UNTIDY = [chat(f"Why  {n}?", f"So\xa0{n}.") for n in range(3)]


@pytest.fixture
def hostile(tokcheck):
    def call(format):
        result = tokcheck("lint", write_hostile(), "-m", INSTRUCT, "--format", format, "--max-findings", 0)
        assert (result.status, result.err) == (1, "")
        return result.out

    return call


@pytest.fixture
def report(tokcheck):
    return lambda rows, format, *flags: tokcheck("lint", write("a.jsonl", rows), "--format", format, *flags)


def results_in(sarif):
    return json.loads(sarif)["runs"][0]["results"]


def cases_in(xml):
    return [case for suite in junitparser.JUnitXml.fromstring(xml.encode()) for case in suite]


def flawed_rows(rows):
    return text_rows(f"Row {n} and\xa0then\u200b so." for n in range(rows))


@pytest.mark.parametrize("format", FORMATS)
def test_nothing_in_a_row_acts_on_a_terminal_or_a_log_and_no_secret_shows(hostile, format):
    text = hostile(format)
    assert "window.hacked" in text
    assert not re.search("[\0-\t\x0b-\x1f\x7f-\x9f\u2028\u202e\ufffe\uffff]|##\\[|##vso", text)
    assert format == "github" or not re.search(r"(?m)^\s*::", text)
    assert not leaks_secret(text)


@pytest.mark.parametrize("format", FORMATS)
def test_a_secret_is_masked_when_its_rule_is_off_and_it_is_in_every_row(report, format):
    rows = [chat(f"Key  {SECRET} {n}?", f"Use {SECRET} " * 9) for n in range(9)]
    assert not leaks_secret(
        report(rows, format, "-m", INSTRUCT, "--max-length", 70, "--ignore", "content").out
    )


@pytest.mark.parametrize("format", FORMATS)
def test_a_clean_file_passes_and_so_does_a_name_that_is_not_utf8(tokcheck, format):
    path = write(os.fsdecode(b"caf\xe9.jsonl"), [chat("Why  so?", "So.")])
    result = tokcheck("lint", path, "--format", format, "-o", "report", "--max-findings", 1)
    assert (result.status, result.out) == (0, "")
    assert "whitespace/repeated" in Path("report").read_text(encoding="utf-8")


@pytest.mark.parametrize("format", ["json", "html"])
def test_a_secret_shows_neither_as_a_term_nor_out_of_stored_ids(report, format):
    key = "AKIA" + "QXMLPRTZCNWBHYDK"
    assert (
        key[6:14]
        not in report(text_rows(f"Use {key} for job {n}." for n in range(3)), format, "-m", INSTRUCT).out
    )
    ids = auto_tokenizer(INSTRUCT)(f"Well, well. The key that you want is {SECRET} and no other")["input_ids"]
    text = report([{"input_ids": ids}], format, "-m", INSTRUCT, "--max-length", 29).out
    assert ("and no other" in text, leaks_secret(text)) == (True, False)


def test_sarif_has_every_field_that_github_requires(hostile):
    document = json.loads(hostile("sarif"))
    assert (document["$schema"], document["version"]) == (
        "https://json.schemastore.org/sarif-2.1.0.json",
        "2.1.0",
    )
    (run,) = document["runs"]
    rules = run["tool"]["driver"]["rules"]
    assert run["tool"]["driver"]["name"] == "tokcheck"
    for rule in rules:
        assert rule["help"]["text"]
        assert all(0 < len(rule[each]["text"]) <= 1024 for each in ("shortDescription", "fullDescription"))
    for result in run["results"]:
        assert rules[result["ruleIndex"]]["id"] == result["ruleId"]
        assert result["level"] in ("error", "warning", "note")
        assert "](" not in result["message"]["text"]
        (location,) = (each["physicalLocation"] for each in result["locations"])
        assert re.fullmatch(r"[\w%.]+", location["artifactLocation"]["uri"])
        assert unquote(location["artifactLocation"]["uri"]) == NAME
        assert all(
            location["region"][each] > 0 for each in ("startLine", "startColumn", "endLine", "endColumn")
        )
    hashes = {result["partialFingerprints"]["primaryLocationLineHash"] for result in run["results"]}
    assert len(hashes) == len(run["results"]) == len(json.loads(hostile("json"))["findings"])


def test_each_line_for_github_is_one_command_of_ours(hostile):
    commands = [COMMAND.fullmatch(line) for line in hostile("github").splitlines()]
    assert all(commands)
    assert [each[1] for each in commands].count("error") == 10
    assert {unquote(each[2]) for each in commands[:-1]} == {NAME.replace("\x1b", "<U+001B>")}
    errors = {each["rule"] for each in json.loads(hostile("json"))["findings"] if each["severity"] == "error"}
    assert {each[4] for each in commands if each[1] == "error"} == errors
    assert re.match(r"Failed: .*%0AFindings that are not listed here: \d+", commands[-1][5])


def test_gitlab_gets_a_list_with_unique_fingerprints(hostile):
    issues, findings = json.loads(hostile("gitlab")), json.loads(hostile("json"))["findings"]
    assert [(each["check_name"], each["location"]) for each in issues] == [
        (each["rule"], {"path": NAME, "lines": {"begin": each["line"] or 1}}) for each in findings
    ]
    assert {each["severity"] for each in issues} == {"major", "minor", "info"}
    assert len({each["fingerprint"] for each in issues}) == len(issues)


def test_junit_fails_a_case_of_its_own_name_for_each_error(hostile):
    cases = cases_in(hostile("junit"))
    failures = [each for case in cases for each in case.result if isinstance(each, junitparser.Failure)]
    assert len(failures) == json.loads(hostile("json"))["summary"]["errors"]
    assert len({case.name for case in cases}) == len(cases)
    assert any(ATTACKS[0] in each.text for each in failures)


@pytest.mark.parametrize(("flags", "failures"), [("", 0), ("--fail-on warning", 3), ("--fail-on-skip", 1)])
def test_junit_fails_when_the_run_does(report, flags, failures):
    result = report(UNTIDY, "junit", *flags.split())
    assert junitparser.JUnitXml.fromstring(result.out.encode()).failures == failures
    assert result.status == bool(failures)
    assert ("::error title=tokcheck" in report(UNTIDY, "github", *flags.split()).out) == bool(failures)
    assert any(case.is_skipped for case in cases_in(result.out))


def test_markdown_keeps_row_text_in_code_blocks(hostile):
    tokens = MarkdownIt("commonmark").enable("table").parse(hostile("markdown"))
    inline = [child for token in tokens for child in token.children or ()]
    assert {each.type for each in inline} == {"text", "code_inline"}
    assert not any(token.type == "html_block" for token in tokens)
    assert not re.search(r"hacked|x\.invalid|@all", " ".join(each.content for each in inline))
    assert any("```\\n# H" in token.content for token in tokens if token.type == "fence")


@pytest.mark.parametrize("format", ["sarif", "gitlab"])
def test_fingerprints_stay_when_rows_are_inserted(report, format):
    def fingerprints(rows):
        text = report(rows, format, "-m", INSTRUCT).out
        return set(re.findall(r'"(?:fingerprint|primaryLocationLineHash)": "(\w+)"', text))

    before, after = (
        fingerprints(UNTIDY * 2),
        fingerprints([chat("New  one?", "Yes."), *UNTIDY[::-1], *UNTIDY]),
    )
    assert (len(before) > 12, len(after - before), before - after) == (True, 1, set())


def test_paths_are_from_the_root_of_the_repository(tokcheck, monkeypatch):
    Path(".git").mkdir()
    write("sets/v1/a.jsonl", UNTIDY)
    monkeypatch.chdir("sets")
    issues = tokcheck("lint", "./v1/a.jsonl", "--format", "gitlab").json
    assert {each["location"]["path"] for each in issues} == {"sets/v1/a.jsonl"}


@pytest.mark.slow
def test_sarif_keeps_to_githubs_limits_and_keeps_the_error(report):
    text = report([*flawed_rows(12_600), {"text": ""}], "sarif", "--max-findings", 0).out
    assert (len(results_in(text)), len(gzip.compress(text.encode(), 1)) < 10_000_000) == (25_000, True)
    assert results_in(text)[-1]["level"] == "error"
    assert "Findings that are not listed here" in text


@pytest.mark.parametrize("format", ["sarif", "junit"])
def test_a_report_is_shortened_to_fit_its_bytes(report, monkeypatch, format):
    monkeypatch.setattr(f"tokcheck.report.formats.{format}.MOST_BYTES", 10_000)
    text = report(flawed_rows(300), format).out
    assert len(gzip.compress(text.encode()) if format == "sarif" else text.encode()) < 10_000
    assert 3 < len(results_in(text) if format == "sarif" else cases_in(text)) < 900


@pytest.mark.parametrize(("format", "most"), [("markdown", 65_536), ("html", 5_000_000)])
@pytest.mark.slow
def test_a_report_to_read_stays_small(report, format, most):
    noise = random.Random(0)
    rows = [{"text": "".join(noise.choices("<&\"' ab", k=90)).join("\x01\x02\x03")} for _ in range(9000)]
    text = report(rows, format, "--max-findings", 0).out
    assert most / 4 < len(text.encode()) < most
    assert "9,000" in text


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("r.html", "<!doctype"),
        ("r.xml", "<?xml"),
        ("r.md", "## "),
        ("r.sarif.json", '{\n  "$schema'),
        ("r", "warning"),
    ],
)
def test_the_ending_of_the_output_gives_the_format(tokcheck, name, start):
    result = tokcheck("lint", write("a.jsonl", UNTIDY), "-o", name, "--fail-on", "warning")
    assert (result.status, result.out, Path(name).read_text().startswith(start)) == (1, "", True)
    assert result.err.startswith("Failed: 3 warnings")


@pytest.mark.parametrize("output", ["a.jsonl", "./test.jsonl", ".", "a.jsonl/r.html"])
def test_the_output_never_replaces_data(tokcheck, output):
    write("a.jsonl", UNTIDY), write("test.jsonl", [chat("Other?", "Yes.")])
    before = snapshot()
    result = tokcheck("lint", "a.jsonl", "--eval", "test.jsonl", "-o", output)
    assert (result.status, result.err.startswith("error: "), snapshot()) == (2, True, before)


def test_reports_and_baselines_in_a_folder_are_not_taken_for_data(tokcheck):
    write("d/a.jsonl", UNTIDY)
    for format in ("json", "sarif", "gitlab"):
        tokcheck("lint", "d", "--format", format, "-o", f"d/{format}.json")
    tokcheck("lint", "d", "-o", "d/r.md", "--write-baseline", "d/known.json")
    found = tokcheck("lint", "d", "--format", "json").json
    assert ([file["path"] for file in found["files"]], len(found["passed_over"])) == (["d/a.jsonl"], 5)


def test_commands_without_findings_have_no_format_for_ci(tokcheck):
    write("tokcheck.toml", f'format = "sarif"\nmodel = "{INSTRUCT}"')
    path = write("a.jsonl", UNTIDY)
    assert tokcheck("stats", path).out.startswith("Task")
    assert "choose from text, json" in tokcheck("stats", path, "--format", "sarif").err
    assert results_in(tokcheck("prepare", path, "-o", "out").out)
