"""What the report leads with, what it folds, and the flags that shorten it."""

import csv
import io
import re
import shlex
from pathlib import Path

import pytest
from helpers import BERT, INSTRUCT, chat, write
from hostile import SECRET
from rich.text import Text
from savers import content

from tokcheck.report.lines import wrapped

STYLE = [chat("Is it late?", "It is\xa0late."), chat("Whose is it?", "It is Ann’s, so leave it  there.")]
COPIES = [chat("Why?", "So.")] * 3


def rules_in(report):
    return re.findall(r"(?m)^(?:error |warning |info |(?=style:))([\w/-]+)", report)


def test_substance_comes_first_and_style_takes_one_line(tokcheck):
    report = tokcheck("lint", write("a.jsonl", [*STYLE, chat("", "Yes."), *COPIES, chat("Well?", "")])).out
    assert rules_in(report) == ["row/empty-answer", "dataset/duplicate", "row/empty-prompt", "style"]
    assert "style: 1 warning and 2 infos about spaces and quotes. `tokcheck fix a.jsonl` applies" in report


@pytest.mark.parametrize("name", ["lines.jsonl", "table.parquet"])
def test_the_command_of_the_style_line_clears_it(tokcheck, name):
    rows = [{"ask me": row["messages"][0]["content"], "b": row["messages"][1]["content"]} for row in STYLE]
    flags = "--prompt", "ask me", "--answer", "b", "-m", INSTRUCT
    report = tokcheck("lint", write(f"my {name}", content(name, rows)), *flags).out
    command = shlex.split(re.search(r"style: .*`tokcheck (.*)` applies", report)[1])
    assert tokcheck(*command).status == 0
    again = ("prepared", "-m", INSTRUCT) if command[0] == "prepare" else (f"my {name}", *flags)
    by_rule = tokcheck("lint", *again, "--format", "json").json["summary"]["by_rule"]
    assert [each for each in by_rule if each.startswith(("whitespace", "punctuation"))] == []


def test_the_style_line_repeats_no_secret(tokcheck):
    data = write("a.jsonl", [{"question": "Is it late?", "answer": "It is\xa0late."}])
    report = tokcheck("lint", data, "--system", f"The key is {SECRET}").out
    assert ("style: 1 warning" in report, SECRET in report) == (True, False)


@pytest.mark.parametrize(
    "flags", [("--fail-on", "warning"), ("--select", "whitespace"), ("--max-findings", 1)]
)
def test_a_style_finding_that_fails_the_run_or_is_asked_for_is_shown_in_full(tokcheck, flags):
    assert "It is<U+00A0>late." in tokcheck("lint", write("a.jsonl", STYLE), *flags).out


def test_terms_are_shown_only_when_they_matter(tokcheck):
    write("a.jsonl", [chat(f"Are {n} pizzas enough?", "Order more pizzas.") for n in range(6)])
    assert "pizzas" not in tokcheck("lint", "a.jsonl", "-m", INSTRUCT).out
    listed = tokcheck("lint", "a.jsonl", "-m", INSTRUCT, "--terms", write("terms.txt", "pizzas\n")).out
    assert "Terms     pizzas = p·izz·as" in listed


def test_a_quiet_run_prints_one_line_unless_it_fails(tokcheck):
    write("a.jsonl", [*STYLE, *COPIES])
    (line,) = tokcheck("lint", "a.jsonl", "-m", INSTRUCT, "--quiet").out.splitlines()
    assert re.fullmatch(r"Passed: 3 warnings, \d infos\. .*dataset/duplicate \(2\).*", line)
    assert "Same as line 3" in tokcheck("lint", "a.jsonl", "-q", "--fail-on", "warning").out
    assert "+ It is·late." in tokcheck("fix", "a.jsonl", "-q", "--diff").out
    assert re.fullmatch(r"Rewrote a\.jsonl\. Passed .*\n", tokcheck("fix", "a.jsonl", "-q").out)


