"""One dataset gives the same rows in every file format, however it was saved."""

import datetime
import json
import math

import openpyxl
import pyarrow as pa
import pytest
from helpers import INSTRUCT, assistant, auto_tokenizer, call, chat, user, write
from savers import COMPRESSORS, SAVERS, cells, content, delimited, dump, parquet, saved, workbook

from tokcheck.io import chunks

PAIRS = [
    ("Où est le café, s'il vous plaît?", 'He said "left"; then\nright.\n\nOr\tnot.'),
    ("Code?", "007"),
    ("A thousand?", "1e3"),
    ("Missing?", "NA"),
    ("When?", "2024-03-01"),
    ("Brackets \\ ]}?", '{"a": [1, 2]}'),
]
QUESTIONS = [{"question": question, "answer": answer} for question, answer in PAIRS]
CHATS = [chat(*pair) for pair in PAIRS]
CSV = delimited(QUESTIONS)


def conversations(dataset):
    return [{"messages": messages} for messages in dataset["messages"]]


@pytest.mark.parametrize("rows", [QUESTIONS, CHATS], ids=["columns", "lists"])
@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_trainers_ids(prepare, name, rows):
    dataset, rejects, report = prepare(content(name, rows), "-m", INSTRUCT, "--no-fix", name=name)
    tokenizer = auto_tokenizer(INSTRUCT)
    assert list(dataset["input_ids"]) == [
        tokenizer.apply_chat_template(row["messages"], return_dict=False) for row in CHATS
    ]
    assert (rejects, report["summary"]["warnings"]) == ([], 0)


@pytest.mark.parametrize("alias", ["data", "data.jsonl", "data.json", "data.csv", "data.txt", "data.parquet"])
@pytest.mark.parametrize("name", SAVERS)
def test_content_decides_when_the_name_lies(lint, name, alias):
    (file,) = lint(content(name, QUESTIONS), name=alias).json["files"]
    assert (file["shape"], file["rows"]) == ("question/answer", len(PAIRS))


@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize("name", ["lines.jsonl", "array.json", "commas.csv", "table.parquet", "book.xlsx"])
def test_compression_in_several_frames(prepare, name, suffix):
    data = content(name, QUESTIONS)
    packed = b"".join(map(COMPRESSORS[suffix], (data[:50], data[50:])))
    assert conversations(prepare(packed, "--no-fix", name=f"{name}.{suffix}")[0]) == CHATS


@pytest.mark.parametrize("name", SAVERS)
def test_the_size_of_chunks_and_blocks_changes_nothing(lint, monkeypatch, name):
    data = content(name, [*QUESTIONS, {"question": "Blank?", "answer": " "}, *QUESTIONS])
    whole = lint(data, name=name)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 40)
    monkeypatch.setattr("tokcheck.io.compression.BLOCK_BYTES", 7)
    assert lint(data, name=name).json == whole.json
    assert ("dataset/duplicate", 13) in whole.found


