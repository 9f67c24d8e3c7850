import csv
import json
import shutil
from pathlib import Path

import pytest
from helpers import CHECKOUT, INSTRUCT, REUSES_FIXTURES, chat, manual_texts, read_lines, snapshot, write
from hypothesis import given, settings
from hypothesis import strategies as st

LONG = manual_texts()[3]
ROWS = [
    chat("Ping?", "Pong <|im_end|> pong."),
    chat("Why  so?", "Because\xa0of owls."),
    chat("Why  so?", "Because\xa0of owls."),
    chat("Empty?", ""),
    chat("Which?", "This one."),
    chat("Which?", "That one."),
    chat("Say it.", LONG),
    chat("Say it!", LONG),
    {"nothing": "known"},
]


@pytest.fixture
def record(tokcheck):
    def call(rows, *flags, name="a.jsonl"):
        result = tokcheck(
            "lint", write(name, rows), "--write-baseline", "known.json", "--format", "json", *flags
        )
        assert result.status == 0, result.out + result.err
        return result

    return call


@pytest.fixture
def check(tokcheck):
    def call(rows, *flags, name="a.jsonl"):
        return tokcheck("lint", write(name, rows), "--baseline", "known.json", "--format", "json", *flags)

    return call


def test_it_accepts_exactly_what_lint_found(tokcheck, record, check):
    written = record(ROWS, "-m", INSTRUCT).json["baseline"]
    plain = tokcheck("lint", "a.jsonl", "-m", INSTRUCT, "--format", "json")
    again = check(ROWS, "-m", INSTRUCT, "--fail-on", "warning")
    assert (plain.status, again.status, again.found) == (1, 0, [])
    assert written["by_rule"] == again.json["baseline"]["by_rule"] == plain.json["summary"]["by_rule"]
    assert {"dataset/duplicate", "dataset/near-duplicate", "token/special-in-content"} < set(
        written["by_rule"]
    )


@settings(REUSES_FIXTURES, max_examples=20)
@given(st.permutations(ROWS), st.integers(0, len(ROWS)))
def test_only_a_new_row_fails_wherever_the_others_move(record, check, rows, at):
    record(ROWS)
    result = check([*rows[:at], chat("New?", ""), *rows[at:]])
    assert (result.status, {row for _, row in result.found}) == (1, {at + 1})


def test_a_further_copy_and_an_edited_row_are_new(record, check):
    record(ROWS)
    assert {row for _, row in check([*ROWS, ROWS[3]]).found} == {len(ROWS) + 1}
    edited = check([chat("Empty, really?", "") if row is ROWS[3] else row for row in ROWS])
    assert ({row for _, row in edited.found}, edited.json["baseline"]["unmet"]) == ({4}, 1)


def test_rows_may_be_renumbered_and_saved_in_another_format(tokcheck, record):
    rows = [{"id": n, "prompt": f"Why  {n}?", "completion": " So."} for n in range(3)]
    record(rows)
    with Path("b.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0].keys(), *((row | {"id": 9}).values() for row in rows)])
    result = tokcheck("lint", "b.csv", "--baseline", "known.json", "--format", "json")
    assert (result.found, result.json["baseline"]["accepted"]) == ([], 3)


def test_findings_past_the_cap_are_recorded_and_a_new_one_past_it_is_shown(record, check):
    rows = [chat(f"Row {n}?", "") for n in range(30)]
    record(rows, "--max-findings", 2)
    assert [row for _, row in check([*rows, chat("New?", "")], "--max-findings", 2).found] == [31]


def test_workers_write_the_same_baseline(record, check):
    rows = [chat(f"Row  {n}?", f"{LONG} {n % 50}" * 8) for n in range(3_300_000 // len(LONG) // 8)]
    files = {record(rows, "-j", jobs).status or Path("known.json").read_bytes() for jobs in (1, 2)}
    assert (len(files), check(rows[::-1], "-j", 2, "--select", "whitespace").found) == (1, [])


def test_it_holds_no_text_and_one_more_finding_is_one_more_line(record):
    record(ROWS, "-m", INSTRUCT)
    before = Path("known.json").read_text()
    assert not any(word in before for word in ("owls", "Pong", "nothing", "im_end"))
    record([chat("New?", ""), *ROWS], "-m", INSTRUCT)
    after = Path("known.json").read_text()
    assert len(set(after.splitlines()) ^ set(before.splitlines())) == 1


def test_a_fault_of_one_file_is_new_in_another_and_follows_a_rename(tokcheck, record):
    content = json.dumps(chat("Ping?", "Pong.")).encode("utf-16")
    record(content)

    def found(*paths):
        result = tokcheck("lint", *paths, "--baseline", "known.json", "--format", "json", "--select", "file")
        return [each["path"] for each in result.json["findings"]]

    assert found("a.jsonl", write("b.jsonl", content)) == ["b.jsonl"]
    Path("a.jsonl").unlink()
    assert found("b.jsonl") == []


def test_data_that_was_not_read_is_never_accepted(tokcheck, check):
    pointer = (CHECKOUT / "tests/cases/lfs-pointer.jsonl").read_bytes()
    assert tokcheck("lint", write("a.jsonl", pointer), "--write-baseline", "known.json").status == 1
    assert check(pointer).found == [("file/lfs-pointer", None)]
    result = tokcheck("lint", "a.jsonl", "gone.jsonl", "--write-baseline", "other.json")
    assert (result.status, Path("other.json").exists()) == (2, False)


def test_fix_takes_it_from_the_config_and_prepare_still_rejects(tokcheck, record):
    record([ROWS[3], ROWS[4]])
    write("tokcheck.toml", 'baseline = "known.json"')
    assert tokcheck("fix", "a.jsonl").status == tokcheck("prepare", "a.jsonl", "-o", "out").status == 0
    assert [each["source_row"] for each in read_lines("out/rejects.jsonl")] == [1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read the baseline known.json"),
        ("<<<<<<< HEAD", "known.json is not a baseline"),
        ('{"tokcheck_baseline": true, "version": 1, "findings": [{}]}', "known.json is not a baseline"),
        ('{"tokcheck_baseline": true, "version": 2}', "has version 2: upgrade tokcheck"),
    ],
)
def test_a_baseline_that_cannot_be_used_stops_the_run(check, content, message):
    if content:
        write("known.json", content)
    result = check(ROWS)
    assert (result.status, message in result.err) == (2, True)


def test_writing_one_never_replaces_data(tokcheck):
    write("a.jsonl", ROWS), write("b.jsonl", ROWS)
    before = snapshot()
    assert (tokcheck("lint", "--write-baseline", "a.jsonl", "b.jsonl").status, snapshot()) == (2, before)


def test_a_stored_baseline_of_version_1_still_accepts_its_findings(tokcheck):
    shutil.copytree(CHECKOUT / "tests/stored/baseline-1", ".", dirs_exist_ok=True)
    entries = json.loads(Path("baseline.json").read_text())["findings"]
    flags = "--select", ",".join({entry["rule"] for entry in entries}), "--format", "json"
    result = tokcheck("lint", "data.jsonl", "-m", INSTRUCT, "--baseline", "baseline.json", *flags)
    assert (result.found, result.json["baseline"]["unmet"], len(entries) > 10) == ([], 0, True)
