"""What must hold of `fix` and `prepare`, whatever the rows."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import INSTRUCT, REUSES_FIXTURES, auto_tokenizer, chat, read_lines, write
from hypothesis import given, settings
from hypothesis import strategies as st
from savers import content

from tokcheck.io import chunks, compression

PIECES = [
    *"The owl is 5 km ’ “ ” … ， . , ? ` ``` $ \" ' \\ / | - 你 🦉 Ã© e\u0301 &amp; <|im_end|>".split(),
    *[" ", " ", " ", "  ", "\n", "\n\n\n\n", "\r\n", "\t", "\u00a0", "\u200b", "\u2028", "\x0c", "\frac{"],
]
TEXT = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)
CHATS = st.lists(
    st.lists(TEXT, min_size=1, max_size=6).map(lambda turns: chat(*turns)), min_size=1, max_size=8
)
PAIRS = st.lists(st.fixed_dictionaries({"prompt": TEXT, "completion": TEXT}), min_size=1, max_size=8)
DOCUMENTS = st.lists(
    st.lists(TEXT, max_size=12).map(lambda texts: {"text": " ".join(texts)}), min_size=1, max_size=8
)
SEVERAL = settings(REUSES_FIXTURES, max_examples=12)


@pytest.fixture
def _small_blocks(monkeypatch):
    """So that rows and line ends fall across every kind of boundary."""
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 150)
    monkeypatch.setattr(compression, "BLOCK_BYTES", 37)


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize("name", ["lines.ndjson", "array.json", "pandas.json", "repr.csv", "tabs.tsv"])
@SEVERAL
@given(CHATS | PAIRS, st.sampled_from([[], ["--unsafe"]]))
def test_one_fix_settles_the_file(fix, name, rows, unsafe):
    flags = "-m", INSTRUCT, *unsafe
    once, report = fix(content(name, rows + rows[:1]), *flags, name=name)
    assert report["fixes"]["not_fixed"] == []
    left = [
        each for each in report["findings"] if each["fix"] in (("safe", "unsafe") if unsafe else ("safe",))
    ]
    assert left == [] or name.endswith("sv")  # A table has no way to write a row that has become blank.
    twice, report = fix(once, *flags, name=name)
    assert (twice, report["fixes"]["edits_by_rule"]) == (once, {})


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize("unit", ["line", "paragraph", "file"])
@SEVERAL
@given(st.lists(TEXT, min_size=1, max_size=12).map("\n".join))
def test_fixing_text_keeps_its_rows(fix, lint, unit, text):
    flags = "--text-unit", unit
    rows = lint(f"Owls.\n{text}", *flags, name="a.md").json["summary"]["rows"]
    once, report = fix(f"Owls.\n{text}", *flags, name="a.md")
    assert (report["summary"]["rows"], report["fixes"]["not_fixed"]) == (rows, [])
    assert fix(once, *flags, name="a.md")[0] == once


@SEVERAL
@given(CHATS | PAIRS)
def test_fix_and_prepare_make_the_same_edits(tokcheck, fix, rows):
    flags = "-m", INSTRUCT, "--ignore", "dataset,row,chat,template,token/special-in-content"
    tokcheck(
        "prepare", write("a.jsonl", rows), "-o", "out", "--overwrite", "--output-format", "jsonl", *flags
    )
    fix(rows, *flags)
    fixed = read_lines("data.jsonl")
    for row in read_lines("out/train.jsonl") if Path("out/train.jsonl").exists() else ():
        assert fixed[row["source_row"] - 1].items() <= row.items()
    shutil.rmtree("out")


@settings(REUSES_FIXTURES, max_examples=30)
@given(CHATS | PAIRS | DOCUMENTS, st.sampled_from(["drop", "truncate", "split"]), st.integers(8, 70))
def test_the_ledger_balances_and_every_row_fits(tokcheck, rows, overlong, limit):
    data = content("lines.jsonl", rows + rows[:1]) + b"{"
    flags = (
        "--overlong",
        overlong,
        "--max-length",
        limit,
        "--max-rejected",
        "100%",
        "--output-format",
        "jsonl",
    )
    result = tokcheck(
        "prepare", write("a.jsonl", data), "-o", "out", "-m", INSTRUCT, *flags, "--format", "json"
    )
    ledger = result.json["output"]
    written, rejects = [] if result.status else read_lines("out/train.jsonl"), read_lines("out/rejects.jsonl")
    kept, rejected = (
        {row["source_row"] for row in written},
        [each["source_row"] for each in rejects if "partial" not in each],
    )
    assert sorted([*kept, *rejected]) == list(range(1, len(rows) + 3))
    assert (ledger["rows_read"], ledger["rows_kept"], ledger["rows_rejected"]) == (
        len(rows) + 2,
        len(kept),
        len(rejected),
    )
    assert len(written) == ledger["rows_written"] == len(kept) - ledger["rows_split"] + ledger["parts"]
    assert ledger["parts_rejected"] == sum(len(each["reasons"]) for each in rejects if "partial" in each)
    assert ledger["tokens"] == sum(row["length"] for row in written)
    for row in written:
        assert len(row["input_ids"]) == row["length"] <= limit
        assert auto_tokenizer(INSTRUCT).eos_token_id in row["labels"]
        if "messages" in row:
            assert (
                row["input_ids"] == auto_tokenizer(INSTRUCT).apply_chat_template(row["messages"])["input_ids"]
            )
    if written:
        assert json.loads(Path("out/tokcheck.json").read_text())["ledger"].items() <= ledger.items()
    shutil.rmtree("out")
