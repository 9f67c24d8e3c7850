"""The prepared folder, its rejects, and what is refused."""

import base64
import errno
import json
from pathlib import Path

import pytest
from helpers import BASE, BERT, GPT2, INSTRUCT, assistant, auto_tokenizer, call, chat, user, write

from tokcheck.write import dataset as dataset_module

GOOD = chat("Ping?", "Pong.")


def test_ids_are_those_of_the_cleaned_text(prepare):
    dataset, _, report = prepare([chat("It’s  here ?", "Yes.<|im_end|>", id=7)], "-m", INSTRUCT)
    assert dataset.column_names == ["messages", "id", "input_ids", "labels", "source_path", "source_row"]
    row = dataset[0]
    assert row["messages"] == chat("It's here?", "Yes.")["messages"]
    assert row["input_ids"] == auto_tokenizer(INSTRUCT).apply_chat_template(row["messages"])["input_ids"]
    assert (row["id"], row["source_path"], row["source_row"]) == (7, "data.jsonl", 1)
    assert report["output"]["edits_by_rule"]["token/special-in-content"] == 1


def test_no_fix_changes_nothing_and_rejects_errors(prepare):
    rows = [chat("It’s  here?", "Yes."), chat("Hi", "Yo<|im_end|>")]
    dataset, rejects, _ = prepare(rows, "-m", INSTRUCT, "--no-fix")
    assert list(dataset["messages"]) == [rows[0]["messages"]]
    assert rejects[0]["reasons"][0]["rule"] == "token/special-in-content"


def test_rejects_keep_the_original_line_and_the_ledger_balances(prepare):
    lines = [
        json.dumps(GOOD),
        "",
        json.dumps(chat("Ping? ", "Pong.")),
        json.dumps(chat("Café?", ""), ensure_ascii=False),
    ]
    dataset, rejects, report = prepare("\n".join(lines).encode() + b"\n{\xff", "-m", INSTRUCT)
    assert [(each["source_row"], each["line"], each["reasons"][0]["rule"]) for each in rejects] == [
        (2, 3, "dataset/duplicate"),
        (3, 4, "row/empty-answer"),
        (4, 5, "file/encoding"),
    ]
    assert [each["raw"] for each in rejects[:2]] == lines[2:]
    assert base64.b64decode(rejects[2]["raw_base64"]) == b"{\xff"
    manifest = json.loads(Path("out/tokcheck.json").read_text())
    assert (manifest["rows_read"], manifest["rows_kept"], manifest["rows_rejected"]) == (4, 1, 3)
    assert report["summary"]["tokens"] == len(dataset[0]["input_ids"])


def test_an_ignored_rule_rejects_nothing_unless_the_row_cannot_be_written(prepare):
    data = "\n".join([json.dumps(GOOD), json.dumps(GOOD), json.dumps(chat("Hi", "")), "{"])
    dataset, rejects, _ = prepare(
        data, "-m", INSTRUCT, "--max-length", 8, "--ignore", "dataset,row,length,file"
    )
    assert list(dataset["source_row"]) == [1, 2, 3]
    assert len(dataset[0]["input_ids"]) == 38
    assert [each["reasons"][0]["rule"] for each in rejects] == ["file/invalid-json"]


def test_every_value_comes_back_as_it_was(prepare):
    arguments = {"z": 0.3, "a": 1e-12, "n": 1, "nested": {"day": "2024-03-01"}}
    rows = [
        {
            "messages": [user("42"), assistant("", tool_calls=[call(arguments)])],
            "tools": [{"name": "tide", "parameters": {"b": 0.7}}],
            "mixed": "42",
            "day": "2024-03-01",
            "meta": {"a": [1, None], "b": True},
            "big": 2**63,
            "nothing": [],
        },
        {
            **chat("true", "null"),
            "tools": None,
            "mixed": 42,
            "day": None,
            "meta": None,
            "big": 1,
            "nothing": None,
        },
    ]
    dataset, _, _ = prepare(rows)
    assert json.dumps(list(dataset.remove_columns(["source_path", "source_row"]))) == json.dumps(rows)


