"""The examples in the docs."""

import re
import shlex

import pytest
from helpers import (
    CHECKOUT,
    INSTRUCT,
    manual_texts,
    write,
)

from tokcheck.read.shapes.catalogue import SHAPES

MANUAL = (CHECKOUT / "docs/input.md").read_text(encoding="utf-8")


def examples_under(heading):
    section = MANUAL.partition(heading)[2].partition("\n#")[0]
    return re.findall(r"^\| ([^|]+) \| `([^|]+)` \|", section, re.MULTILINE)


@pytest.mark.parametrize(("shape", "row"), examples_under("## Shapes"))
def test_the_manuals_shapes(lint, shape, row):
    report = lint(row, "-m", INSTRUCT, "--ignore", "target").json
    assert (report["files"][0]["shape"], report["findings"]) == (shape, [])


def test_the_manual_has_every_shape():
    assert {shape.name for shape in SHAPES} <= {name for name, _ in examples_under("## Shapes")}


@pytest.mark.parametrize(("kind", "example"), examples_under("## Formats"))
def test_the_manuals_formats(lint, kind, example):
    name = {"Markdown": "a.md", "Plain text": "a.txt"}.get(kind, "a")
    report = lint(example.replace("⏎", "\n"), "--ignore", "target", name=name).json
    assert report["files"][0]["format"].replace("jsonl", "json").replace("text", name[2:]) in (
        kind.lower().replace("markdown", "md").replace("plain text", "txt")
    )
    assert report["findings"] == []


@pytest.mark.parametrize("page", ["vocabulary", "extending", "sizing"])
def test_the_commands_about_vocabulary_run_as_they_are_written(tokcheck, page):
    rows = [
        {"context": text, "question": f"Topic {n}?", "answer": "Python."}
        for n, text in enumerate(manual_texts())
    ]
    write("data.jsonl", rows)
    text = (CHECKOUT / f"docs/{page}.md").read_text(encoding="utf-8").replace("\\\n", "")
    prompt = "".join(re.findall(r"(?m)^PROMPT='(.*)'", text))
    commands = re.findall(r"(?m)^tokcheck (.*)", text.replace("$PROMPT", prompt))
    assert {tokcheck(*shlex.split(command)).status for command in commands} == {0}
