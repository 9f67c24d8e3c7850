"""init: what a new user meets first."""

import re
import subprocess
import tomllib
from pathlib import Path

import pytest
from helpers import INSTRUCT, chat, snapshot, with_tokcheck_on_path, write

ROWS = [chat(f"Ping {n}?", "Pong.") for n in range(3)]


def config():
    return tomllib.loads(Path("tokcheck.toml").read_text(encoding="utf-8"))


def test_it_finds_the_data_and_a_bare_lint_then_finds_leakage(tokcheck, monkeypatch):
    write("data/train.jsonl", ROWS), write("data/test.jsonl", ROWS[:1])
    write("notes.md", "Some notes."), write("package.json", "{}")
    assert tokcheck("init", "-m", INSTRUCT).status == 0
    advice = tokcheck("stats", "--format", "json").out
    assert f'"max_length": {config()["max-length"]}' in advice
    assert {key: config()[key] for key in ("model", "paths", "eval")} == {
        "model": INSTRUCT,
        "paths": ["data/train.jsonl"],
        "eval": ["data/test.jsonl"],
    }
    assert all(len(line) < 100 for line in Path("tokcheck.toml").read_text().splitlines())
    monkeypatch.chdir("data")
    assert ("dataset/leakage", 1) in tokcheck("lint", "--format", "json").found


def test_many_files_become_a_pattern_and_odd_names_survive(tokcheck):
    names = [f"shards/{n}.jsonl" for n in range(5)] + ['a "b" [c]\\ü.jsonl']
    for n, name in enumerate(names):
        write(name, [chat(f"Ping {n}?", "Pong.")])
    tokcheck("init")
    assert config()["paths"] == [names[-1], "shards/*.jsonl"]
    assert {file["path"] for file in tokcheck("lint", "--format", "json").json["files"]} == set(names)


def test_a_named_folder_stays_one_and_a_search_leaves_out_what_git_ignores(tokcheck):
    write("data/train.jsonl", ROWS), write("data/test.jsonl", [chat("Other?", "Yes.")])
    write("logs/predictions.jsonl", ROWS), write(".gitignore", "logs/")
    with_tokcheck_on_path("git", "init")
    tokcheck("init")
    assert config()["paths"] == ["data/train.jsonl"]
    tokcheck("init", "./data/", "--overwrite")
    write("data/more.jsonl", [chat("Empty?", "")])
    assert (config()["paths"], tokcheck("lint", "--format", "json").found) == (
        ["data"],
        [("row/empty-answer", 1)],
    )


def test_the_mapping_that_it_suggests_works_once_uncommented(tokcheck):
    write("a.csv", "ticket,resolution_note\nIt leaks.,Tighten the cap.\n")
    assert "map the columns" in tokcheck("init").out
    assert tokcheck("lint").status == 1
    head, mark, tail = Path("tokcheck.toml").read_text().partition("# [[overrides]]")
    write("tokcheck.toml", head + (mark + tail).replace("# ", ""))
    assert tokcheck("lint").status == 0


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({}, "no data file"),
        ({"a.jsonl": ROWS, "tokcheck.toml": "jobs = 1"}, "--overwrite"),
        ({"a.jsonl": ROWS, "pyproject.toml": "[tool.tokcheck]\njobs = 1"}, "edit that instead"),
    ],
)
def test_it_writes_nothing_over_a_config_or_without_data(tokcheck, files, words):
    for name, content in files.items():
        write(name, content)
    before, result = snapshot(), tokcheck("init")
    assert (result.status, words in result.err, snapshot()) == (2, True, before)


@pytest.mark.parametrize("named", [[], ["data/train.jsonl"]])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data/more.jsonl", [{}]),
        ("data/new/sheet.CSV", "question,answer\nWho?,\n"),
        ("data/b.json", '[{"text": ""}]'),
    ],
)
def test_a_bare_lint_checks_data_that_is_added_later(tokcheck, named, name, content):
    subprocess.run(["git", "init", "-q"], check=True)
    write("data/train.jsonl", ROWS), write(".gitignore", "logs/")
    write("data/old.jsonl", [{}] if named else [chat("Old?", "Yes.")])
    watched = re.search("files: '(.*)'", tokcheck("init", *named).out)[1]
    write("data/logs/run.jsonl", [{}]), write("data/notes.md", " "), write("data/package.json", '[{"a": 1}]')
    write("results/metrics.csv", "step,loss\n1,0.5\n"), write("data/part-00001", [chat("Shard?", "Yes.")])
    assert tokcheck("lint", "--format", "json").found == [("file/not-read", None)]
    write(name, content)
    result = tokcheck("lint", "--format", "json")
    assert (result.status, result.json["files"][-1]["path"], bool(re.search(watched, name))) == (
        1,
        name,
        True,
    )
    assert tokcheck("prepare", "-o", "out", "--format", "json").json["output"]["rows_rejected"] == 0