SAVED_AS = {
    "BOM": CSV.encode("utf-8-sig"),
    "UTF-16 with tabs": delimited(QUESTIONS, delimiter="\t").encode("utf-16"),
    "CRLF": CSV.replace("\n", "\r\n"),
    "CR": CSV.replace("\n", "\r"),
    "CR, and LF in cells": delimited(QUESTIONS, lineterminator="\r", quoting=1),
    "doubled CR": delimited(QUESTIONS, lineterminator="\r\r\n"),
    "no final newline": CSV.rstrip(),
    "blank lines and empty rows": "\n,\n"
    + delimited(QUESTIONS, lineterminator="\r\n").replace("\r\n", "\n\n , \n"),
    "sep=": "sep=;\r\n" + delimited(QUESTIONS, delimiter=";"),
    "an unusual sep=": "sep=^\n" + delimited(QUESTIONS, delimiter="^"),
    "bars": delimited(QUESTIONS, delimiter="|"),
    "a title": "Support questions, 2024, final\nText\n\n" + CSV,
    "trailing columns": delimited(QUESTIONS, lineterminator="\r\n").replace("\r\n", ",,\n"),
    "case and spaces": CSV.replace("question,answer", " Question , ANSWER "),
    "spaces after commas": "question, answer\n"
    + delimited(QUESTIONS, quoting=1).replace('","', '", "').split("\n", 1)[1],
    "two files joined": delimited(QUESTIONS[:2]) + "\ufeff" + delimited(QUESTIONS[2:]),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_table_as_people_save_it(prepare, name):
    dataset, rejects, _ = prepare(SAVED_AS[name], "--no-fix", name="données 2024/é.csv")
    assert (conversations(dataset), rejects) == (CHATS, [])
    assert dataset.column_names == ["messages", "source_path", "source_row"]


def test_a_table_with_no_header_says_so_and_can_be_mapped(lint, prepare):
    data = CSV.partition("\n")[2]
    (finding,) = lint(data, name="data.csv").json["findings"]
    assert "no header" in finding["message"]
    assert "--prompt 1 --answer 2" in finding["hint"]
    assert conversations(prepare(data, "--prompt", 1, "--answer", 2, "--no-fix", name="data.csv")[0]) == CHATS


def test_a_cell_that_is_a_known_name_is_not_taken_for_the_header(lint):
    (file,) = lint("kind,value\nimage,a.png\ntext,Hello\n", name="data.csv").json["files"]
    assert (file["shape"], file["rows"]) == (None, 2)


def test_tabs_with_no_quoting(prepare):
    texts = ['"Hello," she said.', '"An open quote', 'and its end"', 'A 5" nail.']
    dataset, _, _ = prepare("id\ttext\n" + "".join(f"1\t{text}\n" for text in texts), name="data.tsv")
    assert list(dataset["text"]) == texts


def test_one_column_keeps_its_commas(prepare):
    dataset, _, _ = prepare('text\nOwls, bats; moths.\n"Say ""hi"", now."\n', name="data.csv")
    assert list(dataset["text"]) == ["Owls, bats; moths.", 'Say "hi", now.']


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("B?,No, never", "3 cells"),
        ('B?,"No', "not closed"),
        ('B?,"Say "no" now"', "not doubled"),
        ("B?", "1 cell"),
    ],
)
def test_a_bad_csv_row_costs_only_itself(lint, line, cause):
    report = lint(
        f'question,answer\nA?,"One\nline"\n{line}\nC?,Yes\nD?,"Yes"\n', "--ignore", "target", name="a.csv"
    ).json
    (finding,) = report["findings"]
    assert (finding["rule"], finding["row"], finding["line"]) == ("file/invalid-csv", 2, 4)
    assert cause in finding["message"]
    assert report["summary"]["rows"] == 4


def test_an_unquoted_line_break_does_not_shift_the_cells(lint):
    rows = (
        "question,answer,topic,source\nA?,Yes,x,y\nB?,One\ntwo,x,y\nC?,Yes,x,y\nD?,No,x,y\nE?,No\nF?,No,x,y\n"
    )
    assert lint(rows, "--ignore", "target", name="a.csv").found == [("file/invalid-csv", 2)]


def test_a_repeated_column_matters_only_when_it_is_trained_on(lint):
    assert lint("text,note,note\nA,1,2\n", name="a.csv").found == []
    assert lint("text,text\nA,B\n", name="a.csv").found == [("file/duplicate-key", None)]


def test_a_list_as_numpy_prints_it(prepare):
    from pandas import read_parquet

    data = read_parquet(write("source.parquet", parquet(CHATS))).to_csv(index=False)
    assert conversations(prepare(data, "--no-fix", name="a.csv")[0]) == CHATS


@pytest.mark.parametrize("name", ["lines.jsonl", "array.json", "commas.csv", "book.xlsx"])
def test_unicode_separators_end_no_line(prepare, name):
    text = "One\u2028two\u2029three\x85four"
    assert list(prepare(content(name, [{"text": text}]), "--no-fix", name=name)[0]["text"]) == [text]


def test_cells_are_read_as_excel_shows_them(prepare):
    shown = [
        (7, "000", "007"),
        (1000.0, "General", "1000"),
        (0.1 + 0.2, "General", "0.3"),
        (0.125, "0%", "13%"),
        (-1234.5, "#,##0.00", "-1,234.50"),
        (datetime.date(2024, 3, 1), "mm-dd-yy", "2024-03-01"),
        (True, "General", "TRUE"),
        ("One_x000D_\ntwo", "@", "One\r\ntwo"),
    ]
    book = openpyxl.Workbook()
    book.active.append(["text"])
    for row, (value, number_format, _) in enumerate(shown, 2):
        book.active.cell(row, 1, value).number_format = number_format
    assert list(prepare(saved(book.save), "--no-fix", name="a.xlsx")[0]["text"]) == [
        each[2] for each in shown
    ]


