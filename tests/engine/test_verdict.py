""" "Passed" is said only of what was checked, whatever the order of the files."""

import json
from itertools import permutations
from pathlib import Path

import openpyxl
import pytest
from helpers import BASE, GPT2, INSTRUCT, auto_tokenizer, chat, read_lines, text_rows, write

import tokcheck as api

LOST = chat("Is this normal? " + "Pump 7 moved 49 litres. " * 200, "Yes.")
CUT = chat("Count.", ", ".join(map(str, range(400))))
GOOD = [chat(f"Ping {n}?", "Pong.") for n in range(20)]
PICTURE = chat([{"type": "image"}, {"type": "text", "text": "Who is it?"}], "An owl.", images=["owl.png"])


def test_an_answer_that_the_trainers_default_would_lose_is_an_error(lint, tokcheck):
    rows, flags = [*GOOD[:2], LOST, CUT], ("-m", INSTRUCT, "--select", "length")
    result = lint(rows, *flags)
    found = [(each["severity"], each["row"]) for each in result.json["findings"]]
    assert (result.status, found) == (1, [("warning", None), ("error", 3)])
    assert "would cut 1 row" in result.json["findings"][0]["message"]
    assert lint(rows, *flags, "--train-on", "all").status == 1
    assert (
        lint(rows, *flags, "--target", "transformers").found
        == lint(rows, *flags, "--max-length", 4096).found
        == []
    )
    assert len(api.prepare(rows, model=INSTRUCT).dataset) == 3
    # The command can keep the row, since the lines that it prints have a limit that fits.
    written = tokcheck("prepare", "data.jsonl", "-o", "out", *flags).out
    assert ("Wrote 4 rows" in written, "max_length=2048" in written) == (True, True)
    assert tokcheck("lint", "out", *flags).status == 0


def test_a_length_that_cannot_be_checked_fails_until_it_is_accepted(tokcheck):
    auto_tokenizer(GPT2).save_pretrained("bare")
    flags = write("data.jsonl", text_rows(["Owls hunt."])), "-m", "bare"
    result = tokcheck("lint", *flags)
    assert (result.status, "give --max-length" in result.out) == (1, True)
    assert tokcheck("prepare", *flags, "-o", "out").status == 1
    for accepted in (
        result.out.split()[-2:],
        ["--ignore", "length"],
        ["--max-length", 9],
        ["--fail-on", "never"],
    ):
        assert tokcheck("lint", *flags, *accepted).status == 0


def test_uncounted_media_is_accepted_without_giving_up_the_limit(lint):
    flags = "-m", "gpt-4.1", "--select", "length"
    result = lint([PICTURE], *flags)
    assert (result.status, [each["rule"] for each in result.json["skipped"] if each["fails_run"]]) == (
        1,
        ["length/media"],
    )
    assert lint([PICTURE], *flags, "--ignore", "length/media").status == 0
    assert lint([PICTURE], *flags, "--ignore", "length/media", "--max-length", 3).status == 1


@pytest.mark.parametrize(("line", "status"), [("eos_token: '<|endoftext|>'", 1), ("max_steps: 10", 0)])
def test_only_a_trainers_setting_that_changes_the_tokens_fails(tokcheck, line, status):
    write("data/train.jsonl", GOOD)
    config = write("job.yaml", f"model_name_or_path: {INSTRUCT}\ndataset_name: data\n{line}")
    assert tokcheck("lint", "--from-config", config).status == status
    for name in ("setting", f"setting/{line.partition(':')[0]}"):
        assert tokcheck("lint", "--from-config", config, "--ignore", name, "--fail-on-skip").status == 0


@pytest.mark.parametrize("format", ["text", "markdown", "html", "github", "junit", "sarif"])
def test_with_no_model_the_verdict_says_what_was_not_checked(tokcheck, format):
    result = tokcheck("lint", write("data.jsonl", GOOD), "--format", format)
    assert (result.status, "Passed:" in result.out, "passed\n" in result.out) == (0, False, False)
    assert "Tokens, loss and length were not checked" in result.out


@pytest.mark.parametrize(
    ("name", "content", "is_reported"),
    [
        ("part-00001", GOOD[1:2], True),
        ("b.jsonl.1", GOOD[1:2], True),
        ("b.csv.bak", "question,answer\nWho?,Owls.\n", True),
        ("corpus.txt.2", "Owls hunt.\n", True),
        ("rejects.jsonl", GOOD[1:2], True),
        ("model/more.jsonl", GOOD[1:2], True),
        ("unknown", [{"a": 1}, {"a": 2}], True),
        ("README.md", "Notes, on owls.\n", False),
        ("make.sh", "prompt, answer\n", False),
        ("a.jsonl.md5", "d41d8cd98f00b204e9800998ecf8427e  a.jsonl\n", False),
        ("config.json", '{"layers": 2}', False),
        ("_SUCCESS", "", False),
        ("model.bin", bytes(range(256)), False),
    ],
)
def test_a_file_of_rows_that_was_not_read_is_a_finding(tokcheck, name, content, is_reported):
    write("data/a.jsonl", GOOD[:1]), write(f"data/{name}", content)
    write("data/model/tokenizer_config.json", "{}")

    def unread(*more):
        findings = tokcheck("lint", "data", *more, "--format", "json").json["findings"]
        return [each["path"] for each in findings if each["rule"] == "file/not-read"]

    assert unread() == [f"data/{name}"] * is_reported
    assert unread(f"data/{name}") == []
    write("tokcheck.toml", f'[[overrides]]\npaths = ["data/{name}"]\nignore = ["file/not-read"]')
    assert unread() == []


