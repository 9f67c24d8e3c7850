"""Published datasets, as a guard against false alarms. PUBLIC_DATA_DIR names the folder that holds them."""

import os
from pathlib import Path

import pytest
from helpers import INSTRUCT

FOLDER = Path(os.environ.get("PUBLIC_DATA_DIR", "")).absolute()

pytestmark = pytest.mark.public_data


@pytest.mark.parametrize(
    ("name", "rows", "expected"),
    [
        ("chat-openai-toy.jsonl", 5, [("chat/no-user", 4)]),
        ("prompt-completion-ja.jsonl", 202, []),
        ("template-llama2-inst.jsonl", 108, []),
        ("text-markdown-code.jsonl", 112, []),
    ],
)
def test_only_the_known_defects_are_warned_of(tokcheck, name, rows, expected):
    if not (FOLDER / name).exists():
        pytest.skip(f"{name} is not in PUBLIC_DATA_DIR")
    report = tokcheck("lint", FOLDER / name, "-m", INSTRUCT, "--max-length", 8192, "--format", "json").json
    assert report["summary"]["rows"] == rows
    assert [
        (each["rule"], each["row"]) for each in report["findings"] if each["severity"] != "info"
    ] == expected
