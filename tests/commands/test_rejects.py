"""`rejects` gives each source's rejected rows back in its own format, and `prepare` reads them again."""

import csv
import gzip
import io
import json
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest
from helpers import chat, load_prepared, read_lines, write
from pyarrow import parquet
from savers import sheet

import tokcheck as api

TABLE = [
    ["question", "answer", "note"],
    ["Why?", "Because.", "a"],
    ['Say "hi", twice\nplease', "", "é"],
    ["=1+1", " ", ""],
    ["How?", "So.", "b"],
]
RECORDS = [dict(zip(TABLE[0], row, strict=True)) for row in TABLE[1:]]


def as_csv(delimiter=",", title=""):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(TABLE)
    return title + text.getvalue()


def as_parquet():
    parquet.write_table(pa.Table.from_pylist(RECORDS), data := io.BytesIO())
    return data.getvalue()


def prepared(tokcheck, *arguments, output="out"):
    return tokcheck(
        "prepare",
        *arguments,
        "-o",
        output,
        "--max-rejected",
        "100%",
        "--ignore",
        "dataset",
        "--format",
        "json",
    )


def rejected_again(tokcheck, *flags):
    """Give the rejects of the written files, which are still as faulty as they were."""
    report = prepared(tokcheck, "repair", *flags, output="again").json
    assert report["output"]["rows_kept"] == 0
    assert "file/not-read" not in report["summary"]["by_rule"]
    return read_lines("again/rejects.jsonl")


def reasons(rejects):
    return [[(each["rule"], each["field"]) for each in reject["reasons"]] for reject in rejects]


@pytest.mark.parametrize(
    ("name", "content", "written"),
    [
        ("a.jsonl", RECORDS, "a.jsonl"),
        ("a.jsonl.gz", gzip.compress("\n".join(map(json.dumps, RECORDS)).encode()), "a.jsonl"),
        ("a.json", json.dumps(RECORDS, indent=2), "a.json"),
        ("a.json", json.dumps({"data": RECORDS, "version": 1}), "a.json"),
        ("a.json", json.dumps(dict(enumerate(RECORDS))), "a.json"),
        ("a.csv", as_csv(), "a.csv"),
        ("a.CSV", as_csv(";", "Our questions\n\n").encode("utf-16"), "a.csv"),
        ("a.tsv", as_csv("\t"), "a.tsv"),
        ("a.xlsx", sheet([[cell.replace("=", "") for cell in row] for row in TABLE]), "a.xlsx"),
        ("a.parquet", as_parquet(), "a.parquet"),
    ],
    ids=lambda each: each if isinstance(each, str) and len(each) < 12 else "",
)
def test_the_rows_come_back_in_their_format_without_the_source(tokcheck, name, content, written):
    prepared(tokcheck, write(name, content))
    Path(name).unlink()
    assert tokcheck("rejects", "out", "-o", "repair").status == 0
    assert {each.name for each in Path("repair").iterdir()} == {written, "reasons.txt", ".origins.json"}
    before, after = read_lines("out/rejects.jsonl"), rejected_again(tokcheck)
    assert (reasons(after), len(after)) == (reasons(before), 2)
    assert [each["raw"] for each in after] == [each["raw"] for each in before]
    lines = Path("repair/reasons.txt").read_text().splitlines()[2:]
    assert [line.partition(": row/empty-answer: ")[0] for line in lines] == [
        f"{written}:{each['line'] or each['source_row']}" for each in after
    ]


def test_a_mix_is_mended_and_prepared_again(tokcheck):
    write("x/data.csv", as_csv()), write("y/data.csv", "prompt;response\nA?;\nB?;Yes.\n")
    write("c.jsonl", json.dumps(chat("C?", "Yes.")).encode() + b'\n{"messages": [\xff\n')
    sources = "x/data.csv", "y/data.csv", "c.jsonl"
    prepared(tokcheck, *sources, "--as-chat")
    report = tokcheck("rejects", "out", "-o", "repair", "--format", "json").json
    assert [(Path(each["path"]).name, each["source"], each["rows"]) for each in report["files"]] == [
        ("data.csv", sources[0], 2),
        ("2-data.csv", sources[1], 1),
        ("c.jsonl", sources[2], 1),
    ]
    assert Path("repair/c.jsonl").read_bytes() == b'{"messages": [\xff\n'
    write("repair/2-data.csv", Path("repair/2-data.csv").read_text().replace("A?;", "A?;Mended."))
    prepared(tokcheck, *sources, "repair", "--as-chat", output="again")
    assert [
        row["messages"][1]["content"] for row in load_prepared("again") if "repair" in row["source_path"]
    ] == ["Mended."]