def test_statistics_count_each_rule(tokcheck, lint):
    by_rule = lint([*STYLE, *COPIES]).json["summary"]["by_rule"]
    lines = re.findall(
        r"(?m)^(\d+)  (?:warning|info) +(\S+)", tokcheck("lint", "data.jsonl", "--statistics").out
    )
    assert {rule: int(total) for total, rule in lines} == by_rule
    table = csv.DictReader(io.StringIO(tokcheck("lint", "data.jsonl", "--statistics", "--format", "csv").out))
    assert {each["rule"]: int(each["findings"]) for each in table} == by_rule


@pytest.mark.parametrize(
    "format", ["text", "json", "csv", "markdown", "html", "sarif", "junit", "github", "gitlab"]
)
def test_the_least_severity_hides_findings_but_none_that_fails_the_run(tokcheck, format):
    write("a.jsonl", [*STYLE, *COPIES, chat("Well?", "")])
    flags = "lint", "a.jsonl", "--format", format, "--max-findings", 0, "--min-severity", "error"
    report = tokcheck(*flags).out
    assert ("is blank" in report, "Same as line" in report) == (True, False)
    report = tokcheck(*flags, "--fail-on", "warning").out
    assert ("Same as line" in report, "U+2019" in report) == (True, False)


def test_the_csv_report_has_every_finding_and_no_formula(tokcheck):
    rows = [chat(f"Sum {n}?", "=1+1 <|im_end|> é") for n in range(1005)]
    for _ in range(2):  # The second run replaces the first one's report.
        result = tokcheck(
            "lint", write("=a.jsonl", rows), "-m", INSTRUCT, "--select", "token", "-o", "found.csv"
        )
        assert result.status == 1
    found = list(csv.DictReader(io.StringIO(Path("found.csv").read_text(encoding="utf-8-sig"))))
    assert (len(found), found[-1]["row"], found[0]["rule"]) == (1005, "1005", "token/special-in-content")
    assert (found[0]["path"], found[0]["excerpt"]) == ("'=a.jsonl", "'=1+1 <|im_end|> é")
    assert Path("found.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_the_csv_report_names_a_skipped_check_that_fails_the_run(tokcheck):
    result = tokcheck("lint", write("a.jsonl", COPIES[:1]), "--fail-on-skip", "--format", "csv")
    assert (result.status, {each["severity"] for each in csv.DictReader(io.StringIO(result.out))}) == (
        1,
        {"skipped"},
    )


@pytest.mark.parametrize(
    "flags", [(), ("--statistics",), ("--format", "csv"), ("--format", "csv", "--statistics")]
)
def test_a_report_beside_the_data_is_not_taken_for_data(tokcheck, flags):
    write("d/a.jsonl", STYLE)
    tokcheck("lint", "d", *flags, "-o", "d/report.csv" if "csv" in flags else "d/report.txt")
    report = tokcheck("lint", "d", "--format", "json").json
    assert ([each["path"] for each in report["files"]], report["summary"]["warnings"]) == (["d/a.jsonl"], 1)


def test_the_command_of_a_hint_reaches_a_file_that_lint_discovered_and_keeps_eval(tokcheck):
    write("tokcheck.toml", 'paths = ["a.jsonl"]\ndiscover = ["."]\n')
    write("a.jsonl", COPIES[:1]), write("b.jsonl", [*STYLE, chat("Who wrote it?", "Ann.")])
    flags = "--eval", write("held/out.jsonl", [chat("Who wrote it?", "Bo.")])
    command = re.search(r"`tokcheck (fix --unsafe .*)` fixes this", tokcheck("lint", *flags).out)[1]
    tokcheck(*shlex.split(command))
    assert tokcheck("lint", *flags, "--format", "json").found == []


def test_a_date_is_not_suggested_as_the_label(tokcheck):
    rows = [
        {"Opened": f"2025-07-0{n % 3 + 1}", "Note": f"Order {n} came late again.", "Team": "ab"[n % 2]}
        for n in range(20)
    ]
    assert "--text Note --label Team" in tokcheck("lint", write("a.jsonl", rows), "-m", BERT).out


def test_a_terminal_gets_a_command_on_one_line():
    command = "`tokcheck fix 'my data.jsonl' -m a/model`"
    lines = [
        each.plain.strip() for each in wrapped(Text(f"Some words come before {command}, and after."), 50)
    ]
    assert lines == ["Some words come before", f"{command}, and", "after."]