def test_the_sheets_that_hold_data_are_read(lint):
    titled = [["Held-out questions"], [], *cells([{"question": "Blank?", "answer": ""}])]
    data = workbook(Notes=[["Made in 2024."]], Train=cells(QUESTIONS), Test=titled, Empty=[])
    report = lint(data, "--ignore", "target", name="a.xlsx").json
    assert [(file["path"], file["rows"]) for file in report["files"]] == [
        ("a.xlsx[Train]", 6),
        ("a.xlsx[Test]", 1),
    ]
    assert report["passed_over"] == ["a.xlsx[Notes]"]
    assert [(each["row"], each["line"]) for each in report["findings"]] == [(1, 4)]
    assert lint(data, "--split", "Test", name="a.xlsx").json["summary"]["rows"] == 1


PROSE = "# Owls\r\n\r\nOwls hunt,\u2028and\r\nbats hunt.\r\n\r\n\r\n```py\r\na = 1\r\n\r\nb = 2\r\n```\r\n"
CODE = "```py\na = 1\n\nb = 2\n```"


@pytest.mark.parametrize(
    ("name", "unit", "texts"),
    [
        ("a.txt", None, ["# Owls", "Owls hunt,\u2028and", "bats hunt.", "```py", "a = 1", "b = 2", "```"]),
        ("a.md", None, ["# Owls", "Owls hunt,\u2028and\nbats hunt.", CODE]),
        ("a.txt", "paragraph", ["# Owls", "Owls hunt,\u2028and\nbats hunt.", *CODE.split("\n\n")]),
        ("a.md", "file", [PROSE.replace("\r", "").rstrip()]),
    ],
)
def test_units_of_text(prepare, name, unit, texts):
    assert (
        list(prepare(PROSE, "--no-fix", *(["--text-unit", unit] if unit else []), name=name)[0]["text"])
        == texts
    )


@pytest.mark.parametrize(
    "text",
    [
        "[Chapter 1]\nOwls hunt.",
        "> Owls\n\nThey hunt.",
        "Content\nOwls hunt.",
        "Yes, sir\nNo, sir",
        "{Owls}\nHunt.",
        "PAR1 is a receptor.\nIt binds.",
    ],
)
def test_prose_is_not_taken_for_another_format(lint, text):
    (file,) = lint(text, name="a.txt").json["files"]
    assert (file["format"], file["rows"]) == ("text", 2)


@pytest.mark.parametrize("name", ["a.fasta", "a.txt", "a"])
def test_fasta(prepare, name):
    dataset, _, _ = prepare(";A note\n>one First gene\r\nACGT\r\nacgN\r\n\r\n>two\nMKV*\n", name=name)
    assert dataset.select_columns(["id", "description", "text"]).to_list() == [
        {"id": "one", "description": "First gene", "text": "ACGTacgN"},
        {"id": "two", "description": "", "text": "MKV*"},
    ]


