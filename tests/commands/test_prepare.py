"""The prepared folder, its rejects, and what is refused."""

import base64
import json
from datetime import date
from pathlib import Path

import pytest
from datasets import ClassLabel, Dataset, DatasetDict, load_from_disk
from helpers import (
    BASE,
    BERT,
    GPT2,
    INSTRUCT,
    T5,
    assistant,
    auto_tokenizer,
    call,
    chat,
    read_lines,
    snapshot,
    text_rows,
    user,
    write,
)
from savers import parquet

GOOD = chat("Ping?", "Pong.")


def test_ids_are_those_of_the_cleaned_text(prepare):
    dataset, _, report = prepare([chat("It’s  here ?", "Yes.<|im_end|>", id=7)], "-m", INSTRUCT)
    assert (
        dataset.column_names
        == "messages id input_ids attention_mask labels length source_path source_row".split()
    )
    row = dataset[0]
    assert row["messages"] == chat("It's here?", "Yes.")["messages"]
    assert row["input_ids"] == auto_tokenizer(INSTRUCT).apply_chat_template(row["messages"])["input_ids"]
    assert row["length"] == len(row["input_ids"])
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
    ledger = json.loads(Path("out/tokcheck.json").read_text())["ledger"]
    assert (ledger["rows_read"], ledger["rows_kept"], ledger["rows_rejected"]) == (4, 1, 3)
    assert report["output"]["tokens"] == len(dataset[0]["input_ids"])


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


@pytest.mark.parametrize("format", ["arrow", "parquet"])
def test_columns_that_json_cannot_hold_are_copied_from_an_arrow_source(tokcheck, monkeypatch, format):
    import datasets

    monkeypatch.setattr("tokcheck.io.chunks.CHUNK_BYTES", 2000)
    rows = [
        {
            "text": f"Row {n % 90}.",
            "bytes": bytes([n, 255 * (n % 2)]),
            "day": date(2024, 3, 1 + n % 9),
            "label": n % 2,
        }
        for n in range(200)
    ]
    source = datasets.Dataset.from_list(rows).cast_column("label", datasets.ClassLabel(names=["no", "yes"]))
    source.to_parquet("data.parquet", batch_size=7)
    result = tokcheck("prepare", "data.parquet", "-o", "out", "--output-format", format, "--test-size", 30)
    names = {}
    exec(result.out.partition("To use them:")[2], names)
    assert names["dataset"].num_rows == {"train": 60, "test": 30}
    for split in names["dataset"].values():
        assert split.features["label"].names == ["no", "yes"]
        assert all(rows[row["source_row"] - 1].items() <= row.items() for row in split)
    more = write("more.jsonl", [{"text": "More.", "day": "Monday"}])
    assert "data.parquet is for classification" in tokcheck("prepare", "data.parquet", more, "-o", "no").err
    result = tokcheck("prepare", "data.parquet", more, "-o", "mixed", "--task", "sft")
    assert "lose their original types: day." in result.err
    mixed = datasets.load_from_disk("mixed")
    assert (mixed.features["label"].names, mixed[1]["bytes"], mixed[-1]["bytes"]) == (
        ["no", "yes"],
        b"\1\xff",
        None,
    )


def test_a_source_column_is_never_overwritten(prepare):
    rows = [{"text": "Owls.", "labels": "birds"}]
    assert prepare(rows, "-m", GPT2, "--task", "sft")[0][0]["original_labels"] == "birds"
    assert prepare(rows, "-m", BERT, "--task", "sft")[0][0]["labels"] == "birds"


def test_several_files_and_shards_keep_input_order(tokcheck, monkeypatch):
    from datasets import load_from_disk

    monkeypatch.setattr("tokcheck.dataset.shards.LARGEST_SHARD", 1)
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


@pytest.mark.parametrize(
    ("allowed", "status"), [(None, 0), (2, 1), (3, 0), ("29%", 1), ("30%", 0), (0.29, 1), (0.3, 0), (0, 1)]
)
def test_max_rejected_is_a_count_or_a_share_and_leaves_out_duplicates(tokcheck, allowed, status):
    write("tokcheck.toml", f"max-rejected = {json.dumps(allowed)}" if allowed is not None else "")
    result = tokcheck("prepare", write("data.jsonl", [GOOD] * 7 + [chat("Hi", "")] * 3), "-o", "out")
    assert (result.status, Path("out/tokcheck.json").exists()) == (status, not status)
    assert "9 rows (90.0%), saved in out/rejects.jsonl" in result.out
    assert len(Path("out/rejects.jsonl").read_text().splitlines()) == 9


def test_the_rejected_share_is_always_printed(tokcheck):
    assert "Rejected  0 rows (0.0%)" in tokcheck("prepare", write("a.jsonl", [GOOD]), "-o", "a").out
    refused = tokcheck("prepare", write("b.jsonl", [GOOD, {}, {}]), "-o", "b")
    assert "2 of 3 rows had to be rejected, and that is over 50%." in refused.out
    assert "add --max-rejected 67%" in refused.out


TOOL_ROWS = [
    {
        "messages": [user(f"Tide {n}?"), assistant("", tool_calls=[call(arguments)])],
        "tools": [{"type": "function", "function": {"name": "tide", "parameters": {"properties": schema}}}],
    }
    for n, (arguments, schema) in enumerate(
        [({"z": 0.3, "a": 2}, {"z": {"minimum": 0.1}, "a": {}}), ({"a": 2.0, "é": None}, {"é": {}, "a": {}})]
    )
]