def test_a_sheet_of_rows_that_was_not_read_is_a_finding(tokcheck):
    book = openpyxl.Workbook()
    sheets = {"Rows": ["question", "answer"], "Old": ["question", "answer"], "More": ["Frage", "Antwort"]}
    for name, header in sheets.items():
        sheet = book.create_sheet(name)
        sheet.append(header), sheet.append([f"{name}?", "Owls."])
    book["Old"].sheet_state = "hidden"
    book.create_sheet("Notes").append(["Fill in the first sheet."])
    book.save("data.xlsx")
    findings = tokcheck("lint", "data.xlsx", "--select", "file", "--format", "json").json["findings"]
    assert sorted(each["path"] for each in findings) == ["data.xlsx[More]", "data.xlsx[Old]"]


@pytest.mark.parametrize(
    ("own", "other", "rows", "status"),
    [
        ('fail-on = "never"', "", [{}], 1),
        ('fail-on = "warning"', "", GOOD[1:2] * 2, 1),
        ("fail-on-skip = true", "", GOOD[1:2], 1),
        ("", 'eval = ["../held.jsonl"]', GOOD[5:6], 1),
        (f'model = "{INSTRUCT}"', f'model = "{INSTRUCT}"\nbudget = 0', GOOD[1:2], 1),
        ('fail-on = "warning"\nignore = ["dataset/duplicate"]', 'fail-on = "warning"', GOOD[:1], 0),
        (
            f'model = "{INSTRUCT}"\nmax-length = 9999\nignore = ["length"]',
            f'model = "{INSTRUCT}"\nmax-length = 9999',
            GOOD[1:2],
            1,
        ),
    ],
)
def test_the_order_of_the_files_does_not_change_the_status(tokcheck, own, other, rows, status):
    write("a/tokcheck.toml", own), write("b/tokcheck.toml", other), write("held.jsonl", GOOD[5:6])
    paths = write("a/data.jsonl", GOOD[:1]), write("b/data.jsonl", rows)
    assert [tokcheck("lint", *each).status for each in permutations(paths)] == [status, status]


def test_a_model_is_checked_on_the_rows_of_every_shape(tokcheck):
    template = write("t.jinja", auto_tokenizer(INSTRUCT).chat_template)
    paths = write("a.jsonl", text_rows(["Owls hunt."])), write("b.jsonl", GOOD)
    flags = "-m", BASE, "--chat-template", template, "--select", "tokenizer", "--format", "json"
    alone = tokcheck("lint", "b.jsonl", *flags)
    assert ("tokenizer/stop-not-configured", None) in alone.found
    assert [tokcheck("lint", *each, *flags).found for each in permutations(paths)] == [alone.found] * 2


def questions(number):
    return [{"question": f"Who is owl {n}?", "answer": "A bird."} for n in range(number)]


@pytest.mark.parametrize(
    ("files", "flags"),
    [
        ({"a.jsonl": questions(3)}, []),
        (
            {"a.jsonl": questions(3), "b.jsonl": [{"prompt": "Sky:", "chosen": " blue", "rejected": " red"}]},
            [],
        ),
        ({"a.jsonl": questions(3), "holdout.jsonl": GOOD}, []),
        ({"a.csv": "question,answer\n" + "Who?,Owls.\n" * 12}, ["--target", "openai"]),
        ({"a.jsonl": [*questions(1), {}, {}]}, ["--ignore", "row"]),
    ],
)
def test_the_promise_of_prepare_is_made_only_when_it_is_kept(tokcheck, files, flags):
    paths = [write(name, content) for name, content in files.items()]
    linted = tokcheck("lint", *paths, *flags)
    is_written = tokcheck("prepare", *paths, *flags, "-o", "out").status == 0
    assert (linted.status, "passes after `tokcheck prepare`" in linted.out) == (0, is_written)
    assert is_written == (len(files) == 1 and not flags)


def test_errors_in_a_baseline_make_no_promise_of_prepare(tokcheck):
    write("a.jsonl", [*questions(1), {}, {"question": "Who?", "answer": ""}])
    assert "needs `tokcheck prepare`" in tokcheck("lint", "a.jsonl", "--write-baseline", "known.json").out


@pytest.mark.parametrize(
    ("good", "bad", "flags", "is_written"),
    [
        (90, 10, [], True),
        (89, 10, [], False),
        (10, 9, [], True),
        (0, 10, ["--max-rejected", "50%"], False),
        (30, 10, ["--max-rejected", "25%"], True),
        (0, 10, ["--max-rejected", "10"], True),
    ],
)
def test_a_source_that_loses_too_much_stops_prepare(tokcheck, good, bad, flags, is_written):
    write("large.jsonl", [chat(f"Row {n}?", "Yes.") for n in range(900)] * 2)
    write("small.jsonl", [chat(f"Ping {n}?", "Pong." * (n < good)) for n in range(good + bad)])
    command = "prepare", "large.jsonl", "small.jsonl", "-o", "out", "--overwrite", *flags
    result = tokcheck(*command)
    assert (result.status, Path("out/tokcheck.json").exists()) == (int(not is_written), is_written)
    assert f"small.jsonl: {good} of {good + bad} kept, {bad} rejected" in result.out
    assert ("rows of small.jsonl had to be rejected" in result.out) == (not is_written)
    assert len(read_lines("out/rejects.jsonl")) == 900 + bad
    large, small = tokcheck(*command, "--format", "json").json["output"]["sources"]
    assert (large["duplicates"], small["rows_rejected"], small["rows_kept"]) == (900, bad, good)
    if is_written:
        assert json.loads(Path("out/tokcheck.json").read_text())["ledger"]["rows_kept"] == 900 + good