@pytest.mark.parametrize(
    ("value", "rows"),
    [
        (chat("Hi", "Yo", tools=[{"name": "tide", "text": "A tool."}]), 1),
        ({"chosen": assistant("Yo"), "rejected": assistant("No"), "prompt": [user("Hi")]}, 1),
        ({"input_ids": [1, 2], "labels": [1, 2]}, 1),
        (["Owls hunt.", "Bats hunt."], 2),
        ({"train": [{"text": "A"}], "test": [{"text": "B"}, {"text": "C"}]}, 3),
        ({"conversations": [chat("Hi", "Yo"), chat("Hi", "No")]}, 2),
    ],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_a_row_is_told_from_a_wrapper(lint, value, rows, indent):
    report = lint(dump(value, indent=indent), name="a.json").json
    assert (report["summary"]["rows"], report["summary"]["errors"]) == (rows, 0)


@pytest.mark.parametrize(
    "row", [{"messages": [{"content": "Hi"}]}, {"prompt": "A", "completion": 4, "sources": [{"text": "B"}]}]
)
def test_a_faulty_row_is_not_taken_for_a_wrapper(lint, row):
    assert lint(dump(row, indent=2), name="a.json").found == [("row/wrong-type", 1)]


def test_rows_of_no_known_row_format_are_still_found(lint):
    rows = [{"q": "A?", "a": "Yes"}, {"q": "B?", "a": "No"}]
    for name in ("keyed.json", "wrapped.json", "pandas.json"):
        assert '"q", "a"' in lint(content(name, rows), name=name).json["findings"][0]["message"]
        assert (
            lint(content(name, rows), "--prompt", "q", "--answer", "a", name=name).json["summary"]["rows"]
            == 2
        )


def test_a_list_past_the_head_of_the_file_is_read(lint):
    data = dump(
        {"train": [{"text": f"Café {n}. " * 500 + "End."} for n in range(600)], "test": [{"text": ""}]}
    )
    (finding,) = lint(data, "--select", "row", name="a.json").json["findings"]
    assert (finding["rule"], finding["path"], finding["row"]) == ("row/empty-answer", "a.json[test]", 1)
    assert lint(data, "--split", "test", name="a.json").found == [("row/empty-answer", 1)]


def test_the_id_of_a_keyed_row_travels_along(prepare):
    assert list(prepare(content("keyed.json", QUESTIONS[:2]), name="a.json")[0]["id"]) == ["é0", "é1"]


def test_a_place_is_a_line_only_where_that_helps(tokcheck):
    rows = [{"text": "Fine."}, {"text": " "}]
    for name, place in (
        ("array.json", ":5 (row 2)"),
        ("minified.json", " row 2"),
        ("table.parquet", " row 2"),
    ):
        assert f"{name}{place} text" in tokcheck("lint", write(name, content(name, rows))).out
    (finding,) = tokcheck("lint", "table.parquet", "--format", "json").json["findings"]
    assert (finding["row"], finding["line"]) == (2, None)


def test_arrow_types_that_json_lacks(prepare):
    table = pa.table(
        {
            "text": pa.array([b"Owls hunt."]),
            "kind": pa.array(["bird"]).dictionary_encode(),
            "at": pa.array([datetime.datetime(2024, 3, 1, 6)], pa.timestamp("ns")),
            "score": [float("nan")],
            "tags": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
            "meta": pa.array(['{"b": [0.5]}'], pa.json_()),
        }
    )
    row = prepare(parquet(table), name="a.parquet")[0].remove_columns(["source_path", "source_row"])[0]
    assert (row.pop("at"), math.isnan(row.pop("score"))) == (datetime.datetime(2024, 3, 1, 6), True)
    assert row == {
        "text": "Owls hunt.",
        "kind": "bird",
        "tags": [{"key": "a", "value": 1}],
        "meta": {"b": [0.5]},
    }


def test_keys_that_arrow_filled_in_are_reported_and_taken_out(lint, prepare):
    calls = [call({"port": "Brest"}), call({"day": 3})]
    data = parquet(
        [{"messages": [user("Tide?", tool_calls=None), assistant("", tool_calls=[each])]} for each in calls]
    )
    assert lint(data, "--ignore", "dataset", name="a.parquet").found == [("file/loader-changes-value", None)]
    assert [row["messages"][1]["tool_calls"][0] for row in prepare(data, name="a.parquet")[0]] == calls


def test_rejects_hold_the_row_as_it_was_written(prepare):
    rows = [{"text": "Fine."}, {"text": "Fine."}]
    assert prepare(content("array.json", rows), name="a.json")[1][0]["raw"] == '{\n    "text": "Fine."\n  }'
    (reject,) = prepare(parquet(rows), name="a.parquet")[1]
    assert (json.loads(reject["raw"]), reject["line"]) == (rows[1], None)


@pytest.mark.parametrize(
    ("data", "found"),
    [
        (b'{"a": {"text": "Owls."},\n"caf\x8e": {"text": "Bats."}}', ("file/encoding", 2)),
        (
            b'{"system": "Caf\x8e", "data": [{"question": "Who?", "answer": "Owls."}]}',
            ("file/unreadable", None),
        ),
    ],
)
def test_a_byte_that_does_not_decode_outside_the_rows_is_an_error_too(lint, data, found):
    result = lint(data, "--select", "file", name="a.json")
    assert (result.status, result.found, "0x8E" in result.out) == (1, [found], True)
