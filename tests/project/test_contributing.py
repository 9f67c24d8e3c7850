"""Each addition that CONTRIBUTING.md shows, made to a copy of the package and then used."""

import re
import shutil
from pathlib import Path

import pytest
from helpers import CHECKOUT, INSTRUCT, chat, in_process_of_its_own, read_lines, write

GUIDE = (CHECKOUT / "CONTRIBUTING.md").read_text(encoding="utf-8")


@pytest.fixture
def with_addition(tmp_path, monkeypatch):
    """The one block under the heading goes into the one file that its first line names."""
    monkeypatch.chdir(tmp_path)
    for name in ("tokcheck", "rules"):
        shutil.copytree(CHECKOUT / name, f"copy/{name}")
    write("copy/pyproject.toml", "")

    def add(heading):
        section = GUIDE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
        [(file, text)] = re.findall(r"(?s)```\w+\n# (\S+)\n(.*?)```", section)
        with Path("copy", file).open("a", encoding="utf-8") as opened:
            opened.write(f"\n\n{text}")
        return lambda *arguments: in_process_of_its_own(*arguments, environment={"PYTHONPATH": "copy"})

    return add


def test_a_rule(with_addition):
    run = with_addition("A rule")
    assert "info row/shouting" in run("lint", write("a.jsonl", [{"text": "OWLS HUNT."}])).stdout
    assert "The model learns to shout." in run("rules", "row/shouting").stdout


def test_a_shape(with_addition):
    run = with_addition("A shape")
    done = run(
        "prepare", write("a.csv", "Front,Back\nPing?,Pong.\n"), "-o", "out", "--output-format", "jsonl"
    )
    assert "read as flash card" in done.stdout
    assert read_lines("out/train.jsonl")[0]["messages"] == chat("Ping?", "Pong.")["messages"]


def test_a_report_format(with_addition):
    run = with_addition("A report format")
    assert run("lint", write("a.jsonl", [chat("Ping?", "")]), "-o", "report.log").returncode == 1
    assert Path("report.log").read_text() == "a.jsonl:1: row/empty-answer\n"
    assert "concise" in run("lint", "--help").stdout


def test_a_provider(with_addition):
    run = with_addition("A provider")
    data = write("a.csv", "question,answer\nPing?,Pong.\nWhy?,So.\n")
    done = run("prepare", data, "--target", "acme", "-m", INSTRUCT, "-o", "out")
    assert "$0.25 per million" in done.stdout, done.stderr
    assert read_lines("out/train.jsonl") == [chat("Ping?", "Pong."), chat("Why?", "So.")]
    assert "acme" in run("lint", "--help").stdout