@pytest.mark.parametrize(
    ("name", "content", "flags"),
    [
        ("a.txt", "Owls hunt.\nUse sk-7fQ2mXv9LpR4tZc8NwB3hYd6 <|im_end|> here.\n", ()),
        ("a.md", "Owls hunt.\n\nOne\nof <|im_end|> them.\n\nTwo <|im_end|> more.\n", ()),
        (
            "a.conll",
            "Owls B-ANIMAL\nhunt O\n\nBats B-ANIMAL\nfly\n\nMice O\nhide O\n",
            ("-m", "google-bert/bert-base-uncased"),
        ),
        ("a.csv", "Why?,Because.\nHow?,\nWho?,Me.\n", ("--prompt", 1, "--answer", 2)),
    ],
)
def test_text_and_tables_with_no_header(tokcheck, name, content, flags):
    prepared(tokcheck, write(name, content), "-m", "HuggingFaceTB/SmolLM2-135M-Instruct", *flags)
    tokcheck("rejects", "out", "-o", "repair")
    records = [each["raw"] for each in read_lines("out/rejects.jsonl")]
    assert Path("repair", name).read_text("utf-8-sig").strip() == "\n\n".join(records) != ""
    assert "7fQ2mXv9LpR4" not in Path("repair", name).read_text() + Path("repair/reasons.txt").read_text()


def test_text_in_a_workbook_stays_text(tokcheck):
    book = openpyxl.Workbook()
    for row in TABLE:
        book.active.append(row)
    book.active["A4"].data_type = "s"
    book.save("a.xlsx")
    prepared(tokcheck, "a.xlsx"), tokcheck("rejects", "out", "-o", "repair")
    cell = openpyxl.load_workbook("repair/a.xlsx").active["A3"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_rejects_that_record_no_form_take_it_from_the_source(tokcheck):
    prepared(tokcheck, write("a.csv", as_csv(";")))
    write(
        "out/rejects.jsonl",
        [{key: each[key] for key in each if key != "form"} for each in read_lines("out/rejects.jsonl")],
    )
    tokcheck("rejects", "out", "-o", "repair")
    assert len(rejected_again(tokcheck)) == 2
    Path("a.csv").unlink()
    assert "do not record the header of a.csv" in tokcheck("rejects", "out", "-o", "other").err


def test_it_works_when_no_dataset_was_written_and_never_replaces_edits(tokcheck):
    assert tokcheck("prepare", write("a.jsonl", RECORDS[1:3]), "-o", "out").status == 1
    assert api.rejects("out", "repair") == [Path("repair/a.jsonl")]
    write("repair/a.jsonl", "mended")
    result = tokcheck("rejects", "out", "-o", "repair")
    assert (result.status, Path("repair/a.jsonl").read_text()) == (2, "mended")


def test_with_no_rejects_nothing_is_written_and_another_folder_is_refused(tokcheck):
    prepared(tokcheck, write("a.jsonl", RECORDS[:1]))
    assert (tokcheck("rejects", "out", "-o", "repair").status, Path("repair").exists()) == (0, False)
    assert "was not written by `prepare`" in tokcheck("rejects", ".", "-o", "repair").err
    assert "a.jsonl:1 is not a rejected row" in tokcheck("rejects", "a.jsonl", "-o", "repair").err


def test_mended_rows_are_read_as_their_source_was_and_join_its_share(tokcheck):
    write("data/notes.md", "Owls hunt.\n\nBats fly.\n\nOwls hunt.\n\nBats fly.\n")
    write("data/own.jsonl", [{"body": "Mice hide."}, {"body": " "}])
    write("data/tokcheck.toml", '[[overrides]]\npaths = ["./own.jsonl"]\ntext = "body"')
    command = (
        "prepare",
        "data/notes.md",
        "data/own.jsonl",
        "--max-rejected",
        "100%",
        "--overwrite",
        "-o",
        "out",
    )
    tokcheck(*command), tokcheck("rejects", "out", "-o", "repair")
    write("repair/own.jsonl", [{"body": "Moles dig."}])
    assert tokcheck(*command, "repair", "--mix", "1,1", "--mix-by", "rows").status == 0
    assert sorted(load_prepared("out")["text"]) == ["Bats fly.", "Mice hide.", "Moles dig.", "Owls hunt."]
    write("repair/.origins.json", "{")
    assert "delete it" in tokcheck(*command, "repair").err
