import json
import os
import pty
import re
import subprocess
import sys

from helpers import GPT2, INSTRUCT, auto_tokenizer, chat, in_process_of_its_own, write

from tokcheck.engine.rules import RULES


def test_the_json_report(lint):
    rows = [chat("Ping?", "Pong."), chat("Ping? " * 40 + "Well?", "Pong.")]
    report = lint(rows, "-m", INSTRUCT, "--max-length", 64, "--select", "length").json
    lengths = [
        len(auto_tokenizer(INSTRUCT).apply_chat_template(row["messages"])["input_ids"]) for row in rows
    ]
    assert report["version"] == 1
    assert report["model"] == {
        "name": INSTRUCT,
        "context_window": 8192,
        "max_length": 64,
        "train_on": "assistant",
        "target": "trl",
    }
    expected = {
        "rows": 2,
        "tokens": sum(lengths),
        "supervised_tokens": 8,
        "errors": 1,
        "warnings": 0,
        "infos": 0,
    }
    assert expected.items() <= report["summary"].items()
    assert report["summary"]["by_rule"] == {"length/answer-lost": 1}
    (finding,) = report["findings"]
    place = {"path": "data.jsonl", "row": 2, "line": 2, "field": "messages[1].content", "fix": None}
    assert place.items() <= finding.items()
    assert report["skipped"] == []


def test_without_a_model_it_says_what_was_skipped(tokcheck):
    report = tokcheck("lint", write("data.jsonl", [{"text": "Owls."}]), "--format", "json").json
    assert (report["model"], report["summary"]["tokens"]) == (None, None)
    needing = {
        rule.id for rule in RULES.values() if rule.needs and not rule.opt_in and rule.family != "serve"
    }
    of_other_tasks = {"template/not-applied", "rl/completion-limit", "tags/no-tokens"}
    assert {each["rule"] for each in report["skipped"]} == needing - of_other_tasks
    assert "Add --model" in tokcheck("lint", "data.jsonl").out


def test_percentiles_and_cost(tokcheck, lint):
    rows = [{"text": "a" + " a" * n} for n in range(100)]  # With the stop token, 2 to 101 tokens.
    flags = "-m", GPT2, "--max-length", 100, "--epochs", 3, "--price-per-million", 1000
    summary = lint(rows, *flags).json["summary"]
    assert summary["lengths"] == {"p50": 51, "p90": 91, "p99": 100, "max": 101, "over_limit": 1}
    assert summary["tokens"] == 5150
    assert (summary["cost"]["billed_tokens"], summary["cost"]["usd"]) == (15447, 15.447)
    assert "$15.45 for 15,447 tokens (3 epochs, after cuts)" in tokcheck("lint", "data.jsonl", *flags).out


def test_counts_stay_exact_when_the_list_is_capped(lint):
    report = lint('{"text": ""}\n{x\n' * 50, "--max-findings", 2, "--select", "file").json
    assert [each["row"] for each in report["findings"]] == [2, 4]
    assert report["summary"]["errors"] == 50


def test_the_culprit_is_marked_and_visible(tokcheck):
    lines = tokcheck(
        "lint",
        write("data.jsonl", [{"text": "word " * 99 + "你好\u00a0there" + " word" * 99}]),
        "--max-findings",
        1,
    ).out.split("\n")
    assert lines[1].startswith("  data.jsonl:1 text  U+00A0")
    excerpt, carets = lines[2:4]
    assert len(excerpt) <= 100
    # The two Chinese characters take two cells each.
    assert carets.index("^" * 8) == excerpt.index("<U+00A0>") + 2


def test_a_flood_of_findings_fits_on_two_screens_errors_first(tokcheck):
    samples = (
        rule.failing for rule in RULES.values() if rule.id not in ("file/unreadable", "file/lfs-pointer")
    )
    lines = "".join(sample.data + "\n" for sample in samples if isinstance(sample.data, str))
    report = tokcheck("lint", write("data.jsonl", lines * 12), "-m", INSTRUCT, "--max-length", 36).out
    severities = re.findall(r"^(error|warning|info) ", report, re.MULTILINE)
    assert len(severities) > 25
    assert severities == sorted(severities, key=["error", "warning", "info"].index)
    assert report.count("\n") <= 100


def test_a_finding_about_the_model_comes_first(tokcheck):
    data = write("data.jsonl", [{"text": ""}])
    assert tokcheck("lint", data, "-m", GPT2, "--max-length", 2048).out.startswith(
        "error length/limit-over-context"
    )


HOSTILE = [{"text": "\x1b[2J[red]x[/red]\u202e  y\n::error::z"}, {"\x1b]0;title\x07\n::error::key": 1}]


def test_row_text_takes_no_effect(tokcheck):
    write("data.jsonl", HOSTILE)
    for format in ("text", "json"):
        report = tokcheck("lint", "data.jsonl", "--format", format).out
        assert not re.search("[\x07\x1b\u202e]|^\\s*::", report, re.MULTILINE)
        assert "[red]x[/red]" in report


def test_a_terminal_gets_colour_and_still_no_escapes_from_rows(tokcheck):
    ours, theirs = pty.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {
        "TERM": "xterm"
    }
    command = [sys.executable, "-m", "tokcheck", "lint", write("data.jsonl", HOSTILE)]
    with subprocess.Popen(command, stdout=theirs, env=environment):
        screen = b""
        while b"Failed" not in screen:
            screen += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"\x1b[1;31merror" in screen
    assert b"[red]x[/red]" in screen
    assert b"\x1b[2J" not in screen


def test_an_ascii_locale_is_no_error(tokcheck):
    data = write("data.jsonl", [{"text": "你好  there"}])
    run = in_process_of_its_own("lint", data, environment={"PYTHONIOENCODING": "ascii"})
    assert (run.returncode, run.stderr) == (0, "")


def test_the_rules_as_json(tokcheck):
    assert [rule["id"] for rule in json.loads(tokcheck("rules", "--format", "json").out)["rules"]] == list(
        RULES
    )