@pytest.mark.parametrize("format", ["arrow", "parquet", "jsonl"])
@pytest.mark.parametrize("divided", [[], ["--test-size", 1]])
def test_the_printed_lines_load_each_format(tokcheck, format, divided):
    data = [GOOD, chat("Why?", "So.")] if format == "jsonl" else TOOL_ROWS
    result = tokcheck(
        "prepare", write("data.jsonl", data), "-o", "my out", "--output-format", format, *divided
    )
    names = {}
    exec(result.out.partition("To use them:")[2], names)
    splits = names["dataset"].values() if divided else [names["dataset"]]
    rows = sorted((row for split in splits for row in split), key=lambda row: row["source_row"])
    assert json.dumps([{key: row[key] for key in data[0]} for row in rows]) == json.dumps(data)


def test_json_lines_holds_tools_exactly(tokcheck):
    tokcheck("prepare", write("data.jsonl", TOOL_ROWS), "-o", "out", "--output-format", "jsonl")
    placed = [row | {"source_path": "data.jsonl", "source_row": n} for n, row in enumerate(TOOL_ROWS, 1)]
    assert json.dumps(read_lines("out/train.jsonl")) == json.dumps(placed)


@pytest.mark.parametrize(
    ("columns", "names"),
    [("text", "messages id length"), ("tokens", "input_ids attention_mask labels length")],
)
def test_columns(prepare, columns, names):
    dataset, _, _ = prepare([chat("Ping?", "Pong.", id=1)], "-m", INSTRUCT, "--columns", columns)
    assert dataset.column_names == [*names.split(), "source_path", "source_row"]
    assert dataset[0]["length"] == 38


@pytest.mark.parametrize(
    ("row", "flags", "advice"),
    [
        (GOOD, ["--columns", "tokens"], "add --model"),
        (
            {"prompt": "A", "chosen": " b", "rejected": " c"},
            ["-m", GPT2, "--columns", "tokens"],
            "needs the text",
        ),
        (GOOD, ["--overlong", "split"], "add --model"),
        (GOOD, ["--overlong", "cut"], "choose from drop, truncate, split"),
        (GOOD, ["-m", GPT2, "--overlap", 513], "at most half of the limit"),
        (GOOD, ["--max-rejected", "150%"], "a share such as 5%"),
        (GOOD, ["--test-size", "1.5"], "a share such as 5%"),
        (GOOD, ["--no-fix", "--unsafe"], "give one"),
    ],
)
def test_settings_that_cannot_be_met(tokcheck, row, flags, advice):
    result = tokcheck("prepare", write("data.jsonl", [row]), "-o", "out", *flags)
    assert (result.status, advice in result.err, Path("out").exists()) == (2, True, False)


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


def test_a_row_in_two_splits_leaves_training(tokcheck):
    splits = {"train": ["Owls.", "Bats.", "Owls."], "test": ["Owls.", "Owls."]}
    DatasetDict({name: Dataset.from_list(text_rows(texts)) for name, texts in splits.items()}).save_to_disk(
        "in"
    )
    assert tokcheck("prepare", "in", "-o", "out").status == 0
    assert {name: list(each["text"]) for name, each in load_from_disk("out").items()} == {
        "train": ["Bats."],
        "test": ["Owls."],
    }


def test_a_mapped_class_is_trained_as_its_name(tokcheck):
    rows = [{"review": "Fine.", "label": 1, "stars": 0}, {"review": "Unjudged.", "label": -1, "stars": 1}]
    classes = ClassLabel(names=["bad", "good"])
    Dataset.from_list(rows).cast_column("label", classes).cast_column("stars", classes).save_to_disk("in")
    tokcheck("prepare", "in", "--prompt", "review", "--answer", "label", "-o", "out")
    [row] = load_from_disk("out")
    assert (row["messages"][-1]["content"], row["stars"]) == ("good", 0)


def test_arrows_nulls_do_not_reach_the_arguments_of_any_providers_calls(prepare):
    def calling(key):
        use = {"type": "tool_use", "id": "a", "name": "tide", "input": {key: "x"}}
        return {"messages": [user([{"type": "text", "text": key}]), {"role": "assistant", "content": [use]}]}

    dataset, _, _ = prepare(parquet([calling("city"), calling("port")]), name="a.parquet")
    calls = [row["messages"][1]["tool_calls"][0]["function"]["arguments"] for row in dataset]
    assert calls == [{"city": "x"}, {"port": "x"}]


def test_a_named_object_outside_the_turns_is_no_call(lint):
    rows = [chat(key, "So.", generator={"name": "a", "parameters": {key: 1}}) for key in ("top_p", "top_k")]
    assert lint(parquet(rows), name="a.parquet").found == []


def test_a_folder_for_an_encoder_decoder_has_valid_labels_without_its_model(tokcheck):
    write("a.jsonl", [{"prompt": "Say it in French: the owl.", "completion": "Le hibou."}])
    assert tokcheck("prepare", "a.jsonl", "-m", T5, "-o", "out").status == 0
    assert tokcheck("lint", "out", "--select", "labels", "--format", "json").found == []