def test_columns_that_arrow_would_spoil(prepare):
    dataset, _, _ = prepare([{"text": "A", "n": 2**60 + 1, "a\0b": {"c\0": 1}}, {"text": "B", "n": 2.5}])
    assert (dataset[0]["n"], dataset[0]["a_b"]) == (2**60 + 1, {"c\0": 1})


def test_a_source_column_is_never_overwritten(prepare):
    rows = [{"text": "Owls.", "labels": "birds"}]
    assert prepare(rows, "-m", GPT2)[0][0]["original_labels"] == "birds"
    assert prepare(rows, "-m", BERT)[0][0]["labels"] == "birds"


def test_several_files_and_shards_keep_input_order(tokcheck, monkeypatch):
    from datasets import load_from_disk

    monkeypatch.setattr(dataset_module, "_SHARD_BYTES", 1)
    write("a.jsonl", [{"text": "One."}, {"text": "Two."}])
    write("b.jsonl", [{"text": "Two."}, {"text": "Three.", "id": 3}])
    assert tokcheck("prepare", "a.jsonl", "b.jsonl", "-m", GPT2, "-o", "deep/out").status == 0
    assert len(list(Path("deep/out").glob("data-*-of-00002.arrow"))) == 2
    assert [(row["source_path"], row["source_row"], row["id"]) for row in load_from_disk("deep/out")] == [
        ("a.jsonl", 1, None),
        ("a.jsonl", 2, None),
        ("b.jsonl", 2, 3),
    ]


def test_new_content_is_not_served_from_an_old_map_cache(prepare):
    assert prepare([{"text": "One."}])[0]._fingerprint != prepare([{"text": "Two."}])[0]._fingerprint


@pytest.mark.parametrize(
    ("rows", "flags", "rejected"),
    [([GOOD], ["-m", BASE], 1), ([{"text": "Owls."}], ["-m", BASE, "--tokenizer", GPT2], 0), ("", [], 0)],
)
def test_no_dataset_is_written_when_none_would_be_right(tokcheck, rows, flags, rejected):
    result = tokcheck("prepare", write("data.jsonl", rows), "-o", "out", *flags)
    assert result.status == 1
    assert "No dataset was written" in result.out
    assert [file.name for file in Path("out").iterdir()] == ["rejects.jsonl"]
    assert len(Path("out/rejects.jsonl").read_text().splitlines()) == rejected


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["data.jsonl", "-o", "out"], "--overwrite"),
        (["data.jsonl", "-o", "mine", "--overwrite"], "did not write it"),
        (["data.jsonl", "-o", "mine/notes.txt", "--overwrite"], "is a file"),
        (["data.jsonl", "-o", ".", "--overwrite"], "replace the input"),
        (["out/rejects.jsonl", "-o", "out", "--overwrite"], "replace the input"),
    ],
)
def test_nothing_is_replaced_by_accident(tokcheck, prepare, arguments, advice):
    prepare([GOOD])
    write("mine/notes.txt", "Keep me.")
    before = snapshot()
    result = tokcheck("prepare", *arguments)
    assert result.status == 2
    assert advice in result.err
    assert snapshot() == before


def test_a_file_added_to_a_prepared_folder_is_not_deleted(tokcheck, prepare):
    prepare([GOOD])
    write("out/notes.txt", "Keep me.")
    assert tokcheck("prepare", "data.jsonl", "-o", "out", "--overwrite").status == 2


@pytest.mark.parametrize(
    ("failure", "status"), [(OSError(errno.ENOSPC, "No space left"), 2), (KeyboardInterrupt(), 130)]
)
def test_a_failed_write_leaves_the_earlier_output(tokcheck, prepare, monkeypatch, failure, status):
    def fail(self):
        raise failure

    prepare([GOOD])
    before = snapshot()
    monkeypatch.setattr(dataset_module.DatasetWriter, "finish", fail)
    assert tokcheck("prepare", "data.jsonl", "-o", "out", "--overwrite").status == status
    assert snapshot() == before
