"""Read the layouts of spreadsheets, pandas and public datasets, and report columns that are left out."""

import json

import openpyxl
import pandas as pd
import pytest
from helpers import chat, system, write
from savers import saved

PAIRS = [("Who hunts?", "Owls."), ("Who digs?", "Moles.")]
QUESTIONS = [{"question": question, "answer": answer} for question, answer in PAIRS]
CHATS = [chat(*pair)["messages"] for pair in PAIRS]
FRAME = pd.DataFrame(QUESTIONS)

SAME_ROWS = {
    "split.json": FRAME.to_json(orient="split"),
    "table.json": FRAME.to_json(orient="table"),
    "named-index.json": FRAME.set_axis(["a", "b"]).to_json(),
    "turn-lists.json": json.dumps(CHATS),
    "described.json": json.dumps({"text": "Questions on animals.", "data": QUESTIONS}),
    "lima.jsonl": [{"conversations": list(pair)} for pair in PAIRS],
    "header-again.csv": "question,answer\nWho hunts?,Owls.\nQuestion,Answer\nWho digs?,Moles.\n",
    "title-with-a-known-word.csv": "Text\nquestion,answer\nWho hunts?,Owls.\nWho digs?,Moles.\n",
    "prose-history.csv": "question,answer,history\nWho hunts?,Owls.,Asked in May\nWho digs?,Moles.,New\n",
    "quoted.tsv": FRAME.to_csv(sep="\t", index=False, quoting=1),
    "spaced.csv": "question, answer\nWho hunts?, Owls.\nWho digs?, Moles.\n",
}


def conversations(prepare, data, *flags, name):
    dataset, rejects, _ = prepare(data, "--no-fix", *flags, name=name)
    assert rejects == []
    return list(dataset["messages"])


@pytest.mark.parametrize("name", SAME_ROWS)
def test_a_layout_gives_the_same_rows(prepare, name):
    assert conversations(prepare, SAME_ROWS[name], name=name) == CHATS


def test_rows_that_are_lists_of_cells_are_mapped_by_position(prepare):
    data = FRAME.to_json(orient="values")
    assert conversations(prepare, data, "--prompt", 1, "--answer", 2, name="a.json") == CHATS


def test_a_wrappers_system_prompt_reaches_every_row(prepare):
    data = json.dumps({"system": "Be brief.", "examples": QUESTIONS})
    assert conversations(prepare, data, name="a.json") == [[system("Be brief."), *each] for each in CHATS]


def test_a_list_that_is_not_read_is_named(tokcheck):
    data = json.dumps(
        {"authors": [{"name": "A"}], "data": QUESTIONS, "more": [{"question": "?", "answer": 4.0}]}
    )
    out = tokcheck("lint", write("a.json", data)).out
    assert "3 in a.json" in out
    assert 'without "authors"' in out


@pytest.mark.parametrize("cell", ["['Owls hunt.' 'Bats too.']", '["Owls hunt.", "Bats too."]'])
def test_a_list_of_contexts_in_a_cell(prepare, cell):
    data = pd.DataFrame([{"question": "Who?", "context": cell, "answer": "Both."}]).to_csv(index=False)
    ((question, _),) = conversations(prepare, data, name="a.csv")
    assert "Owls hunt.\n\nBats too." in question["content"]


def test_calls_as_numpy_prints_them(prepare):
    cell = (
        "[{'role': 'user', 'content': 'Tide?', 'tool_calls': None}\n"
        " {'role': 'assistant', 'content': '', 'tool_calls': "
        "array([{'function': {'name': 'tide', 'arguments': '{}'}}],\n      dtype=object)}]"
    )
    ((_, answer),) = conversations(prepare, pd.DataFrame({"messages": [cell]}).to_csv(), name="a.csv")
    assert answer["tool_calls"] == [{"function": {"name": "tide", "arguments": "{}"}}]


def test_an_object_in_a_pattern_is_written_as_json(prepare):
    rows = [{"facts": {"bird": "é  owl"}, "answer": "Yes."}]
    ((question, _),) = prepare(rows, "--prompt", "Facts: {facts}")[0]["messages"]
    assert question["content"] == 'Facts: {"bird": "é  owl"}'


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.csv", "question,answer\nA?,Yes\nanswer,question\nNo,B?\n", "another order"),
        ("a.csv", b"question,answer\nA?,Yes\nB?,N" + bytes(4096), "NUL bytes"),
        ("a.txt", b"Owls hunt.\n" + bytes(4096), "NUL bytes"),
    ],
)
def test_damage_after_good_rows_is_an_error(lint, name, data, cause):
    result = lint(data, "--ignore", "target", name=name)
    assert (result.status, result.json["summary"]["rows"]) == (1, 1)
    assert cause in result.json["findings"][0]["message"]


@pytest.mark.parametrize(
    ("row", "named"),
    [
        ({"question": "Who?", "choices": ["Owls", "Bats"], "answer": "A"}, '"choices" is left out'),
        ({"question": "Who?", "A": "Owls", "B": "Bats", "answer": "A"}, '"A" is left out'),
        ({"prompt": "Who?", "input": "At night", "completion": " Owls."}, '"input" is left out'),
        ({"problem": "2+2?", "solution": "Add them.", "answer": "4"}, "look like the answer"),
        ({"prompt": "Sky:", "completion": " red", "label": 0}, "not a boolean"),
    ],
)
def test_a_column_that_looks_meant_for_training_is_not_left_out_silently(lint, row, named):
    (finding,) = lint([row], "--ignore", "target").json["findings"]
    assert finding["rule"] == "row/competing-columns"
    assert named in finding["message"]


def test_a_hidden_sheet_is_passed_over_and_a_currency_is_kept(prepare):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("Old")):
        sheet.append(["question", "answer"])
        sheet.append([f"Price in {sheet.title}?", 1234.5])
        sheet["B2"].number_format = '"$"#,##0.00'
    book["Old"].sheet_state = "hidden"
    dataset, _, report = prepare(saved(book.save), name="a.xlsx")
    assert list(dataset["messages"]) == [chat("Price in Sheet?", "$1,234.50")["messages"]]
    assert report["passed_over"] == ["a.xlsx[Old]"]


@pytest.mark.parametrize(
    "text",
    ["| question | answer |\n|---|---|\n| Who? | Owls. |\n", "> Owls\nThey\nhunt\n"],
    ids=["table", "quote"],
)
def test_markdown_stays_text(lint, text):
    (file,) = lint(text, name="a.txt").json["files"]
    assert (file["format"], file["shape"]) == ("text", "text")


def test_a_split_of_a_plain_folder_is_found_by_its_name(tokcheck):
    for path in ("data/train-00000.jsonl", "data/test/part.jsonl", "data/latest.jsonl"):
        write(path, [{"text": path}])
    report = tokcheck("lint", "data", "--split", "test", "--format", "json").json
    assert [file["path"] for file in report["files"]] == ["data/test/part.jsonl"]
    assert "no such split" in tokcheck("lint", "data", "--split", "dev").err


def test_a_path_may_name_its_split(lint):
    data = json.dumps({"train": QUESTIONS, "test": QUESTIONS[1:]})
    result = lint(data, "--split", "train", "--eval", "a.json[test]", "--ignore", "target", name="a.json")
    assert result.found == [("dataset/leakage", 2)]
